"""The recipe of the SDM paper: train the whole network by epochs, without a restart, while labels are added."""

from pathlib import Path

import numpy as np
from torch import nn
from torch.optim import Adadelta

from acclimate.core.model import Linear, Model
from acclimate.encoders.encoder import Encoder
from acclimate.encoders.runtime import TorchRuntime
from acclimate.finetune.distributed import get_world
from acclimate.finetune.trainer import Trainer, TrainingNetwork
from acclimate.images.types import ImageFile
from acclimate.learners.objectives import OBJECTIVES
from acclimate.learners.sgd import convert_to_linear, make_shuffled_batches, seed_torch
from acclimate.numerics.arrays import Ints
from acclimate.utils.prefetch import prefetch_batches
from acclimate.utils.progress import track_progress

BOTTLENECK_DIM = 256
BACKBONE_LEARNING_RATE = 0.01
HEAD_LEARNING_RATE = 0.1


class PaperRecipe:
    """The SDM paper's end-to-end training of a copy of an encoder, a bottleneck and a head. Progress counts epochs.

    Args:
        initial_encoder: The encoder to copy.
        class_count: The number of classes.
        learner: The name of the objective.
        batch_size: The number of labelled images in one step of each process.
        seed: Determines the initial head, the batches and the crops.
        checkpoint: The file that is written after each epoch, and from which training resumes.

    Attributes:
        encoder: The copy that is trained.
        trainer: Holds the whole network.
    """

    def __init__(
        self, initial_encoder: Encoder, class_count: int, learner: str, batch_size: int, seed: int, checkpoint: Path
    ) -> None:
        self._batch_size = batch_size
        self._seed = seed
        with seed_torch(np.random.default_rng(seed)):
            self.encoder = initial_encoder.clone()
            runtime = TorchRuntime(self.encoder)
            self._bottleneck = nn.Linear(runtime.embedding_dim, BOTTLENECK_DIM)
            self._batch_norm = nn.BatchNorm1d(BOTTLENECK_DIM, affine=False)
            network = TrainingNetwork(
                runtime,
                neck=nn.Sequential(self._bottleneck, self._batch_norm),
                head=nn.Linear(BOTTLENECK_DIM, class_count),
                objective=OBJECTIVES[learner],
                is_adversarial=learner == "adversarial",
            )
        self.trainer = Trainer(network, checkpoint)

    def train_until(self, last_epoch: int, images: list[ImageFile], labels: Ints, unlabelled: list[ImageFile]) -> Model:
        """Train up to `last_epoch`, with a checkpoint after each epoch, and return the bottleneck and head as a model.

        The model takes the embeddings of the trained `self.encoder`.

        Args:
            last_epoch: The 1-based epoch after which to stop.
            images: N labelled images.
            labels: Their N class indices.
            unlabelled: The unlabelled target images, which only adversarial training uses.
        """
        network = self.trainer.network
        for epoch in range(int(self.trainer.progress) + 1, last_epoch + 1):
            self._train_epoch(epoch, images, labels, unlabelled if network.discriminator else [])
            self.trainer.progress = epoch
            self.trainer.save()
        discriminator = network.discriminator.export_layers() if network.discriminator else None
        return Model(convert_to_linear(network.head), self._fold_batch_norm(), discriminator)

    def _fold_batch_norm(self) -> Linear:
        """Return the bottleneck and its batch normalisation, in evaluation mode, as one linear layer."""
        statistics = {name: tensor.cpu().numpy() for name, tensor in self._batch_norm.state_dict().items()}
        deviation = np.sqrt(statistics["running_var"] + self._batch_norm.eps)
        layer = convert_to_linear(self._bottleneck)
        return Linear(layer.weight / deviation[:, None], (layer.bias - statistics["running_mean"]) / deviation)

    def _train_epoch(self, epoch: int, images: list[ImageFile], labels: Ints, unlabelled: list[ImageFile]) -> None:
        """Train for one pass over the labelled `images`, with random crops and a batch order seeded by `epoch`.

        If `unlabelled` is not empty, each batch also gets as many random unlabelled images, for the adversarial loss.
        """
        world = get_world()
        rng = np.random.default_rng([self._seed, epoch])
        shard = slice(world.rank, None, world.size)

        def list_crop_jobs(batch_indices: Ints) -> list[tuple[ImageFile, np.random.Generator]]:
            """Return (file, crop generator) pairs for this process's shard of a batch, labelled first."""
            files = [images[index] for index in batch_indices[shard]]
            if unlabelled:
                unlabelled_indices = rng.integers(len(unlabelled), size=len(batch_indices))
                files += [unlabelled[index] for index in unlabelled_indices[shard]]
            # Each image has its own generator, so that its crop does not depend on the order of the threads.
            return list(zip(files, rng.spawn(len(files)), strict=True))

        # The optimiser is new in each epoch, as in the authors' code. So a checkpoint needs only the weights.
        self.trainer.set_optimiser(self._create_optimiser())
        with seed_torch(rng), track_progress(f"Epoch {epoch}", len(images)) as advance:
            batches = make_shuffled_batches(len(images), self._batch_size * world.size, rng)
            crops = prefetch_batches(
                lambda job: self.encoder.preprocessing.load_pixels(*job), map(list_crop_jobs, batches)
            )
            for batch_indices, pixels in zip(batches, crops, strict=True):
                self.trainer.step(self.trainer.network.encoder.to_tensor(pixels), labels[batch_indices[shard]])
                advance(len(batch_indices))

    def _create_optimiser(self) -> Adadelta:
        """Return a new Adadelta optimiser, with a lower learning rate for the encoder than for the layers after it."""
        encoder, *later_modules = self.trainer.network.children()
        return Adadelta(
            [
                {"params": encoder.parameters(), "lr": BACKBONE_LEARNING_RATE},
                {"params": nn.ModuleList(later_modules).parameters(), "lr": HEAD_LEARNING_RATE},
            ]
        )
