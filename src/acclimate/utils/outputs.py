"""Write the files that a user asks for, without overwriting anyone's work.

An existing file is overwritten only if it is identical to one that Acclimate wrote, or if everything that was added to
it has been imported.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from acclimate.errors.outputs import OutputError, OutputExistsError
from acclimate.utils.files import compute_file_digest, write_atomically
from acclimate.utils.urls import check_local_path

# Lists the digest and the name of each output. It is beside the outputs, so it applies to any user, machine or project.
MANIFEST_NAME = ".acclimate-outputs"


@dataclass(frozen=True)
class OutputFile:
    """An output file that is protected against overwriting.

    Attributes:
        path: The file to write.
        describe_unsaved_work: For a file that can be imported, a function that describes the content that the project
            lacks, as a phrase that follows the file's name. It returns None if the file is safe to overwrite.
    """

    path: Path
    describe_unsaved_work: Callable[[OutputFile], str | None] | None = None

    def check_writable(self, *side_files: Path) -> None:
        """Check that the file and its `side_files` may be written. Call it before slow work, to fail early.

        Raises:
            OutputExistsError: One of them has content that would be lost.
            OutputError: One of the paths cannot be a local file.
        """
        check_local_path(self.path)
        existing_files = [file for file in (self.path, *side_files) if _has_content(file)]
        manifest = set(self._read_manifest()) if existing_files else set()
        for file in existing_files:
            # The name must match too, because a copy under another name belongs to the user.
            if (compute_file_digest(file), json.dumps(file.name)) in manifest:
                continue
            if self.describe_unsaved_work and file == self.path:
                conflict = self.describe_unsaved_work(self)
            else:
                conflict = self.describe_overwrite_conflict(file)
            if conflict:
                raise OutputExistsError(f"{file} {conflict}", path=file)

    def describe_overwrite_conflict(self, file: Path) -> str:
        """Return why `file` is not overwritten, as a phrase that follows its name."""
        cause = "has been edited since Acclimate wrote it" if self.was_written(file) else "was not written by Acclimate"
        return f"exists and {cause}. Choose another name, or delete it."

    def was_written(self, file: Path) -> bool:
        """Return whether Acclimate has ever written a file with this name in this directory."""
        return any(name == json.dumps(file.name) for _, name in self._read_manifest())

    @contextmanager
    def write_atomically(self) -> Iterator[Path]:
        """Yield a temporary path to write to, which replaces the file if the block succeeds."""
        with write_atomically(self.path) as temporary_path:
            yield temporary_path
            self.check_writable()  # Someone may have saved the file meanwhile.
            self._append_to_manifest(temporary_path, self.path.name)

    def write(self, content: bytes, side_files: Mapping[Path, bytes] | None = None) -> None:
        """Write `content` to the file, and `side_files` (bytes by path), after checking that all may be written."""
        side_files = side_files or {}
        self.check_writable(*side_files)
        for file, file_content in {**side_files, self.path: content}.items():
            with write_atomically(file) as temporary_path:
                temporary_path.write_bytes(file_content)
                self._append_to_manifest(temporary_path, file.name)

    def _append_to_manifest(self, temporary_path: Path, file_name: str) -> None:
        """Record `file_name` and the digest of its new content, `temporary_path`, in the directory's list of outputs.

        That list (the manifest) allows the file to be overwritten later, as long as it is unedited.
        """
        # The manifest may belong to another user. The file is then unlisted, so it is never overwritten.
        with suppress(PermissionError), self.path.with_name(MANIFEST_NAME).open("a", encoding="ascii") as manifest:
            manifest.write(f"{compute_file_digest(temporary_path)} {json.dumps(file_name)}\n")

    def _read_manifest(self) -> list[tuple[str, str]]:
        """Return the digest and JSON-encoded name of each output that is recorded in this directory's manifest file.

        The list is empty if the manifest cannot be read.
        """
        try:
            lines = self.path.with_name(MANIFEST_NAME).read_text(encoding="latin-1").splitlines()
        except OSError:
            return []
        return [(digest, name) for digest, _, name in (line.partition(" ") for line in lines)]


def _has_content(file: Path) -> bool:
    """Return whether `file` exists and is not empty. Raise `OutputError` if no regular file can have that path."""
    if file.exists() and not file.is_file():
        kind = "a directory" if file.is_dir() else "not a regular file"
        raise OutputError(f"{file} is {kind}. Give the path of a file.", path=file)
    for parent in file.parents:
        if parent.is_file():
            raise OutputError(f"{parent} is a file, so {file.name} cannot be written inside it.", path=parent)
    return file.exists() and file.stat().st_size > 0
