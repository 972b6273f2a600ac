"""Keep a project in sync with its image files, so that a label follows its image and never moves to another."""

import os
from collections import defaultdict, deque
from collections.abc import Iterable
from contextlib import suppress
from itertools import product
from pathlib import Path
from posixpath import basename, dirname
from typing import NamedTuple

from acclimate.datasets.listing import list_files
from acclimate.datasets.names import is_printable_name
from acclimate.errors import Remedy
from acclimate.errors.project import MissingImagesError
from acclimate.project.pool.backlog_files import DirectoryMoves, find_changed_entries, update_backlog
from acclimate.storage import backlog, items
from acclimate.storage.annotations import read_first_annotation_ids
from acclimate.storage.audits import read_audit_items
from acclimate.storage.batches import read_selected_items
from acclimate.storage.database import Connection, Database
from acclimate.storage.feature_store import FeatureStore
from acclimate.storage.file_states import FileState, read_file_state, read_file_states, release_id, write_file_state
from acclimate.storage.roots import Domain, Root, move_root, read_roots
from acclimate.utils.files import compute_file_digest, get_file_stamp, get_inode_stamp
from acclimate.utils.progress import track_progress
from acclimate.utils.sampling import sample_at_least

# Checking more files than this would delay each round by seconds, so a larger pool is only spot-checked.
MAX_FULL_CHECK_SIZE = 100_000
SPOT_CHECK_COUNT = 5000
_RELOCATION_SAMPLE_SIZE = 20


class _CandidateFile(NamedTuple):
    """A file that belongs to no item and may be a renamed image. `id` is the id that its path would give an item."""

    id: str
    digest: str | None
    stamp: str


def sync_files(database: Database, domain: Domain = "target", *, check_backlog: bool = True) -> None:
    """Compare the image files with the database, and record those that were edited, deleted, restored or renamed.

    If none of the image directories exists, the images are assumed to have moved, and nothing is recorded.

    Args:
        database: The project. If it is read-only, the changes are kept in memory.
        domain: Whose files to check.
        check_backlog: If False, unembedded images are checked only if an embedded image of their root has changed.
    """
    with database.read_transaction() as db:
        roots = list(read_roots(db, database.directory, domain).values())
        if not any(root.path.is_dir() for root in roots):
            return
        changed_roots = [root for root in roots if _find_changed_files(root, read_file_states(db, domain, root.id))]
        backlog_root = None
        if domain == "target" and backlog.read_sampling(db).original_count:
            backlog_root = backlog.read_backlog_root(db, database.directory)
            needs_backlog_check = check_backlog and backlog_root not in changed_roots
            if needs_backlog_check and find_changed_entries(backlog_root, backlog.read_entries(db)):
                changed_roots.append(backlog_root)
    for root in changed_roots:
        with database.cache_transaction() as db:
            directory_moves = _update_file_states(db, domain, root)
            if root == backlog_root:
                update_backlog(db, root, directory_moves)


def spot_check_files(database: Database, item_ids: Iterable[str] = ()) -> None:
    """Record changes to the embedded target images' files. For a very large pool, do so only if a sample has changed.

    The sample has the items that were selected, audited or annotated, those in `item_ids`, and about
    `SPOT_CHECK_COUNT` others at a constant stride.
    """
    with database.read_transaction() as db:
        is_large = items.count_items(db, "target") > MAX_FULL_CHECK_SIZE
        if is_large and _is_sample_unchanged(db, database.directory, item_ids):
            return
    sync_files(database, check_backlog=False)


