"""Feature stores: directories that each hold one encoder, its embeddings and the model trained on them.

The project directory is the initial store. Fine-tuning creates another, and a row of the `backbones` table makes it the
current one.
"""

import json
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from acclimate.datasets.dataset import Dataset
from acclimate.datasets.embedding import DatasetEmbedder, EmbeddedDataset, compute_embedding_digest, embed_for_model
from acclimate.encoders.encoder import Encoder
from acclimate.encoders.spec import EncoderSpec
from acclimate.errors import Remedy
from acclimate.errors.project import DamagedEmbeddingsError
from acclimate.images.types import ImageFile
from acclimate.numerics.arrays import Floats
from acclimate.storage.config import read_config
from acclimate.storage.database import Connection
from acclimate.storage.embedding_files import map_embeddings, write_embeddings
from acclimate.storage.items import count_items
from acclimate.storage.roots import Domain, read_roots

BACKBONE_FILE = "backbone.safetensors"
# The tuned store in use, and one to revert to.
MAX_TUNED_STORES = 2
_TUNED_PREFIX = "tuned-"
_DIGEST_PREFIX_LENGTH = 12


class _ExpectedFile(NamedTuple):
    """What the database records about an embedding file, and how to recover from a mismatch."""

    row_count: int = 0
    last_row_digest: str | None = None
    advice: str = "Restore it from the original project."
    remedy: Remedy = Remedy("save the labels for a new project instead", "write_labels", {"file": "labels.csv"})


@dataclass(frozen=True)
class FeatureStore:
    """One encoder's embeddings of the source and the target.

    Attributes:
        directory: Where the files are.
        encoder_spec: The encoder. None if the embeddings were supplied without one.
    """

    directory: Path
    encoder_spec: EncoderSpec | None
    _expected_files: dict[Domain, _ExpectedFile] = field(default_factory=dict, compare=False)

    @classmethod
    def open_initial(cls, db: Connection, project_directory: Path) -> FeatureStore:
        """Return the store that the project was created with. It lacks the items added after a fine-tuning."""
        return cls(project_directory, read_config(db).encoder_spec)

    @classmethod
    def open_previous(cls, db: Connection, project_directory: Path) -> FeatureStore | None:
        """Return the store from before the last fine-tuning, if there was one. It lacks the items added since."""
        tunings = _read_tunings(db)
        if not tunings:
            return None
        if len(tunings) == 1:
            return cls.open_initial(db, project_directory)
        return cls.open_tuned(project_directory, tunings[-2].encoder_spec)

    @classmethod
    def open_current(cls, db: Connection, project_directory: Path) -> FeatureStore:
        """Return the store in use, which validates its embedding files against the database when it loads them."""
        if tuning := read_last_tuning(db):
            store = cls.open_tuned(project_directory, tuning.encoder_spec)
        else:
            store = cls.open_initial(db, project_directory)
        expected_files: dict[Domain, _ExpectedFile] = {
            "source": _ExpectedFile(count_items(db, "source")),
            "target": _read_expected_target_file(db, project_directory),
        }
        return replace(store, _expected_files=expected_files)

    @classmethod
    def open_tuned(cls, project_directory: Path, encoder_spec: EncoderSpec) -> FeatureStore:
        """Return the store of a fine-tuned or switched encoder, in a directory named after the digest of its weights.

        The directory need not exist yet.
        """
        name = _TUNED_PREFIX + str(encoder_spec.weights)[:_DIGEST_PREFIX_LENGTH]
        return cls(project_directory / name, encoder_spec)

    @property
    def backbone_file(self) -> Path:
        """The encoder's weights file, which exists only if the weights are not timm's pretrained ones."""
        return self.directory / BACKBONE_FILE

    def load_encoder(self) -> Encoder:
        """Load the store's encoder, or the default one if the store has no spec."""
        return DatasetEmbedder(self.encoder_spec or EncoderSpec(), weights_file=self.backbone_file).encoder

    def embed_dataset(self, dataset: Dataset, embedding_dim: int) -> EmbeddedDataset:
        """Return `dataset` embedded by the store's encoder.

        If `dataset` has precomputed embeddings, they must match that encoder and `embedding_dim`.
        """
        return embed_for_model(dataset, self.encoder_spec, self.backbone_file, embedding_dim, "the project")

    def embed_items(self, files: dict[int, ImageFile]) -> dict[int, Floats]:
        """Embed `files`, keyed by item index, and return the embeddings of the readable ones under the same keys."""
        from acclimate.encoders.pipeline import embed_files

        embedded = embed_files(list(files.values()), self.load_encoder())
        readable_indices = [index for index, file in files.items() if file.path not in embedded.unreadable]
        return dict(zip(readable_indices, embedded.embeddings, strict=True))

    def get_embedding_file(self, domain: Domain) -> Path:
        """Return the path of the .npy file of `domain`."""
        return self.directory / f"{domain}.npy"

    def load_embeddings(self, domain: Domain) -> Floats:
        """Return the memory-mapped N x D embeddings of `domain`.

        After an interrupted append, the array may have trailing rows that the database does not list.

        Raises:
            DamagedEmbeddingsError: The file is missing or truncated, or does not match the database.
        """
        file = self.get_embedding_file(domain)
        expected = self._expected_files.get(domain, _ExpectedFile())
        try:
            embeddings = map_embeddings(file)
        except (FileNotFoundError, ValueError, EOFError) as error:
            message = f"{file} is missing or truncated. {expected.advice}"
            raise DamagedEmbeddingsError(message, path=file, remedy=expected.remedy) from error
        if not _has_expected_rows(embeddings, expected):
            message = (
                f"{file} does not match the database, as when a project is copied while items are being added. "
                f"{expected.advice}"
            )
            raise DamagedEmbeddingsError(message, path=file, remedy=expected.remedy)
        return embeddings

    def has_valid_embeddings(self, domain: Domain) -> bool:
        """Return whether the embedding file of `domain` matches the database."""
        try:
            self.load_embeddings(domain)
        except DamagedEmbeddingsError:
            return False
        return True

    def check_embeddings(self) -> None:
        """Validate both embedding files, by reading the header and at most one row of each.

        Raises:
            DamagedEmbeddingsError: A file is missing or truncated, or does not match the database.
        """
        self.load_embeddings("source")
        self.load_embeddings("target")

    def write_embeddings(self, domain: Domain, *blocks: Floats) -> None:
        """Replace the embedding file of `domain` with the concatenation of `blocks`, each N x D."""
        write_embeddings(self.get_embedding_file(domain), *blocks)


