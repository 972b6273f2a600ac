"""A project's model, and the batches that it selects."""
