"""Properties of the local paths that arbitrary object keys receive."""

import ntpath
from unicodedata import normalize

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acclimate.datasets.remote import path_registry
from acclimate.datasets.remote.path_registry import NamingRules, PathRegistry

WINDOWS_RULES = NamingRules(ignores_case=True, is_windows=True)
SEGMENTS = [
    *("", ".", ".."),
    *("a", "A", "é", "e\u0301"),
    *("a.", "a ", "a:b", "a_b", "CON", "a\\b"),
    "é" * 130,
    "a?versionId=1",
]
KEYS = st.lists(st.sampled_from(SEGMENTS), min_size=1, max_size=3).map(lambda parts: "/".join(["bucket", *parts]))


@given(batches=st.lists(st.tuples(st.sets(KEYS, max_size=12), st.sampled_from([None, "bucket"])), max_size=3))
def test_paths_are_stable_distinct_and_valid_on_windows(batches, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(path_registry, "detect_naming_rules", lambda _: WINDOWS_RULES)
        registry = PathRegistry(tmp_path_factory.mktemp("mirror"), "s3")
    paths = {}
    for keys, listed_prefix in batches:
        assigned = registry.assign_paths(keys, listed_prefix)
        assert assigned.files.keys() == keys
        directories = {(key, "directory"): path for key, path in assigned.directories.items() if key}
        for entry, path in (assigned.files | directories).items():
            assert paths.setdefault(entry, path) == path
    assert len({normalize("NFC", path).lower() for path in paths.values()}) == len(paths)
    for path in paths.values():
        segments = path.split("/")
        assert ntpath.normpath(path).split("\\") == segments
        assert ".." not in segments
        assert not ntpath.isreserved(f"C:/{path}")
        assert max(len(segment.encode()) for segment in segments) <= 255
