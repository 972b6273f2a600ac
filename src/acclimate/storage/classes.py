"""The class list. Users refer to a class by name, and the database by an id that survives renames."""

from collections import defaultdict
from functools import cached_property

from acclimate.datasets.annotations import SPECIAL_LABELS
from acclimate.datasets.names import is_printable_name, normalise_name, shorten_class_name
from acclimate.errors import Remedy
from acclimate.errors.project import ClassMergeError, DuplicateClassError, InvalidClassNameError, UnknownClassError
from acclimate.storage.config import read_setting, write_setting
from acclimate.storage.database import Connection
from acclimate.utils.text import format_suggestion

MAX_NAME_LENGTH = 200


class ClassList:
    """The project's classes, as one transaction saw them.

    Attributes:
        names: The name of each current class by id, in the order of a model's outputs.
        current_ids: For every class id, including those of merged classes, the id of the class that it now means.
        aliases: The current name for each former name and each merged class's name.
    """

    def __init__(self, db: Connection) -> None:
        rows = db.execute("SELECT id, name, merged_into FROM classes ORDER BY id").fetchall()
        self.names: dict[int, str] = {class_id: name for class_id, name, merged_into in rows if merged_into is None}
        self.current_ids: dict[int, int] = {class_id: merged_into or class_id for class_id, _, merged_into in rows}
        ids_by_alias = {name: merged_into for _, name, merged_into in rows if merged_into}
        self.aliases: dict[str, str] = {alias: self.names[class_id] for alias, class_id in ids_by_alias.items()}
        self._ids_by_name: dict[str, int] = ids_by_alias | {name: class_id for class_id, name in self.names.items()}

    def find_id(self, name: str) -> int | None:
        """Return the id of the class that `name` refers to, or None if there is no unique match.

        An alias, a different letter case and the shortened name that CVAT uses all match.
        """
        if name in self._ids_by_name:
            return self._ids_by_name[name]
        matching_ids = self._ids_by_normalised_name.get(normalise_name(name), ())
        return min(matching_ids) if len(matching_ids) == 1 else None

    def require_id(self, name: str) -> int:
        """Return the id of the class that `name` refers to, as `find_id` matches it.

        Raises:
            UnknownClassError: There is no unique match.
        """
        class_id = self.find_id(name)
        if class_id is None:
            suggestion = format_suggestion(name, self.names.values(), cutoff=0)
            remedy = Remedy("add it as a new class", "add_class", {"name": name})
            raise UnknownClassError(f"Unknown class {name!r}.{suggestion}", class_name=name, remedy=remedy)
        return class_id

    def check_new_name(self, name: str, renamed_id: int | None = None) -> str:
        """Validate the name of a new or renamed class, and return it without surrounding whitespace.

        Args:
            name: The proposed name.
            renamed_id: The class that is being renamed, whose own name is no conflict.

        Raises:
            InvalidClassNameError: The name is reserved, empty or too long, or has unprintable characters.
            DuplicateClassError: Another class has the name, ignoring letter case.
        """
        name = name.strip()
        reason = None
        if name.lower() in SPECIAL_LABELS:
            reason = "it is reserved for annotations that have no class"
        elif name and not is_printable_name(name):
            reason = "it has unprintable characters"
        elif not 0 < len(name) <= MAX_NAME_LENGTH:
            reason = f"it must have 1 to {MAX_NAME_LENGTH} characters"
        if reason:
            raise InvalidClassNameError(f"Invalid class name {name[:MAX_NAME_LENGTH]!r}: {reason}.", class_name=name)
        for class_id, existing_name in self.names.items():
            if class_id != renamed_id and normalise_name(existing_name) == normalise_name(name):
                raise DuplicateClassError(f"There is already a class {existing_name!r}.", class_name=name)
        return name

    @cached_property
    def _ids_by_normalised_name(self) -> dict[str, set[int]]:
        """The ids of the classes that match each normalised name, including aliases and CVAT's shortened names."""
        class_ids = defaultdict(set)
        for name, class_id in self._ids_by_name.items():
            for spelling in (name, shorten_class_name(name)):
                class_ids[normalise_name(spelling)].add(class_id)
        return class_ids


