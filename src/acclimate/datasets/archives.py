"""Extract zip files, and report errors in extracted files under the archive's path."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from acclimate.errors import AcclimateError, InputError
from acclimate.errors.datasets import MalformedFileError, TextEncodingError
from acclimate.utils.limits import MAX_UNPACKED_BYTES, check_size


def extract_archive(path: Path) -> TemporaryDirectory:
    """Extract the zip file at `path` into a new temporary directory.

    `zipfile` keeps every member inside the directory, and creates no symbolic links.

    Raises:
        LimitExceededError: The extracted size is above `MAX_UNPACKED_BYTES`.
        MalformedFileError: The file is damaged or encrypted, or the name of a member is not UTF-8.
    """
    try:
        # macOS writes UTF-8 names without setting the flag for that, so the default would silently misdecode them.
        with zipfile.ZipFile(path, metadata_encoding="utf-8") as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()), MAX_UNPACKED_BYTES, "unpacks to")
            temporary_directory = TemporaryDirectory(prefix="acclimate-")
            archive.extractall(temporary_directory.name)
            return temporary_directory
    except UnicodeDecodeError as error:
        message = f"{path} contains file names that are not UTF-8. Extract it, and pass the directory."
        raise TextEncodingError(message, path=path) from error
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise MalformedFileError(f"{path} is not a readable zip file ({error}).", path=path) from error


@contextmanager
def rename_path_in_errors(display_path: Path | str, directory: Path) -> Iterator[None]:
    """Replace `directory` by `display_path` in any `AcclimateError` that the block raises.

    Args:
        display_path: The input as the user knows it, such as a zip file.
        directory: The temporary directory into which that input was extracted or copied.
    """
    try:
        yield
    except AcclimateError as error:
        raise replace_error_path(error, directory, display_path) from error


def replace_error_path[Error: AcclimateError](error: Error, old_path: Path | str, new_path: Path | str) -> Error:
    """Return a copy of `error` whose message and `path` field name `new_path` instead of `old_path`."""
    renamed_error = replace(error, message=error.message.replace(str(old_path), str(new_path)))
    if isinstance(renamed_error, InputError):
        path = str(renamed_error.path).replace(str(old_path), str(new_path))
        # A string stays one, since `Path` would collapse the `//` of a URL.
        renamed_error.path = Path(path) if isinstance(renamed_error.path, Path) else path
    return renamed_error