def _is_sample_unchanged(db: Connection, project_directory: Path, item_ids: Iterable[str]) -> bool:
    """Return whether all `item_ids` are in the pool, and a sample of the pool's files is unchanged on disk.

    The sample has the items in `item_ids`, all selected, audited or annotated items, and about `SPOT_CHECK_COUNT`
    others at a constant stride.
    """
    pool_size = items.count_items(db, "target")
    indices = set(range(0, pool_size, pool_size // SPOT_CHECK_COUNT))
    indices.update(read_selected_items(db), read_audit_items(db), read_first_annotation_ids(db))
    for item_id in item_ids:
        index = items.find_index(db, item_id)
        if index is None:  # It may be the new name of a renamed file.
            return False
        indices.add(index)
    return not any(
        _find_changed_files(root, read_file_states(db, "target", root.id, list(indices)))
        for root in read_roots(db, project_directory).values()
    )


def is_file_intact(db: Connection, item: items.StoredItem) -> bool:
    """Return whether a target item's file currently has the content that was embedded."""
    if item.file is None:
        return False
    recorded = read_file_state(db, item.item_index)
    if recorded.state == "present" and recorded.stamp == get_file_stamp(item.file.path):
        return True
    return _compute_digest_if_readable(item.file.path) == item.digest


def prepare_to_write(database: Database) -> None:
    """Check that the project is writable and its embeddings are valid, and record changes to its image files.

    Call it before slow work, so that the operation fails early.

    Raises:
        ReadOnlyError: The project is read-only.
        DamagedEmbeddingsError: An embedding file does not match the database.
    """
    database.check_writable()
    with database.read_transaction() as db:
        FeatureStore.open_current(db, database.directory).check_embeddings()
    spot_check_files(database)


def relocate_roots(database: Database, domain: Domain, directory: Path) -> bool:
    """Record `directory` as the new path of each image directory (root) of `domain` whose images have moved there.

    A root has moved if, in a sample of its files, over twice as many match by name and content in `directory` as at the
    old path. No file is moved.

    Returns:
        Whether `directory` is now one of the roots of `domain`.
    """
    new_path = directory.resolve()
    is_root = False
    with database.write_transaction() as db:
        for root in read_roots(db, database.directory, domain).values():
            file_states = read_file_states(db, domain, root.id)
            sample = sample_at_least(file_states, _RELOCATION_SAMPLE_SIZE)
            old_match_count = _count_matching_files(root.path, root, sample)
            new_match_count = _count_matching_files(directory, root, sample)
            has_moved = new_match_count > 2 * old_match_count
            if has_moved:
                move_root(db, database.directory, root.id, new_path)
            if has_moved or root.path == new_path:
                is_root = True
    return is_root


def _count_matching_files(directory: Path, root: Root, file_states: list[FileState]) -> int:
    """Return how many of a root's `file_states` have a file with the same name and content in `directory`."""
    return sum(
        _compute_digest_if_readable(directory / root.get_file_name(file.id, file.file_name)) == file.digest
        for file in file_states
    )


def check_roots_exist(database: Database, domain: Domain) -> None:
    """Check that at least one of the image directories of `domain` exists, if it has any.

    Raises:
        MissingImagesError: None exists.
    """
    with database.read_transaction() as db:
        paths = [root.path for root in read_roots(db, database.directory, domain).values()]
    if paths and not any(map(Path.is_dir, paths)):
        raise _make_relocation_error(f"The {domain}'s image directory {paths[0]} no longer exists.", domain, paths[0])


def check_any_image_present(database: Database) -> None:
    """Check that the pool's files are not all missing, as they are under the mount point of an unmounted drive.

    Raises:
        MissingImagesError: All are missing.
    """
    with database.read_transaction() as db:
        paths = [root.path for root in read_roots(db, database.directory).values()]
        present_count = items.count_items(db, "target") - len(items.read_absent_items(db))
        present_count += backlog.count_entries(db)["waiting"]
    if paths and not present_count:
        raise _make_relocation_error(f"The target's images are no longer in {paths[0]}.", "target", paths[0])


def _make_relocation_error(message: str, domain: Domain, directory: Path) -> MissingImagesError:
    """Return a `MissingImagesError` for `directory`, whose remedy tells the user to set the images' new location."""
    remedy = Remedy("set the new location", "relocate", {"folder": ..., "domain": domain})
    return MissingImagesError(message, domain=domain, directory=directory, remedy=remedy)


def _find_changed_files(root: Root, file_states: list[FileState]) -> list[tuple[FileState, str]]:
    """Return a (recorded state, new stamp) pair for each of `file_states` whose file has changed since the last check.

    A stamp is a file's size and timestamps. It is empty if the file is missing.
    """
    directory = str(root.path)
    changed_files = []
    for file in file_states:
        path = os.path.join(directory, root.get_file_name(file.id, file.file_name))  # noqa: PTH118 (speed)
        stamp = get_file_stamp(path)
        if stamp != file.stamp:
            changed_files.append((file, stamp))
    return changed_files


def _update_file_states(db: Connection, domain: Domain, root: Root) -> DirectoryMoves:
    """Record each changed file under `root` as "present", "changed" or "missing", and update the ids of renamed files.

    Returns:
        The (old, new) directory pairs of the renamed files.
    """
    changed_files = _find_changed_files(root, read_file_states(db, domain, root.id))
    lost_files = []
    with track_progress("Checking changed files", len(changed_files)) as advance:
        for file, stamp in changed_files:
            if _compute_digest_if_readable(root.get_image_file(file.id, file.file_name).path) == file.digest:
                state = "present"
            else:
                state = "changed" if stamp else "missing"
            write_file_state(db, domain, file._replace(stamp=stamp, state=state))
            # An item with a stored file name is not searched for: its root may be any directory, and far too large.
            if state != "present" and not file.file_name:
                lost_files.append(file)
            advance(1)
    if not lost_files or not root.path.is_dir():
        return set()
    return _update_renamed_ids(db, domain, root, lost_files)


def _update_renamed_ids(db: Connection, domain: Domain, root: Root, lost_files: list[FileState]) -> DirectoryMoves:
    """Match missing or edited files to new files by digest, and give each matched item the new file's id.

    Returns:
        The (old, new) directory pairs of the matched files.
    """
    moves = _match_by_digest(lost_files, _list_rename_candidates(db, domain, root, lost_files))
    # All ids are released before any is assigned, because files may have swapped names.
    for old_file in moves:
        release_id(db, domain, old_file.item_index, old_file.id)
    for old_file, new_file in moves.items():
        previous_owner = items.find_index(db, new_file.id, domain)
        if previous_owner is not None:
            release_id(db, domain, previous_owner, new_file.id)
        if domain == "target":
            backlog.release_entry_id(db, new_file.id)
        write_file_state(db, domain, old_file._replace(id=new_file.id, stamp=new_file.stamp, state="present"))
    return {(dirname(old_file.id), dirname(new_file.id)) for old_file, new_file in moves.items()}


def _list_rename_candidates(
    db: Connection, domain: Domain, root: Root, lost_files: list[FileState]
) -> list[_CandidateFile]:
    """Return the files under `root` that may be the missing or edited `lost_files` under a new name.

    Such a file has the size of one of `lost_files`, and belongs to no present item and no unembedded image.
    """
    lost_sizes = {file.stamp.partition(" ")[0] for file in lost_files}
    used_ids = items.read_present_digests(db, domain)
    candidates = []
    for name in list_files(root.path):
        item_id = root.prefix + name
        if item_id in used_ids or not is_printable_name(name):
            continue
        path = root.path / name
        stamp = get_file_stamp(path)
        if stamp.partition(" ")[0] not in lost_sizes:
            continue
        entry = backlog.find_entry(db, item_id) if domain == "target" else None
        is_backlog_file = entry is not None and entry.stamp in (None, get_inode_stamp(path))
        if not is_backlog_file:
            candidates.append(_CandidateFile(item_id, _compute_digest_if_readable(path), stamp))
    return candidates


def _match_by_digest(lost_files: list[FileState], candidates: list[_CandidateFile]) -> dict[FileState, _CandidateFile]:
    """Return a mapping from each missing or edited file in `lost_files` to a distinct candidate with the same digest.

    A file without a match is omitted. Among identical candidates, the first choice has the same modification time and
    base name, the second the same time, and the third the same base name.
    """
    moves: dict[FileState, _CandidateFile] = {}
    for use_time, use_name in product((True, False), repeat=2):
        matched_candidates = set(moves.values())
        candidates_by_key: dict[tuple, deque[_CandidateFile]] = defaultdict(deque)
        for candidate in candidates:
            if candidate not in matched_candidates:
                candidates_by_key[_make_match_key(candidate, use_time, use_name)].append(candidate)
        for file in lost_files:
            matches = candidates_by_key[_make_match_key(file, use_time, use_name)]
            if matches and file not in moves:
                moves[file] = matches.popleft()
    return moves


def _make_match_key(file: FileState | _CandidateFile, use_time: bool, use_name: bool) -> tuple[str | None, ...]:
    """Return the file's digest, with its modification time if `use_time` and its base name if `use_name`."""
    modification_time = file.stamp.split()[1] if use_time and file.stamp else None
    return file.digest, modification_time, basename(file.id) if use_name else None


def _compute_digest_if_readable(path: Path) -> str | None:
    """Return the SHA-256 digest of the file at `path`, or None if it is not a readable regular file."""
    with suppress(OSError):
        return compute_file_digest(path) if path.is_file() else None
    return None
