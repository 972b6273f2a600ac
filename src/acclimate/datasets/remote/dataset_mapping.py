"""Maps a data set that was read from a mirror to the names that its objects have in the storage."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from acclimate.datasets.dataset import Dataset
from acclimate.datasets.remote.keys import get_name, get_relative_name
from acclimate.datasets.remote.session import StorageSession, join_path


def map_dataset_to_storage(dataset: Dataset, session: StorageSession, directory: Path | None) -> Dataset:
    """Return `dataset` with the ids and class names that object storage has, in place of those of the local copies.

    Items that could not be downloaded are removed, and listed in `unreadable`.

    Args:
        dataset: The data set that was read from the local copies.
        session: The session in which it was read.
        directory: The data, if it is a whole directory. Each of its objects that was not downloaded is reported.
    """
    if not session.mirrors:
        return dataset
    root = dataset.root
    errors = session.get_errors()
    paths = [join_path(root, name) for name in dataset.get_file_names()] if root else []
    unlisted_errors = {path: errors[path] for path in errors.keys() - paths}
    directory_errors = _get_errors_by_id(unlisted_errors, directory, session) if directory else {}
    if root is None:
        return replace(dataset, unreadable={**dataset.unreadable, **directory_errors})

    # A data set with separate file names, such as data in memory, has ids of its own.
    storage_ids_by_path = {} if dataset.file_names_by_id else _get_storage_ids(root, session)
    paths_by_id = dict(zip(dataset.ids, paths, strict=True))
    storage_ids = {item_id: storage_ids_by_path.get(path, item_id) for item_id, path in paths_by_id.items()}

    unreadable = {
        storage_ids_by_path.get(join_path(root, item_id), item_id): reason
        for item_id, reason in dataset.unreadable.items()
    }
    unreadable |= directory_errors
    unreadable |= {storage_ids[item_id]: errors[path] for item_id, path in paths_by_id.items() if path in errors}
    available_indices = [index for index, path in enumerate(paths) if path not in errors]
    dataset = replace(dataset, unreadable=unreadable).select_items(available_indices)

    file_names_by_id = dataset.file_names_by_id or {
        storage_ids[item_id]: item_id for item_id in dataset.ids if storage_ids[item_id] != item_id
    }
    available_paths = {storage_ids[item_id]: paths_by_id[item_id] for item_id in dataset.ids}
    if all(path in session.urls for path in available_paths.values()):
        # The table's own directory contains none of the images.
        root, file_names_by_id = _split_common_directory(available_paths)
    class_names = _get_directory_names(session)
    return replace(
        dataset,
        root=root,
        ids=[storage_ids[item_id] for item_id in dataset.ids],
        file_names_by_id=file_names_by_id,
        labels=[class_names.get(label, label) if label else label for label in dataset.labels],
        classes=list(dict.fromkeys(class_names.get(name, name) for name in dataset.classes)),
        groups=_rename_ids(dataset.groups, storage_ids),
        columns={column_name: _rename_ids(cells, storage_ids) for column_name, cells in dataset.columns.items()},
    )


def _split_common_directory(paths_by_id: Mapping[str, str]) -> tuple[Path, dict[str, str]]:
    """Return the deepest directory that contains all paths, and a mapping from item id to the path relative to it."""
    parents = {os.path.dirname(path) for path in paths_by_id.values()}  # noqa: PTH120 (a Path is slow)
    root = Path(os.path.commonpath(parents))
    return root, {item_id: Path(path).relative_to(root).as_posix() for item_id, path in paths_by_id.items()}


def _get_errors_by_id(errors: Mapping[str, str], directory: Path, session: StorageSession) -> dict[str, str]:
    """Return a mapping from item id to failure reason, for the objects whose local paths are below `directory`.

    Args:
        errors: The reason why each object could not be downloaded, by local path.
        directory: The local copy of a storage prefix. An id is the object's name relative to that prefix.
        session: The session in which the objects were requested.
    """
    storage_ids_by_path = _get_storage_ids(directory, session) if errors else {}
    return {
        storage_ids_by_path.get(path, Path(path).relative_to(directory).as_posix()): reason
        for path, reason in sorted(errors.items())
        if Path(path).is_relative_to(directory)
    }


def _get_storage_ids(root: Path, session: StorageSession) -> dict[str, str]:
    """Return a mapping from local path to item id, for the downloaded objects whose id is not simply their local name.

    The id is the URL by which a table names the object, or else its key relative to the prefix that `root` copies.
    """
    storage_ids = {}
    if location := session.find_prefix(root):
        mirror, prefix = location
        for key, path in mirror.file_paths.items():
            if key != path:
                storage_ids[join_path(mirror.root, path)] = get_relative_name(key, prefix)
    return storage_ids | session.urls


def _get_directory_names(session: StorageSession) -> dict[str, str]:
    """Return a mapping from local name to name in object storage, for directories whose two names differ."""
    storage_names = {}
    for mirror in session.mirrors.values():
        for key, path in mirror.directory_paths.items():
            local_name = path.rpartition("/")[2]
            if local_name != get_name(key):
                storage_names[local_name] = get_name(key)
    return storage_names


def _rename_ids(values: Mapping[str, str], new_ids: Mapping[str, str]) -> dict[str, str]:
    """Return `values` with each item id key replaced by its entry in `new_ids`, if it has one."""
    return {new_ids.get(item_id, item_id): value for item_id, value in values.items()}
