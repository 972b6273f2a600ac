"""Keep the backlog in sync with its files. An entry is kept while its file is missing, and follows a renamed file."""

import errno
import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable

from acclimate.datasets.listing import list_files
from acclimate.datasets.names import is_printable_name
from acclimate.storage import backlog, items
from acclimate.storage.backlog import BacklogEntry
from acclimate.storage.database import Connection
from acclimate.storage.file_states import release_id
from acclimate.storage.roots import Root
from acclimate.utils.files import get_inode_stamp

# The old and the new directory of each embedded image whose move was just detected.
DirectoryMoves = set[tuple[str, str]]


def find_changed_entries(root: Root, entries: Iterable[BacklogEntry]) -> dict[BacklogEntry, str]:
    """Return a mapping from each of `entries` whose file has changed since the last check to the file's new stamp.

    A stamp is a file's size, timestamps and inode. It is empty if the file is missing.
    """
    directory = str(root.path)
    new_stamps = {}
    for entry in entries:
        stamp = get_inode_stamp(os.path.join(directory, entry.file_name or entry.id))  # noqa: PTH118 (speed)
        expected_stamp = "" if entry.state == "missing" else entry.stamp
        if stamp != expected_stamp:
            new_stamps[entry] = stamp
    return new_stamps


def update_backlog(db: Connection, root: Root, directory_moves: DirectoryMoves) -> None:
    """Update the entries of the unembedded images whose files were edited, deleted, restored or renamed.

    Args:
        db: A write transaction, in which the changes to the embedded images have already been recorded.
        root: The directory of the unembedded images.
        directory_moves: The (old, new) directory pairs of the embedded images that have moved.
    """
    entries = backlog.read_entries(db)
    changed_entries = find_changed_entries(root, entries)
    backlog.write_entries(db, (_apply_stamp(entry, stamp) for entry, stamp in changed_entries.items()))
    # An entry with a stored file name is not searched for: its root may be any directory, and far too large.
    lost_entries = [
        entry for entry, stamp in changed_entries.items() if not entry.file_name and _has_lost_file(entry, stamp)
    ]
    if not lost_entries or not root.path.is_dir():
        return
    used_ids = {entry.id for entry in entries}.difference(entry.id for entry in lost_entries)
    used_ids |= items.read_present_digests(db, "target").keys()
    candidate_stamps = _read_candidate_stamps(root, used_ids)
    new_names = _match_by_identity(lost_entries, candidate_stamps)
    new_names |= _match_by_directory(lost_entries, candidate_stamps, new_names, directory_moves)
    # All ids are released before any is assigned, because files may have swapped names.
    for name in new_names.values():
        item_index = items.find_index(db, name)
        if item_index is not None:
            release_id(db, "target", item_index, name)
        backlog.release_entry_id(db, name)
    moved_entries = (_apply_stamp(entry._replace(id=name), candidate_stamps[name]) for entry, name in new_names.items())
    backlog.write_entries(db, moved_entries)


def _read_candidate_stamps(root: Root, used_ids: set[str]) -> dict[str, str]:
    """Return the stamp (size, timestamps and inode) of each file that may be a renamed image, by relative path.

    Those are the files under `root` whose path is printable and is not in `used_ids`.
    """
    stamps = {}
    for name in list_files(root.path):
        if name in used_ids or not is_printable_name(name):
            continue
        if stamp := get_inode_stamp(root.path / name):
            stamps[name] = stamp
    return stamps


def _apply_stamp(entry: BacklogEntry, stamp: str) -> BacklogEntry:
    """Return a copy of the backlog `entry` updated for its file's new `stamp` (size, timestamps and inode).

    An empty `stamp` makes the entry "missing", and it keeps its last stamp. Otherwise it becomes "waiting" to be
    embedded, except that an unreadable file stays "unreadable" if its size and modification time are the same and the
    error was not a denied permission.
    """
    if not stamp:
        return entry._replace(state="missing", reason=None)
    has_same_size_and_time = (entry.stamp or stamp).split()[:2] == stamp.split()[:2]
    if entry.state == "unreadable" and has_same_size_and_time and entry.reason != os.strerror(errno.EACCES):
        return entry._replace(stamp=stamp)
    return entry._replace(stamp=stamp, state="waiting", reason=None)


def _get_file_identity(stamp: str) -> tuple[str, ...]:
    """Return the parts of an inode stamp that a rename preserves: the size, the modification time and the inode."""
    size, modification_time, _, inode = stamp.split()
    return size, modification_time, inode


def _has_lost_file(entry: BacklogEntry, stamp: str) -> bool:
    """Return whether the entry's path, whose stamp is now `stamp`, has no file or a different file."""
    if entry.stamp and stamp:
        return _get_file_identity(entry.stamp) != _get_file_identity(stamp)
    return not stamp


def _match_by_identity(entries: list[BacklogEntry], candidate_stamps: dict[str, str]) -> dict[BacklogEntry, str]:
    """Return a mapping from each of `entries` whose file was renamed to the file's new relative path.

    An unembedded image has no digest, so it is matched by size, modification time and inode against `candidate_stamps`,
    the stamps of the unassigned files by path.
    """
    names_by_identity = {_get_file_identity(stamp): name for name, stamp in candidate_stamps.items()}
    new_names = {}
    for entry in entries:
        if entry.stamp and _get_file_identity(entry.stamp) in names_by_identity:
            new_names[entry] = names_by_identity.pop(_get_file_identity(entry.stamp))
    return new_names


def _match_by_directory(
    entries: list[BacklogEntry],
    candidate_stamps: dict[str, str],
    renamed_entries: dict[BacklogEntry, str],
    directory_moves: DirectoryMoves,
) -> dict[BacklogEntry, str]:
    """Return a mapping from each of `entries` whose file was moved by copying to the file's new relative path.

    A copy has a new inode. So a file in `candidate_stamps` matches if it has the entry's base name and size, and the
    (old, new) directory pair is in `directory_moves`, the moves of embedded images. `renamed_entries` are already
    matched, and are skipped.
    """
    assigned_names = set(renamed_entries.values())
    unmatched_entries = [entry for entry in entries if entry not in renamed_entries]
    free_names = candidate_stamps.keys() - assigned_names - {entry.id for entry in unmatched_entries}
    names_by_basename = defaultdict(list)
    for name in sorted(free_names):
        names_by_basename[posixpath.basename(name)].append(name)
    destinations = defaultdict(list)
    for directory, destination in sorted(directory_moves):
        destinations[directory].append(destination)
    new_names = {}
    for entry in unmatched_entries:
        if entry.id in candidate_stamps and entry.id not in assigned_names:
            continue  # The entry takes the new file at its own path.
        directory, basename = posixpath.split(entry.id)
        # Either list can be long, so the shorter one is searched.
        names = names_by_basename[basename]
        if len(names) > len(destinations[directory]):
            names = [posixpath.join(destination, basename) for destination in destinations[directory]]
        for name in names:
            if name not in free_names or (directory, posixpath.dirname(name)) not in directory_moves:
                continue
            if not entry.stamp or entry.stamp.split()[0] == candidate_stamps[name].split()[0]:
                new_names[entry] = name
                free_names.remove(name)
                break
    return new_names
