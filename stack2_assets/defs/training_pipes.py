"""The near end of Dagster Pipes: launches a training run, and follows it to its end."""

import sys
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import dagster as dg

from stack2_assets.defs import training_process
from stack2_assets.defs.launchers.base import LOG_FILE, Launcher
from stack2_assets.defs.launchers.kubernetes import Kubernetes
from stack2_assets.defs.launchers.local import Local
from stack2_assets.defs.launchers.slurm import Slurm
from stack2_assets.errors import UserError
from stack2_assets.storage.files import publish
from stack2_assets.storage.runtime import Runtime
from stack2_assets.tokens import models, provenance
from stack2_training.checkpoints import list_checkpoints
from stack2_training.config import TrainingConfig, TrainingError
from stack2_training.job import prepare_job
from stack2_training.resuming import left_behind
from stack2_training.runs import StepRecord, read_result

warnings.filterwarnings("ignore", "Function `PipesMessageReader", dg.PreviewWarning)

_LAUNCHERS: dict[str, Callable[[TrainingConfig, Path], Launcher]] = {
    "local": Local,
    "slurm": Slurm,
    "kubernetes": Kubernetes,
}
_OBSERVATIONS = 50


class _Follower:
    """Passes steps on to the terminal and the UI, and new checkpoints to the catalog."""

    def __init__(
        self, context: dg.AssetExecutionContext, runtime: Runtime, run: models.PlannedRun
    ) -> None:
        self.context, self.runtime, self.run = context, runtime, run
        self.task = runtime.progress.add_task("Training", total=None)
        self.seen = 0
        self.recorded: list[Path] = []

    def catch_up(self, session: dg.PipesSession) -> None:
        for message in session.get_custom_messages()[self.seen :]:
            self.seen += 1
            self._show(StepRecord.model_validate(message))
        if (latest := list_checkpoints(self.run.folder)[-1:]) != self.recorded:
            # Training goes on meanwhile, and may prune a checkpoint while it is being read.
            with suppress(TrainingError):
                models.record(self.runtime, self.run)
                self.recorded = latest

    def _show(self, step: StepRecord) -> None:
        text = f"Training, loss {step.loss:.2f}"
        self.runtime.progress.update(
            self.task, completed=step.step, total=step.total_steps, description=text
        )
        every = -(-step.total_steps // _OBSERVATIONS)
        if step.validation_loss is not None or step.step % every == 0:
            shown = step.model_dump(exclude={"total_steps"}, exclude_none=True)
            self.context.log_event(dg.AssetObservation(self.context.asset_key, metadata=shown))


def train(context: dg.AssetExecutionContext, runtime: Runtime, run: models.PlannedRun) -> None:
    """Every file is in the run's folder, which a cluster's nodes share for the checkpoints."""
    config, folder = runtime.config.training, run.folder
    # What a rank would refuse is refused here, not after hours in a queue.
    job = prepare_job(config, run.manifest, folder, run.stage, run.base_run)
    provenance.keep_ranges(runtime.workspace, job.manifest.training_prefixes)
    if run.stage == "base" and (note := left_behind(config, job.manifest, folder)):
        context.log.warning(note)
        print(note, file=sys.stderr)
    launcher = _LAUNCHERS[config.launcher](config, folder)
    request_file = folder / "request.json"
    request = training_process.Request(
        config=config, stage=run.stage, manifest=run.manifest, folder=folder, base_run=run.base_run
    )
    publish(request_file, request.model_dump_json().encode())
    launcher.stop()  # A job outlives a Dagster run that was killed.
    (folder / training_process.REASON_FILE).unlink(missing_ok=True)
    follower = _Follower(context, runtime, run)
    channels = dg.PipesEnvContextInjector(), dg.PipesFileMessageReader(str(folder / "pipes.jsonl"))
    with dg.open_pipes_session(context, *channels) as session:
        try:
            module = [training_process.__name__, str(request_file)]
            launcher.start(module, session.get_bootstrap_env_vars())
            while launcher.running():
                follower.catch_up(session)
                time.sleep(launcher.poll_seconds)
        finally:  # A cancel in the UI arrives here, as an exception.
            launcher.stop()
            with suppress(OSError):  # On a full disk, a later command does it.
                models.record(runtime, run)
    follower.catch_up(session)
    if read_result(folder) is None:
        raise UserError(_why_unfinished(folder))


def _why_unfinished(folder: Path) -> str:
    reason, log = folder / training_process.REASON_FILE, folder / LOG_FILE
    if reason.exists():
        return reason.read_text(encoding="utf-8")
    if log.exists() and log.stat().st_size:
        return f"training ended early; {log} says why, and a new launch resumes it"
    return f"the training job ended without a word: it was cancelled, or cannot reach {folder}"