def add_class(db: Connection, name: str) -> None:
    """Append a class to the list.

    Raises:
        ClassError: `name` is invalid or already in use.
    """
    db.execute("INSERT INTO classes (name) VALUES (?)", (ClassList(db).check_new_name(name),))


def rename_class(db: Connection, name: str, new_name: str) -> None:
    """Rename a class. Its former name becomes an alias.

    Raises:
        ClassError: `name` is unknown, or `new_name` is invalid or already in use.
    """
    classes = ClassList(db)
    class_id = classes.require_id(name)
    db.execute("UPDATE classes SET name = ? WHERE id = ?", (classes.check_new_name(new_name, class_id), class_id))
    db.execute("INSERT INTO classes (name, merged_into) VALUES (?, ?)", (classes.names[class_id], class_id))


def merge_classes(db: Connection, name: str, into: str) -> None:
    """Make the class `name` part of the class `into`. No annotation is changed, so the merge can be undone.

    Raises:
        UnknownClassError: Either name is unknown.
        ClassMergeError: The names refer to the same class, or only one class would remain.
    """
    classes = ClassList(db)
    merged_id = classes.require_id(name)
    kept_id = classes.require_id(into)
    if merged_id == kept_id:
        raise ClassMergeError(f"{name!r} and {into!r} are the same class.", class_name=name)
    if len(classes.names) == 2:
        raise ClassMergeError(
            f"Merging {name!r} into {into!r} would leave one class, and a classifier needs two or more.",
            class_name=name,
        )
    query = "UPDATE classes SET merged_into = ? WHERE ? IN (id, merged_into) RETURNING id"
    updated_ids = [class_id for (class_id,) in db.execute(query, (kept_id, merged_id)).fetchall()]
    merges = _read_merges(db)
    merges[merged_id] = [class_id for class_id in updated_ids if class_id != merged_id]
    _write_merges(db, merges)


def read_merged_classes(db: Connection) -> dict[str, str]:
    """Return a mapping from each merged class's name to its current class's name, for merges that can be undone."""
    stored_names = dict(db.execute("SELECT id, name FROM classes"))
    classes = ClassList(db)
    return {stored_names[class_id]: classes.names[classes.current_ids[class_id]] for class_id in _read_merges(db)}


def unmerge_class(db: Connection, name: str) -> None:
    """Undo the merge of the class `name`, and restore its aliases.

    Raises:
        ClassMergeError: No merged class has that name.
        DuplicateClassError: Another class has taken the name since the merge.
    """
    merges = _read_merges(db)
    stored_names = dict(db.execute("SELECT id, name FROM classes"))
    merged_ids_by_name = {normalise_name(stored_names[class_id]): class_id for class_id in merges}
    class_id = merged_ids_by_name.get(normalise_name(name))
    if class_id is None:
        suggestion = format_suggestion(name, read_merged_classes(db))
        raise ClassMergeError(f"There is no merge of {name!r} to undo.{suggestion}", class_name=name)
    ClassList(db).check_new_name(stored_names[class_id])
    restored_ids = [class_id, *merges.pop(class_id)]
    query = "UPDATE classes SET merged_into = nullif(?, id) WHERE id = ?"
    db.executemany(query, [(class_id, restored_id) for restored_id in restored_ids])
    # Later merges no longer include the restored ids. Earlier merges into the restored class are unchanged.
    for merged_id in merges.keys() - restored_ids:
        merges[merged_id] = [alias_id for alias_id in merges[merged_id] if alias_id not in restored_ids]
    _write_merges(db, merges)


def _read_merges(db: Connection) -> dict[int, list[int]]:
    """Return the merges that can be undone, as a mapping from each merged class's id to the ids of its aliases.

    The aliases are the `classes` rows that pointed to the class when it was merged: its former names, and the classes
    that had been merged into it.
    """
    return dict(read_setting(db, "merges") or [])


def _write_merges(db: Connection, merges: dict[int, list[int]]) -> None:
    """Store `merges`, the alias ids of each merged class id, as pairs, because JSON keys cannot be integers."""
    write_setting(db, "merges", list(merges.items()))
