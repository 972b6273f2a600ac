"""Describe a project's goal, and the audit that it takes to verify it."""

from acclimate.metrics.intervals import compute_likely_lower_bound, compute_required_sample_size
from acclimate.reporting.formatting import format_titled_lines
from acclimate.storage.goals import Goal

# A pool that is this many times the required number of positives is large enough for any realistic prevalence.
AMPLE_POOL_FACTOR = 1000


def describe_goal(goal: Goal) -> str:
    """Return `goal` as a sentence, such as "90% recall on 'defective'." or "95% accuracy on new images."."""
    level = f"{100 * goal.required_value:g}%"
    return f"{level} recall on {goal.catch!r}." if goal.catch else f"{level} accuracy on new images."


def describe_required_audit(goal: Goal, pool_size: int) -> str:
    """Return a paragraph on how many audit (test set) labels it takes to verify `goal` statistically.

    For a recall goal, whose positive class is `goal.catch`, it also warns if a pool of `pool_size` items may have too
    few positives.
    """
    level = goal.required_value
    if not goal.catch:
        typical_count = compute_required_sample_size((1 + level) / 2, level)
        min_count = compute_required_sample_size(1, level)
        return (
            f"To verify it, the audit needs up to {typical_count:,} labels if the model makes half of the errors "
            f"allowed, and {min_count:,} if it makes none. A model that is closer to the goal needs more."
        )
    min_recall = compute_likely_lower_bound(level)
    positive_count = compute_required_sample_size(level, min_recall)
    sentences = [
        f"To verify a recall of at least {100 * min_recall:g}%, the audit needs about {positive_count:,} images of "
        f"that class. That takes up to {10 * positive_count:,} labels at a prevalence of 1 in 10, and "
        f"{100 * positive_count:,} at 1 in 100."
    ]
    if pool_size < positive_count:
        sentences.append(f"The pool of {pool_size:,} is too small for that.")
    elif pool_size < AMPLE_POOL_FACTOR * positive_count:
        max_ratio = pool_size // positive_count
        sentences.append(f"The pool of {pool_size:,} has enough only at a prevalence of 1 in {max_ratio:,} or more.")
    sentences.append("A smaller audit gives a wider confidence interval.")
    return " ".join(sentences)


def format_goal(goal: Goal, pool_size: int) -> str:
    """Return terminal text with `goal`, the audit size that verifies it, and a recall goal's effect on predictions."""
    lines = {"Goal": describe_goal(goal), "Audit size": describe_required_audit(goal, pool_size)}
    if goal.catch:
        lines["Effect"] = (
            "Selection now favours that class. Predictions and exports use the decision threshold that reaches this "
            "recall, at the cost of false positives. Until there is an audit, the threshold rests on the model's own "
            "probabilities and is not validated."
        )
    return format_titled_lines(lines)
