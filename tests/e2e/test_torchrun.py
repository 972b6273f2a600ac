"""Simulations and the `train` command in two processes under torchrun. One launch runs them all."""

import socket
import subprocess
import sys

from support.encoders import assert_same_directions, copy_images
from support.helpers import BACKBONE, SIZE, read_rows

from acclimate import Project

SCRIPT = """
import atexit, os, pathlib, sys, torch, acclimate
from acclimate.cli import main
from acclimate.finetune import tune
from acclimate.finetune.budget import StepBudget
from acclimate.finetune.trainer import Trainer

# The command discards the standard output of every process except the main one.
report = os.fdopen(os.dup(1), "w", buffering=1)

def reject_writes(event, arguments):
    if event in ("os.rename", "os.remove", "os.mkdir") and str(arguments[0]).startswith(output_directory):
        raise AssertionError(f"Only the main process may write: {event} {arguments}")

def save_and_compare_weights(trainer, save=Trainer.save):
    save(trainer)
    sums = [tensor.double().sum().item() for tensor in trainer.network.state_dict().values()]
    sums_by_rank = [None, None]
    torch.distributed.all_gather_object(sums_by_rank, sums)
    assert sums_by_rank[0] == sums_by_rank[1]
    print("weights compared", file=report)

@atexit.register
def count_gloo_threads():
    names = [file.read_text() for file in pathlib.Path("/proc/self/task").glob("*/comm")]
    print(f"gloo threads: {sum('gloo' in name for name in names)}.", file=report)

source, output_directory, backbone, project = sys.argv[1:]
Trainer.save = save_and_compare_weights
if os.environ["RANK"] != "0":
    sys.addaudithook(reject_writes)
options = dict(out=output_directory, backbone=backbone, size=32, seeds=1, rounds=1, tsne="none")
acclimate.simulate(source, source, strategies=["aada"], end_to_end=True, epochs=2, **options)
tuning = acclimate.TuningSettings(steps=2, always_accept=True)
acclimate.simulate(source, source, strategies=["default+finetune"], minutes=1, tuning=tuning, **options)

tune.create_budget = lambda seconds, settings: StepBudget(2)
sys.argv = ["acclimate", "train", project, "--learner", "finetune"]
main()
"""


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def run_torchrun(*arguments):
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2]
    command += ["--master-addr", "127.0.0.1", "--master-port", find_free_port(), *arguments]
    return subprocess.run(list(map(str, command)), check=True, text=True, stdout=subprocess.PIPE, timeout=600).stdout


def test_torchrun_keeps_weights_equal_and_writes_from_one_process(digits, tmp_path):
    source, target, _ = digits
    # With no labels and so small a source, there is no validation set that could reject the tuning.
    rows = [f"{path},{path.parent.name}\n" for path in sorted(source.glob("*/*"))[::3]]
    (tmp_path / "source.csv").write_text("path,label\n" + "".join(rows))
    project = Project.create(tmp_path / "project", tmp_path / "source.csv", target, BACKBONE, size=SIZE)
    (tmp_path / "script.py").write_text(SCRIPT)
    output = run_torchrun(tmp_path / "script.py", tmp_path / "source.csv", tmp_path / "out", BACKBONE, project.folder)

    # Each process saves after two epochs, after two tunings in the simulation, and after one in the project.
    assert output.count("weights compared") >= 2 * (2 + 2 + 1)
    assert output.count("gloo threads: 0.") == 2  # A thread that outlives the interpreter aborts some runs.
    assert len(read_rows(tmp_path / "out/results.csv")) == 2
    assert [file.suffix for file in tmp_path.glob("out/runs/*")] == [".json", ".json"]

    # Each process embedded half of the pool. The one stored encoder must reproduce both halves.
    assert len(list(project.folder.glob("tuned-*"))) == 1
    project.add(copy_images(target, tmp_path / "copies"))
    pool = project.snapshot().task.pool
    assert_same_directions(pool[60:], pool[:60])
