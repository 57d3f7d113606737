"""The model: `stack2_training` in a process of its own, launched through Dagster Pipes."""

import os
import subprocess
import sys
import warnings
from collections.abc import Generator
from contextlib import closing, suppress
from typing import Any

import dagster as dg

from stack2_assets.defs import metadata, training_process
from stack2_assets.defs.resources import RuntimeResource
from stack2_assets.defs.tokens import token_shards
from stack2_assets.errors import UserError
from stack2_assets.storage.runtime import Runtime
from stack2_assets.tokens import models
from stack2_training.runs import StepRecord, read_result

warnings.filterwarnings("ignore", "Function `PipesMessageReader", dg.PreviewWarning)

_POLL_SECONDS = 0.5
_OBSERVATIONS = 50


def _messages(
    context: dg.AssetExecutionContext, runtime: Runtime, run: models.PlannedRun
) -> Generator[dict[str, Any], None, None]:
    """Start training, and pass on what it reports while it runs."""
    config = runtime.config.training.model_dump()
    extras = {"config": config, "manifest": str(run.manifest), "folder": str(run.folder)}
    run.folder.mkdir(parents=True, exist_ok=True)
    log_path, seen = run.folder / "training.log", 0
    channels = dg.PipesTempFileContextInjector(), dg.PipesTempFileMessageReader()
    with log_path.open("ab") as log, dg.open_pipes_session(context, *channels, extras) as session:
        process = subprocess.Popen(
            [sys.executable, "-m", training_process.__name__],
            env={**os.environ, **session.get_bootstrap_env_vars()},
            stdout=log,
            stderr=log,
        )
        try:
            while process.poll() is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS)
                fresh = session.get_custom_messages()[seen:]
                seen += len(fresh)
                yield from fresh
        finally:
            process.terminate()  # on a cancel it writes a checkpoint first
            process.wait()
    yield from session.get_custom_messages()[seen:]
    if process.returncode:
        raise RuntimeError(f"training exited with code {process.returncode}; see {log_path}")


def _train(context: dg.AssetExecutionContext, runtime: Runtime, run: models.PlannedRun) -> None:
    task = runtime.progress.add_task("Training", total=None)
    with closing(_messages(context, runtime, run)) as messages:
        for message in messages:
            if "error" in message:
                raise UserError(message["error"])
            step = StepRecord.model_validate(message["step"])
            text = f"Training, loss {step.loss:.2f}"
            runtime.progress.update(
                task, completed=step.step, total=step.total_steps, description=text
            )
            if (
                step.validation_loss is not None
                or step.step % -(-step.total_steps // _OBSERVATIONS) == 0
            ):
                shown = step.model_dump(
                    include={"step", "loss", "validation_loss"}, exclude_none=True
                )
                context.log_event(dg.AssetObservation(context.asset_key, metadata=shown))


@dg.asset(group_name="training", deps=[token_shards], kinds={"pytorch"})
def base_model(
    context: dg.AssetExecutionContext, runtime: RuntimeResource
) -> dg.MaterializeResult[None]:
    """StarCoder2's architecture on Megatron-Core. New data or settings start a new run."""
    run = models.plan(runtime)
    name = f"model/{run.id}"
    if read_result(run.folder) is None:
        _train(context, runtime, run)
        runtime.built.append(name)
    result = read_result(run.folder)
    assert result is not None
    entry = models.record(runtime, run, result)
    checkpoint = dg.MetadataValue.path(run.folder / result.checkpoint)
    curve = metadata.loss_curve(result.steps)
    return metadata.result(runtime, name, entry, checkpoint=checkpoint, loss_curve=curve)