def _read_expected_target_file(db: Connection, project_directory: Path) -> _ExpectedFile:
    """Return the row count and last row's digest that the target's embedding file must have, with repair advice."""
    # Only an item that was supplied as an embedding has the digest of that embedding.
    query = "SELECT iif(root IS NULL AND state != 'retired', digest, NULL) FROM target ORDER BY row DESC LIMIT 1"
    (last_row_digest,) = db.execute(query).fetchone()
    existing_directories = (root.path for root in read_roots(db, project_directory).values() if root.path.is_dir())
    remedy = Remedy("rebuild it from the target data", "add", {"target": next(existing_directories, ...)})
    return _ExpectedFile(count_items(db, "target"), last_row_digest, "No label is lost.", remedy)


def _has_expected_rows(embeddings: Floats, expected: _ExpectedFile) -> bool:
    """Return whether `embeddings` has at least `expected.row_count` rows, the last of which has any expected digest."""
    if len(embeddings) < expected.row_count:
        return False
    if expected.last_row_digest is None:
        return True
    return compute_embedding_digest(embeddings[expected.row_count - 1]) == expected.last_row_digest


def list_embedded_indices(db: Connection) -> list[int]:
    """Return the indices of the target items that have a valid embedding.

    That excludes the "retired" items, which could not be embedded again after a change of encoder or a repair.
    """
    return [index for (index,) in db.execute("SELECT row FROM target WHERE state != 'retired' ORDER BY row")]


def retire_items(db: Connection, indices: Iterable[int]) -> None:
    """Mark target items that could not be embedded again as having no embedding. They keep their annotations."""
    db.executemany("UPDATE target SET state = 'retired' WHERE row = ?", [(index,) for index in indices])


class TuningRecord(NamedTuple):
    """An encoder that the project adopted, by fine-tuning or by switching to the default backbone.

    Attributes:
        encoder_spec: The encoder.
        finetune_indices: Pool items whose labels it was fine-tuned on.
        has_synthetic_source: Whether synthetic embeddings replaced any of the user's source items.
    """

    encoder_spec: EncoderSpec
    finetune_indices: list[int]
    has_synthetic_source: bool


def _read_tunings(db: Connection) -> list[TuningRecord]:
    """Return the stored records of the project's encoder changes (fine-tunings and backbone switches), oldest first."""
    rows = db.execute("SELECT embedding, tuned_on, synthetic_source FROM backbones ORDER BY id")
    return [
        TuningRecord(EncoderSpec.from_dict(json.loads(spec_json)), json.loads(indices_json), bool(is_synthetic))
        for spec_json, indices_json, is_synthetic in rows
    ]


def read_last_tuning(db: Connection) -> TuningRecord | None:
    """Return the record of the last fine-tuning or backbone switch, or None if the initial encoder is in use."""
    tunings = _read_tunings(db)
    return tunings[-1] if tunings else None


def add_tuning(db: Connection, tuning: TuningRecord) -> None:
    """Record a fine-tuning or backbone switch, which makes its encoder and embeddings the current ones.

    Only the last `MAX_TUNED_STORES` records are kept.
    """
    db.execute(
        "INSERT INTO backbones (embedding, tuned_on, synthetic_source) VALUES (?, ?, ?)",
        (json.dumps(tuning.encoder_spec.to_dict()), json.dumps(tuning.finetune_indices), tuning.has_synthetic_source),
    )
    query = "DELETE FROM backbones WHERE id NOT IN (SELECT id FROM backbones ORDER BY id DESC LIMIT ?)"
    db.execute(query, (MAX_TUNED_STORES,))


def delete_last_tuning(db: Connection) -> None:
    """Delete the last tuning record, which makes the previous feature store the current one."""
    db.execute("DELETE FROM backbones WHERE id = (SELECT max(id) FROM backbones)")


def delete_unused_stores(db: Connection, project_directory: Path) -> None:
    """Delete the "tuned-*" directories (an encoder with its embeddings) that no row of `backbones` refers to.

    Call it only after the records' deletion is committed, so that a crash leaves no record without its directory.
    """
    used_directories = {
        FeatureStore.open_tuned(project_directory, tuning.encoder_spec).directory for tuning in _read_tunings(db)
    }
    pattern = _TUNED_PREFIX + "[0-9a-f]" * _DIGEST_PREFIX_LENGTH
    for directory in set(project_directory.glob(pattern)) - used_directories:
        shutil.rmtree(directory, ignore_errors=True)
