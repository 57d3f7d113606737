"""Records finished training runs in the workspace, with the shards that they were given."""

from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import polars as pl

from stack2_assets.errors import UserError
from stack2_assets.storage import schemas
from stack2_assets.storage.runtime import Runtime
from stack2_assets.storage.workspace import Entry
from stack2_assets.tokens.shards import TOKEN_SHARDS, require_tokens
from stack2_assets.tokens.tokenizer import TOKENIZER
from stack2_training import runs
from stack2_training.shards import ShardManifest

INSTALL_HINT = "install the training extra with `pip install '.[train]'` in the stack2 checkout"


class PlannedRun(NamedTuple):
    id: str
    manifest: Path
    folder: Path


def can_train() -> bool:
    return all(find_spec(name) for name in ("torch", "megatron"))


def plan(runtime: Runtime) -> PlannedRun:
    shards = TOKEN_SHARDS.current(runtime)
    require_tokens(shards)
    if not can_train():
        raise UserError(f"training needs torch and Megatron-Core; {INSTALL_HINT}")
    path = runtime.workspace.root / shards.files["manifest"][0]
    manifest = ShardManifest.read(path)
    runs.check_trainable(runtime.config.training, manifest)
    run = runs.run_id(runtime.config.training, manifest)
    return PlannedRun(run, path, runtime.workspace.models / run)


def record(runtime: Runtime, run: PlannedRun, result: runs.RunResult) -> Entry:
    shards, training = TOKEN_SHARDS.current(runtime), runtime.config.training
    tokenizer = TOKENIZER.current(runtime).files["tokenizer"]
    identity = {"run": result.run, "stage": result.stage}
    steps = pl.DataFrame(
        [identity | step.model_dump() for step in result.steps], schemas.TRAINING_STEPS
    )
    checkpoint = str((run.folder / result.checkpoint).relative_to(runtime.workspace.root))
    trained_on = runtime.read(shards, "token_shards").filter(split="train")["prefix"].to_list()
    row = {"checkpoint": checkpoint, "parameters": result.parameters, "tokens": result.tokens}
    checkpoints = pl.DataFrame([identity | row | {"shards": trained_on}], schemas.CHECKPOINTS)
    files = runtime.store(training_steps=steps, checkpoints=checkpoints)
    # These outlive the shards, so that a file can still be traced to this model.
    files |= {
        "trained_ranges": shards.files["token_ranges"],
        "lineage": [*shards.files["manifest"], *tokenizer],
    }
    validation = steps["validation_loss"].drop_nulls()
    losses = validation if len(validation) else steps["loss"]
    summary = row | {
        "tokenizer": tokenizer[0],
        "tiny": training.preset == "tiny" and not training.init_from,
        "steps": result.steps[-1].step,
        "loss_kind": "validation" if len(validation) else "training",
        "first_loss": losses[0],
        "last_loss": losses[-1],
    }
    entry = Entry(files=files, summary=summary, inputs=run.id)
    runtime.workspace.commit({f"model/{run.id}": entry})
    return entry
