"""Training in a process on this machine, which starts the ranks itself."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from stack2_assets.defs.launchers.base import LOG_FILE
from stack2_training.config import TrainingConfig


class Local:
    poll_seconds = 0.2

    def __init__(self, config: TrainingConfig, run_folder: Path) -> None:
        self.log = run_folder / LOG_FILE
        self.process: subprocess.Popen[bytes] | None = None

    def start(self, module: Sequence[str], environment: Mapping[str, str]) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", *module],
                env={**os.environ, **environment},
                stdin=subprocess.PIPE,  # It closes however this process ends, and training stops.
                stdout=log,
                stderr=log,
            )

    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def stop(self) -> None:
        if self.process:
            self.process.terminate()
            self.process.communicate()
