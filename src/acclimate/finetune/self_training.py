"""The default recipe: self-training with class-balanced pseudo-labels (Zou et al., ECCV 2018).

An image index refers to the source images of the task, followed by its pool images.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from acclimate import learners
from acclimate.core.decision_rules import predict_pool
from acclimate.core.model import Model
from acclimate.core.seeds import FINETUNE_STREAM
from acclimate.core.task import Task
from acclimate.encoders.runtime import TorchRuntime
from acclimate.finetune.augmentation import augment_batch
from acclimate.finetune.budget import Budget, Workload
from acclimate.finetune.distributed import get_world
from acclimate.finetune.images import ImageSet
from acclimate.finetune.layer_decay import create_parameter_groups
from acclimate.finetune.plan import STAGE_SOURCE_COUNT, Plan
from acclimate.finetune.settings import TuningSettings
from acclimate.finetune.trainer import Trainer, TrainingNetwork
from acclimate.images.preprocessing import Pixels
from acclimate.learners.adaptive import AdaptiveLearner
from acclimate.learners.sgd import seed_torch
from acclimate.numerics.arrays import Floats, Ints, find_top_k
from acclimate.numerics.ridge import fit_ridge
from acclimate.utils.prefetch import prefetch_batches
from acclimate.utils.progress import track_progress

# The teacher weights the tuned network more than the frozen one, which would otherwise limit what can be learnt.
TEACHER = AdaptiveLearner(tuned_share=0.65)
# Over this range of the teacher's mean confidence, scaled from 0 at chance to 1, pseudo-labels are phased in.
TEACHER_CONFIDENCE_RANGE = (0.2, 0.8)
MIN_STAGE_SOURCE_PER_CLASS = 10
MAX_PROBE_LABELS = 300
# The linear probe is fitted to one-hot targets. This factor turns its outputs into logits.
PROBE_LOGIT_SCALE = 5.0
# The last fraction of training, in which the learning rates fall to zero.
DECAY_FRACTION = 0.7
MAX_GRADIENT_NORM = 1.0


class Standardise(nn.Module):
    """Centres embeddings, and divides all columns by one standard deviation.

    Args:
        sample: N x D embeddings from which the statistics are computed.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, sample: Floats) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(sample.mean(0)))
        self.register_buffer("deviation", torch.tensor(sample.std(0).mean() + 1e-6))

    def forward(self, embeddings: Tensor) -> Tensor:
        """Return the standardised N x D `embeddings`."""
        return (embeddings - self.mean) / self.deviation


class ExampleIndices(NamedTuple):
    """The image indices of the three parts of a batch, in the order of `TuningSettings.batch_shares`.

    Attributes:
        source: The source images.
        labelled: The pool images with a label.
        pseudo_labelled: The pool images with a pseudo-label.
    """

    source: Ints
    labelled: Ints
    pseudo_labelled: Ints


