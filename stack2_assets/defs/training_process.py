"""The far end of Dagster Pipes, on every rank. It imports none of the data dependencies."""

import os
import signal
import sys
import threading
from contextlib import nullcontext
from pathlib import Path

from dagster_pipes import PipesContext, open_dagster_pipes
from pydantic import BaseModel

from stack2_assets.storage.files import publish
from stack2_training.cli import print_step
from stack2_training.config import TrainingConfig, TrainingError, TrainingStopped
from stack2_training.presets import Stage
from stack2_training.runs import StepRecord
from stack2_training.torchrun import is_first_rank

# Any rank may be the first to fail and take the others down, but only rank 0 is on the pipe.
REASON_FILE = "why-it-stopped.txt"
_REPORTS = 10_000  # Dagster keeps every message of a session in memory.


class Request(BaseModel):
    config: TrainingConfig
    stage: Stage
    manifest: Path
    folder: Path
    base_run: Path


def _report(step: StepRecord) -> None:
    if step.validation_loss is not None or step.step % max(1, step.total_steps // _REPORTS) == 0:
        print_step(step)
        PipesContext.get().report_custom_message(step.model_dump())


def _stop_with_launcher() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


def main(request: Request) -> int:
    if request.config.launcher == "local":
        threading.Thread(target=_stop_with_launcher, daemon=True).start()
    with open_dagster_pipes() if is_first_rank() else nullcontext():
        from stack2_training.train import train

        config, folder = request.config, request.folder
        try:
            train(config, request.manifest, folder, _report, request.stage, request.base_run)
        except (TrainingError, TrainingStopped) as error:
            publish(folder / REASON_FILE, str(error).encode())
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(Request.model_validate_json(Path(sys.argv[1]).read_bytes())))
