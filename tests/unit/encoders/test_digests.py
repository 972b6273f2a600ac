from acclimate.encoders import digests
from acclimate.utils.files import compute_file_digest


def test_compute_file_digests_rereads_only_changed_file(tmp_path, monkeypatch):
    paths = [tmp_path / name for name in "abc"]
    for path in paths:
        path.write_text(path.name)
    read_paths = []

    def record_and_hash(path):
        read_paths.append(path)
        return compute_file_digest(path)

    monkeypatch.setattr(digests, "MIN_CACHED_AGE_SECONDS", -1)
    monkeypatch.setattr(digests, "compute_file_digest", record_and_hash)
    digests.compute_file_digests(paths, use_cache=True)
    paths[1].write_text("changed")
    assert digests.compute_file_digests(paths, use_cache=True).digests == list(map(compute_file_digest, paths))
    assert read_paths == [*paths, paths[1]]
