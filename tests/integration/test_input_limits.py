"""Inputs beyond each size limit are rejected before they are loaded, so the tests cap the memory of a subprocess."""

import json
import os
import struct
import subprocess
import sys
import zipfile
import zlib
from functools import partial
from io import BytesIO

import pytest
from PIL import Image

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Other systems do not enforce RLIMIT_AS.")

MEGABYTE = 2**20
# The limit on CPU seconds only ends a parser that would otherwise never finish.
SET_RESOURCE_LIMITS = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
"""
PRINT_ERRORS = """
import json, sys
from pathlib import Path
from acclimate import AcclimateError, Project
from acclimate.images.decoding import read_image
from acclimate.images.types import ImageFile

project = Project.open(sys.argv[1])
readers_by_suffix = {".npz": project.add, ".png": lambda path: read_image(ImageFile(path), 8)}
errors = {}
for path in map(Path, sys.argv[2:]):
    try:
        readers_by_suffix.get(path.suffix, project.import_labels)(path)
    except AcclimateError as error:
        types = [base.__name__ for base in type(error).__mro__]
        errors[path.name] = {"types": types, "message": error.message, "limit": getattr(error, "limit", None)}
print(json.dumps(errors))
"""
CHECK_PILLOW_SETTINGS = """
import sys, warnings, numpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from PIL import Image

def get_settings():
    return Image.MAX_IMAGE_PIXELS, list(warnings.filters), list(Image.OPEN)

Image.init()
Image.MAX_IMAGE_PIXELS = 100
expected_settings = get_settings()
from acclimate.images.decoding import read_image
from acclimate.images.types import ImageFile
assert get_settings() == expected_settings
with ThreadPoolExecutor(3) as executor:
    list(executor.map(lambda name: read_image(ImageFile(Path(name)), 8), sys.argv[1:] * 20))
assert get_settings() == expected_settings
"""


def run_with_resource_limits(code, *arguments):
    """Run Python `code` in a subprocess with 1 GB of address space, and return its stdout."""
    command = [sys.executable, "-c", SET_RESOURCE_LIMITS + code, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout


def write_sparse_file(path):
    with path.open("wb") as file:
        file.truncate(2**34)


def write_archive(member_name, declared_size, path):
    """Write a zip file whose directory declares `declared_size` bytes for its one-byte member."""
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(member_name, "x")
        archive.getinfo(member_name).file_size = declared_size


def write_nested_entities(path):
    """Write an XML file whose entities expand to 10**11 copies of a string."""
    entities = ['<!ENTITY e0 "text">']
    for level in range(1, 12):
        references = f"&e{level - 1};" * 10
        entities.append(f'<!ENTITY e{level} "{references}">')
    path.write_text(f"<!DOCTYPE a [{''.join(entities)}]><annotations>&e11;</annotations>")


def write_png(declared_side, path):
    """Write a PNG file of one pixel whose header declares a square with `declared_side` pixels on each side."""
    buffer = BytesIO()
    Image.new("RGB", (1, 1)).save(buffer, "PNG")
    content = buffer.getvalue()
    header = b"IHDR" + struct.pack(">IIBBBBB", declared_side, declared_side, 8, 2, 0, 0, 0)
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])


# By file name: the function that writes the file, the expected error type, and the expected limit in bytes.
OVERSIZED_FILES = {
    "sparse.csv": (write_sparse_file, "LimitExceededError", 512 * MEGABYTE),
    "sparse.json": (write_sparse_file, "LimitExceededError", 512 * MEGABYTE),
    "sparse.xml": (write_sparse_file, "LimitExceededError", 256 * MEGABYTE),
    "entities.xml": (write_nested_entities, "MalformedFileError", None),
    "images.zip": (partial(write_archive, "ant/a.jpg", 2**36), "LimitExceededError", 32_768 * MEGABYTE),
    "labels.xlsx": (partial(write_archive, "xl/sheet.xml", 2**30), "LimitExceededError", 256 * MEGABYTE),
    "embeddings.npz": (partial(write_archive, "x.npy", 2**36), "LimitExceededError", 32_768 * MEGABYTE),
    "large.png": (partial(write_png, 16_000), "UnreadableImageError", None),
    "larger.png": (partial(write_png, 60_000), "UnreadableImageError", None),
}


def test_oversized_files_are_rejected_within_the_memory_limit(project, tmp_path):
    for name, (write_file, _, _) in OVERSIZED_FILES.items():
        write_file(tmp_path / name)
    paths = [tmp_path / name for name in OVERSIZED_FILES]
    errors = json.loads(run_with_resource_limits(PRINT_ERRORS, project.folder, *paths))
    for name, (_, type_name, limit) in OVERSIZED_FILES.items():
        assert type_name in errors[name]["types"], errors[name]
        assert name in errors[name]["message"]
        assert errors[name]["limit"] == limit, name
        if name.endswith(".png"):
            assert "250,000,000" in errors[name]["message"]


def test_reading_images_leaves_the_global_pillow_settings_unchanged(tmp_path):
    for suffix in ("png", "jpg", "tif", "avif"):
        Image.new("1", (64, 64)).save(tmp_path / f"image.{suffix}")
    assert run_with_resource_limits(CHECK_PILLOW_SETTINGS, *tmp_path.iterdir()) == ""
