"""The entry to training."""

import contextlib
import functools
import shutil
from collections.abc import Iterator
from pathlib import Path

import psutil
import torch
from filelock import FileLock, Timeout

from stack2_training.checkpoint_io import check_whole, writing
from stack2_training.checkpoints import CheckpointInfo, find_checkpoint, staging_folder
from stack2_training.config import TrainingConfig, TrainingError
from stack2_training.job import Job, prepare_job
from stack2_training.metrics import OnStep
from stack2_training.plan import gib_per_gpu
from stack2_training.presets import Stage
from stack2_training.processes import run_ranks
from stack2_training.runs import RESULT_FILE, RunResult
from stack2_training.torchrun import fit_to_torchrun, is_first_rank


def train(
    config: TrainingConfig,
    manifest_path: Path,
    run_folder: Path,
    on_step: OnStep = lambda record: None,
    stage: Stage = "base",
    base_run: Path | None = None,
) -> RunResult | None:
    """Train in `run_folder` to the last step, resuming from its latest checkpoint if it has one.

    Under torchrun this process is one rank; only rank 0 calls `on_step` and gets the result.
    Otherwise this process calls `on_step`, and starts the ranks if the layout has several (a
    script then needs the usual `if __name__ == "__main__"` guard).
    The long-context stage starts from `base_run`, the folder of the finished base stage.
    SIGTERM or SIGINT writes a checkpoint after the current step, then raises `TrainingStopped`.
    """
    config = fit_to_torchrun(config)
    if config.nodes > 1:
        raise TrainingError(
            "With training.nodes above 1, start each machine with torchrun, "
            "or set training.launcher and use `stack2 run`."
        )
    with _claim(run_folder) if is_first_rank() else contextlib.nullcontext():
        job = prepare_job(config, manifest_path, run_folder, stage, base_run)
        if checkpoint := job.resumed or job.earlier_stage:
            check_whole(checkpoint)
        if job.start.step < job.recipe.schedule.steps:
            _check_memory(job)
            run_ranks(functools.partial(_run_rank, job), config.world_size, on_step)
        with writing(run_folder):
            return _finish(job) if is_first_rank() else None


def _run_rank(job: Job, device: torch.device, on_step: OnStep) -> None:
    from stack2_training.loop import run_rank  # Seconds of imports that only a rank needs.

    try:
        with writing(job.run_folder):
            run_rank(job, device, on_step)
    except torch.OutOfMemoryError as error:
        raise TrainingError(
            "A GPU ran out of memory: set training.recompute, or split the model over more GPUs."
        ) from error


def _check_memory(job: Job) -> None:
    """Without a GPU there is no error to catch: the kernel would kill some process or other."""
    if torch.cuda.is_available():
        return
    needed = gib_per_gpu(job.config, job.recipe)
    if needed > (present := psutil.virtual_memory().total / 2**30):
        raise TrainingError(
            f"There is no GPU, and this model needs over {needed:,.0f} GiB a process "
            f"where the machine has {present:,.0f}."
        )


@contextlib.contextmanager
def _claim(run_folder: Path) -> Iterator[None]:
    try:
        run_folder.mkdir(parents=True, exist_ok=True)
        held = FileLock(run_folder / ".lock").acquire(timeout=0)
    except Timeout as error:
        raise TrainingError(f"Another process is training in {run_folder}.") from error
    except OSError as error:
        raise TrainingError(f"Cannot write to {run_folder}: {error.strerror}.") from error
    with held:
        try:
            yield
        finally:  # After a failed save, this gives a full disk some room back.
            shutil.rmtree(staging_folder(run_folder), ignore_errors=True)


def _finish(job: Job) -> RunResult:
    checkpoint = find_checkpoint(job.run_folder)
    info = CheckpointInfo.read(checkpoint)
    result = RunResult(
        run=info.run,
        stage=info.recipe.stage,
        checkpoint=checkpoint.relative_to(job.run_folder).as_posix(),
        parameters=info.recipe.architecture.parameters,
        tokens=info.recipe.tokens,
        steps=info.steps,
    )
    partial = job.run_folder / f"{RESULT_FILE}.partial"
    partial.write_text(result.model_dump_json(), encoding="utf-8")
    partial.replace(job.run_folder / RESULT_FILE)
    return result
