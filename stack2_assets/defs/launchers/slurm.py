"""Training as a Slurm batch job: one torchrun on each node."""

import getpass
import shlex
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from stack2_assets.defs.launchers import base
from stack2_assets.errors import UserError
from stack2_training.config import TrainingConfig

_SCRIPT = """\
#!/bin/sh
exec >>{log} 2>&1
export {variables}
export PET_MASTER_ADDR="$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)"
export PET_MASTER_PORT=$((20000 + SLURM_JOB_ID % 10000))
exec srun --export=ALL --kill-on-bad-exit=1 --label \\
    sh -c 'export PET_NODE_RANK="$SLURM_NODEID"; exec "$@"' node {command}
"""


class Slurm:
    poll_seconds = 5.0

    def __init__(self, config: TrainingConfig, run_folder: Path) -> None:
        self.config, self.folder, self.name = config, run_folder, base.job_name(run_folder)
        self.selection = [f"--name={self.name}", f"--user={getpass.getuser()}"]

    def start(self, module: Sequence[str], environment: Mapping[str, str]) -> None:
        variables = {**environment, **base.torchrun_environment(self.config)}
        script = self.folder / "slurm-job.sh"
        text = _SCRIPT.format(
            log=shlex.quote(str(self.folder / base.LOG_FILE)),
            variables=shlex.join(f"{name}={value}" for name, value in variables.items()),
            command=shlex.join(base.torchrun(self.config, sys.executable, module)),
        )
        script.write_text(text, encoding="utf-8")
        base.call(
            "sbatch",
            f"--signal=TERM@{self.config.stop_seconds}",  # A checkpoint before the time limit.
            *self.config.slurm_options,
            f"--job-name={self.name}",
            f"--nodes={self.config.nodes}",
            "--ntasks-per-node=1",
            f"--chdir={self.folder}",
            "--output=/dev/null",  # The script opens the log: Slurm would expand a % in its path.
            str(script),
        )

    def running(self) -> bool:
        try:
            return bool(self._states())
        except UserError:  # Jobs go on while the controller is away.
            return True

    def stop(self) -> None:
        if not (states := self._states()):
            return
        try:
            if "RUNNING" in states:
                # A plain scancel kills after the cluster's KillWait, 30 s as a rule.
                base.call("scancel", "--signal=TERM", "--state=RUNNING", *self.selection)
                self._wait()
        finally:
            base.call("scancel", *self.selection)
        self._wait()

    def _states(self) -> list[str]:
        """Of jobs that are queued, running or completing, in hidden partitions too."""
        return base.call("squeue", "--all", "--noheader", "--format=%T", *self.selection).split()

    def _wait(self) -> None:
        deadline = time.monotonic() + self.config.stop_seconds
        while self.running() and time.monotonic() < deadline:
            time.sleep(self.poll_seconds)