class SelfTrainingRecipe:
    """Fine-tunes `plan.encoder` in place, on source, labelled and pseudo-labelled target images.

    Training runs in stages, between which the pseudo-labels are recomputed. The trainer's progress runs from 0 to 1.

    Args:
        plan: The encoder, the frozen layers and the number of stages.
        images: Includes the images of `task`.
        image_set_indices: The index in `images` of each source image of `task`, followed by that of each pool image.
        task: The training data, with the embeddings of the encoder before fine-tuning.
        teacher: A model on those embeddings, which provides the first pseudo-labels.
        settings: The hyperparameters.
        seed: Determines the batches and the augmentations.
    """

    def __init__(
        self,
        plan: Plan,
        images: ImageSet,
        image_set_indices: Ints,
        task: Task,
        teacher: Model,
        settings: TuningSettings,
        seed: int,
    ) -> None:
        """Compute the first pseudo-labels, fit the initial head, and create the trainer, optimiser and scheduler."""
        self._plan = plan
        self._images = images
        self._image_set_indices = image_set_indices
        self._task = task
        self._settings = settings
        self._seed = seed
        self._teacher_predictions = predict_pool(task, teacher)
        self._runtime = TorchRuntime(plan.encoder)
        rng = np.random.default_rng([seed, FINETUNE_STREAM, len(task.labels)])
        # The linear probe and the later teachers need only a few source images of each class.
        count_per_class = max(MIN_STAGE_SOURCE_PER_CLASS, STAGE_SOURCE_COUNT // task.class_count)
        self._stage_source_indices = task.sample_source_indices(count_per_class, rng)

        neck, head = self._fit_linear_probe(rng)
        backbone_rate, head_rate = settings.learning_rates
        parameter_groups = create_parameter_groups(
            plan.encoder.base_network, backbone_rate, settings.layer_decay, plan.frozen_fraction
        )
        objective = nn.CrossEntropyLoss(label_smoothing=settings.label_smoothing)
        self._trainer = Trainer(TrainingNetwork(self._runtime, neck, head, objective), plan.checkpoint)
        parameter_groups.append({"params": head.parameters(), "lr": head_rate})
        optimiser = torch.optim.AdamW(parameter_groups, weight_decay=settings.weight_decay, fused=True)
        self._trainer.set_optimiser(optimiser, MAX_GRADIENT_NORM)
        self._scheduler = torch.optim.lr_scheduler.LambdaLR(optimiser, self._compute_rate_factor)
        world = get_world()
        self._rng = rng.spawn(world.size)[world.rank]  # Each process draws its own batches.

    def train(self, budget: Budget) -> None:
        """Fine-tune the encoder within `budget`, resuming from the trainer's progress.

        The pseudo-labels are recomputed before every stage but the first. Time is reserved for embedding all images
        afterwards.
        """
        trainer = self._trainer
        remaining_amount = budget.start_training(trainer.progress, self._estimate_workload())
        # The tolerance covers the rounding of the progress to float32.
        stage_ends = [end for end in np.linspace(0, 1, self._plan.stage_count + 1) if end > trainer.progress + 1e-6]
        reported_amount = 0
        with track_progress(f"Fine-tuning, in {budget.unit}", remaining_amount) as advance, seed_torch(self._rng):
            for stage_index, stage_end in enumerate(stage_ends):
                if trainer.progress:
                    self._update_teacher_predictions()
                budget.start_stage(trainer.progress, stage_end, later_stage_count=len(stage_ends) - stage_index - 1)
                for _ in self._run_stage(stage_end, budget):
                    advance(budget.spent_amount - reported_amount)
                    reported_amount = budget.spent_amount

    def _estimate_workload(self) -> Workload:
        """Return the estimated costs of embedding, pseudo-labelling and decoding, and the number of steps per epoch."""
        seconds_per_embedding = self._plan.seconds_per_embedding
        return Workload(
            final_embedding_seconds=seconds_per_embedding * len(self._images),
            relabelling_seconds=seconds_per_embedding * (len(self._stage_source_indices) + len(self._task.pool)),
            estimate_decoding_seconds=self._images.estimate_decoding_seconds,
            steps_per_epoch=len(self._image_set_indices) / self._settings.batch_size / get_world().size,
        )

    def _embed_with_stage_source(self, pool_indices: Ints) -> Floats:
        """Return the embeddings of a fixed sample of source images, followed by the pool images at `pool_indices`.

        They use the network's current weights. The source sample has a few images of each class.
        """
        image_indices = np.append(self._stage_source_indices, len(self._task.source) + pool_indices)
        return self._images.embed(self._image_set_indices[image_indices])

    def _fit_linear_probe(self, rng: np.random.Generator) -> tuple[Standardise, nn.Linear]:
        """Return a standardisation layer and a linear head, fitted by ridge regression to a sample of labelled images.

        Fine-tuning starts from this head (LP-FT), because the gradients of a random head would distort the features.
        """
        task = self._task
        label_indices = rng.permutation(len(task.labels))[:MAX_PROBE_LABELS]
        embeddings = self._embed_with_stage_source(task.labelled[label_indices])
        labels = np.append(task.source_labels[self._stage_source_indices], task.labels[label_indices])
        embedding_dim = embeddings.shape[1]
        neck = Standardise(embeddings)
        features = neck(torch.tensor(embeddings)).numpy()
        coefficients = fit_ridge(features, task.task_type.encode_labels(labels, task.class_count), embedding_dim)
        head = nn.Linear(embedding_dim, task.class_count)
        weight = torch.tensor(PROBE_LOGIT_SCALE * coefficients.T)
        head.load_state_dict({"weight": weight, "bias": torch.zeros(task.class_count)})
        return neck, head

    def _update_teacher_predictions(self) -> None:
        """Recompute the pool's pseudo-labels with a new teacher model, trained on the frozen and current embeddings.

        If training has diverged and the embeddings are not finite, the previous pseudo-labels are kept.
        """
        embeddings = self._embed_with_stage_source(np.arange(len(self._task.pool)))
        if not np.isfinite(embeddings).all():
            return
        source, pool = np.split(embeddings, [len(self._stage_source_indices)])
        task = self._task.subset_source(self._stage_source_indices).attach_tuned_embeddings(source, pool)
        task = replace(task, finetune_indices=task.labelled)
        self._teacher_predictions = predict_pool(task, learners.train_model(task, TEACHER, self._seed))

    def _compute_rate_factor(self, _step: int) -> float:
        """Return the learning rate multiplier of a schedule with linear warm-up, a plateau and linear decay to zero.

        It depends on the trainer's progress and ignores `_step`, because a time budget has no known step count.
        """
        progress = self._trainer.progress
        warm_up_fraction = self._settings.warm_up
        warm_up_factor = 0.1 + progress / warm_up_fraction if warm_up_fraction else 1
        return min(1, warm_up_factor, (1 - progress) / DECAY_FRACTION)

    def _run_stage(self, stage_end: float, budget: Budget) -> Iterator[None]:
        """Train with the current pseudo-labels until the progress, from 0 to 1, reaches `stage_end`.

        It yields after each gradient step, and saves a checkpoint whenever `budget` says that one is due.
        """
        trainer = self._trainer
        stage_start = trainer.progress
        labels = np.concatenate([self._task.source_labels, self._teacher_predictions.labels])

        def load_example(index: int) -> tuple[int, Pixels]:
            """Return the label or pseudo-label of the training image at `index`, and its pixels."""
            return labels[index], self._images.load_pixels(self._image_set_indices[index])

        for examples in prefetch_batches(load_example, self._sample_batches(labels, self._select_examples())):
            batch_labels, pixels = zip(*examples, strict=True)
            trainer.step(augment_batch(self._runtime.to_tensor(pixels)), np.array(batch_labels))
            outcome = budget.record_step()
            trainer.progress = stage_start + (stage_end - stage_start) * outcome.stage_fraction
            self._scheduler.step()
            if outcome.is_checkpoint_due:
                trainer.save()
            yield
            if outcome.stage_fraction == 1:
                return

    def _select_examples(self) -> ExampleIndices:
        """Return the indices of the source, labelled and pseudo-labelled images to train on in the next stage.

        Only the most confident unlabelled images of each predicted class are pseudo-labelled. The indices count the
        source images first, and then the pool images.
        """
        task = self._task
        predictions = self._teacher_predictions
        fraction = self._compute_pseudo_label_fraction()
        unlabelled_indices = task.unlabelled()
        confident_indices = [np.zeros(0, np.int64)]
        for label in np.unique(predictions.labels[unlabelled_indices]):
            indices = unlabelled_indices[predictions.labels[unlabelled_indices] == label]
            confident_indices.append(
                indices[find_top_k(predictions.confidences[indices], int(fraction * len(indices)))]
            )
        source_count = len(task.source)
        return ExampleIndices(
            source=np.arange(source_count),
            labelled=source_count + task.labelled,
            pseudo_labelled=source_count + np.concatenate(confident_indices),
        )

    def _compute_pseudo_label_fraction(self) -> float:
        """Return the fraction of each predicted class's unlabelled images to pseudo-label in the next stage.

        It rises with the training progress, and with the mean confidence of the model that provides the pseudo-labels.
        """
        last_stage_start = 1 - 1 / max(2, self._plan.stage_count)
        fraction = np.interp(self._trainer.progress, (0, last_stage_start), self._settings.pseudo_label_shares)
        # The network would only memorise the predictions of an uncertain teacher.
        chance = 1 / max(2, self._task.class_count)
        scaled_confidence = (self._teacher_predictions.confidences.mean() - chance) / (1 - chance)
        return float(fraction * np.interp(scaled_confidence, TEACHER_CONFIDENCE_RANGE, (0, 1)))

    def _sample_batches(self, labels: Ints, examples: ExampleIndices) -> Iterator[Ints]:
        """Yield random batches of image indices without end, with the three kinds of `examples` in fixed proportions.

        Args:
            labels: The label or pseudo-label of every image.
            examples: The source, labelled and pseudo-labelled images. If one kind has none, the others fill the batch.
        """
        fractions = np.where([len(indices) > 0 for indices in examples], self._settings.batch_shares, 0)
        counts = np.round(self._settings.batch_size * fractions / fractions.sum()).astype(int)
        parts = []
        for indices, count in zip(examples, counts, strict=True):
            if count:
                # A class is drawn in proportion to the square root of its size, so that a rare one is seen too.
                sample_weights = np.bincount(labels[indices])[labels[indices]] ** -0.5
                parts.append((indices, count, sample_weights / sample_weights.sum()))
        while True:
            yield np.concatenate(
                [self._rng.choice(indices, count, p=probabilities) for indices, count, probabilities in parts]
            )
