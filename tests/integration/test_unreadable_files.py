"""A directory with unusual names, special files and damaged images."""

import os

from support.helpers import BACKBONE, SIZE, make_image

from acclimate import Project


def test_init_embeds_readable_files_and_reports_the_rest(cli, digits, tmp_path):
    target = tmp_path / "target"
    (target / "día 1").mkdir(parents=True)
    image_names = ["A.JPG", "día 1/é.png", "猫.webp", "=x.png"]
    for seed, name in enumerate(image_names):
        make_image(seed).save(target / name)
    for name in (".DS_Store", "._A.JPG", "Thumbs.db", "empty.png"):
        (target / name).touch()
    (target / "cut.jpg").write_bytes((target / "A.JPG").read_bytes()[:700])
    (target / "link.png").symlink_to(digits[1] / "0000.png")
    (target / "broken-link.png").symlink_to("nowhere")
    os.mkfifo(target / "pipe.png")

    output = cli("init", "project", "--source", digits[0], "--target", target, "--backbone", BACKBONE, "--size", SIZE)
    assert "broken-link.png" in output
    project = Project.open("project")
    assert {row.id for row in project.predict()} == {*image_names, "link.png"}
    reasons = {entry["id"]: entry["reason"] for entry in project.status().unreadable}
    assert reasons.keys() == {"empty.png", "cut.jpg", "broken-link.png"}
    assert "truncated" in reasons["cut.jpg"]  # Pillow's own message.
