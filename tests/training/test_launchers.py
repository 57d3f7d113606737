"""Training from Dagster: here, and on stand-ins for Slurm and Kubernetes."""

import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

from stack2_training.checkpoints import list_checkpoints
from tests.training import schedulers
from tests.training.helpers import assert_all_end, assignments

TWO_NODES = {"nodes": 2, "data_parallel": 2}
POD = {"containers": [{"image": "trainer", "env": [{"name": "MINE", "value": "1"}]}]}
LAUNCHERS = {
    "local": {"tensor_parallel": 2},
    "slurm": {"launcher": "slurm", "slurm_options": ["--partition=a b"], **TWO_NODES},
    "kubernetes": {
        "launcher": "kubernetes",
        "kubernetes_pod": POD,
        "kubernetes_namespace": "research",
        "node_python": sys.executable,
        **TWO_NODES,
    },
}


def processes_of(stack):
    """Those that were started for a run in this workspace, and their children."""
    found = set()
    for process in psutil.process_iter(["cmdline"]):
        if any(
            word.startswith(str(stack.root / "models")) for word in process.info["cmdline"] or []
        ):
            with suppress(psutil.NoSuchProcess):
                found |= {process, *process.children(recursive=True)}
    return list(found)


@pytest.fixture(autouse=True)
def cluster(tokenized, tmp_path, monkeypatch):
    folder = tmp_path / "cluster"
    folder.mkdir()
    for client in schedulers.CLIENTS:
        command = shlex.join([sys.executable, schedulers.__file__, str(folder), client])
        (folder / client).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (folder / client).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    yield folder
    for process in processes_of(tokenized):
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def endless_run(stack, launcher):
    """Yields `stack2 run` and its run's folder, once Pipes has carried a step."""
    command = [sys.executable, "-m", "stack2_assets.cli", "run", "--out", stack.root]
    options = assignments(steps=9000, checkpoint_every=9000, **LAUNCHERS[launcher])
    with subprocess.Popen([*command, *options], stderr=subprocess.PIPE, text=True) as process:
        try:
            pipes = "models/*/pipes.jsonl"
            while not any('"step": 1,' in path.read_text() for path in stack.root.glob(pipes)):
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.1)
            yield process, next(stack.root.glob(pipes)).parent
        finally:
            process.kill()


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_cancel_stops_every_rank_after_a_checkpoint(launcher, tokenized):
    with endless_run(tokenized, launcher) as (process, folder):
        ranks = processes_of(tokenized)
        process.send_signal(signal.SIGINT)  # To this process alone, as the UI does it.
        assert process.wait() == 130, process.stderr.read()
    assert_all_end(ranks)
    [saved] = tokenized.sql("from checkpoints")
    assert [saved["checkpoint"]] == [str(path) for path in list_checkpoints(folder)]
    assert not saved["finished"]
    query = "select max(step) as step, min(world_size) as ranks from training_steps"
    assert tokenized.sql(query) == [{"step": saved["step"], "ranks": 2}]
    assert "step 1/9000" in (folder / "training.log").read_text()


def test_local_ranks_do_not_outlive_a_killed_run(tokenized):
    with endless_run(tokenized, "local") as (process, folder):
        ranks = processes_of(tokenized)
        process.kill()
    assert_all_end(ranks)
    assert len(list_checkpoints(folder)) == 1


def test_two_slurm_nodes_finish_with_the_losses_of_one_rank(tokenized, trained):
    outcome = tokenized.json("run", *assignments(**LAUNCHERS["slurm"]))
    assert outcome["model"]["finished"]
    ours, single = (s.sql("from training_steps order by step") for s in (tokenized, trained))
    assert {row["world_size"] for row in ours} == {2}
    assert [r["loss"] for r in ours] == pytest.approx([r["loss"] for r in single], abs=1e-4)


def test_a_job_that_dies_is_reported_with_its_log(tokenized, cluster):
    settings = LAUNCHERS["kubernetes"] | {"node_python": "ls"}
    assert "training.log says why" in tokenized.refusal("run", *assignments(**settings))
    [log] = tokenized.root.glob("models/*/training.log")
    assert "--nnodes=2" in log.read_text()
    assert list(cluster.glob("stack2-*")) == [], "the Job was left behind"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"launcher": "slurm"}, "sbatch failed: sbatch: error: invalid partition"),
        ({"launcher": "kubernetes"}, "needs one container with an image"),
        (
            LAUNCHERS["kubernetes"] | {"kubernetes_pod": {"containers": [{"image": "other"}]}},
            "the image is not allowed",
        ),
        (TWO_NODES, "set training.launcher"),
        ({"learning_rate": 1e30}, "not finite at step"),
    ],
)
def test_a_refusal_is_one_line(settings, message, tokenized):
    assert message in tokenized.refusal("run", *assignments(**settings))


def test_a_missing_client_is_named(tokenized, monkeypatch):
    monkeypatch.setattr("stack2_assets.defs.launchers.base.which", lambda name: None)
    assert "needs squeue" in tokenized.refusal("run", *assignments(launcher="slurm"))
