"""What every launcher does, and the parts that the two cluster launchers share."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from shutil import which
from typing import Protocol

from stack2_assets.errors import UserError
from stack2_assets.hashing import fingerprint
from stack2_training.config import TrainingConfig

LOG_FILE = "training.log"


class Launcher(Protocol):
    poll_seconds: float

    def start(self, module: Sequence[str], environment: Mapping[str, str]) -> None:
        """Run a module with its arguments on every rank. Their output goes to the log file."""

    def running(self) -> bool:
        """Waiting in a queue counts."""

    def stop(self) -> None:
        """End any rank that is left, giving it time for a checkpoint."""


def job_name(run_folder: Path) -> str:
    """The same at every launch, so that one can find a job whose watcher has died."""
    return f"stack2-{run_folder.name}-{fingerprint(run_folder)[:6]}"


def torchrun(config: TrainingConfig, python: str, module: Sequence[str]) -> list[str]:
    """One node's command. Its rank and the first node's address come in `PET_` variables."""
    layout = [f"--nnodes={config.nodes}", f"--nproc-per-node={config.processes}"]
    return [config.node_python or python, "-m", "torch.distributed.run", *layout, "-m", *module]


def torchrun_environment(config: TrainingConfig) -> dict[str, str]:
    """A variable and not an option, which an older torchrun would refuse."""
    return {"TORCH_ELASTIC_SHUTDOWN_TIMEOUT": str(config.stop_seconds)}


def call(*command: str, stdin: str = "") -> str:
    """The output of a scheduler's own client."""
    if not which(command[0]):
        raise UserError(f"training.launcher needs {command[0]}, which is not on PATH")
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise UserError(f"{command[0]} failed: {' '.join(done.stderr.split())}")
    return done.stdout
