"""A run as seen from outside: its id, its steps and its result. Needs no torch."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict

from stack2_training.config import TrainingConfig, TrainingError
from stack2_training.layout import check_layout
from stack2_training.presets import Stage
from stack2_training.recipe import check_corpus_size, make_recipe
from stack2_training.shards import ShardManifest, digest

RESULT_FILE = "result.json"
_LATEST_FILE = "latest"


class StepRecord(BaseModel):
    """`loss` is of the step's batch before its update, `validation_loss` after it.

    Step 0 is the model before any update. There is a validation loss at step 0, at the last step
    and at intervals, and never if the manifest has no validation shard.
    """

    model_config = ConfigDict(frozen=True)

    step: int
    loss: float
    validation_loss: float | None = None
    learning_rate: float
    tokens_per_second: float
    world_size: int
    total_steps: int = 0
    grad_norm: float | None = None
    mfu: float | None = None  # Only on a GPU whose peak is known.
    gpu_hours: float = 0.0  # Since step 0, across restarts.
    kg_co2: float | None = None  # Likewise; only on a GPU whose power is known.


class RunResult(BaseModel):
    model_config = ConfigDict(frozen=True)

    run: str
    stage: Stage
    checkpoint: str  # Relative to the run folder.
    parameters: int
    tokens: int
    steps: list[StepRecord]


def run_id(config: TrainingConfig, manifest: ShardManifest, stage: Stage = "base") -> str:
    """Changes with the recipe and the data. Not with the layout, so another layout resumes."""
    parent = config.resume_from if stage == "base" else run_id(config, manifest)
    recipe = make_recipe(config, manifest, stage).model_dump_json()
    return digest(f"{recipe} {manifest.fingerprint} {parent}")


def check_trainable(config: TrainingConfig, manifest: ShardManifest, stage: Stage = "base") -> None:
    """Raise `TrainingError` for what can be known to fail before any process starts."""
    recipe = make_recipe(config, manifest, stage)
    check_layout(config, recipe)
    check_corpus_size(config, recipe, manifest)
    if stage == "base" and config.last_stage == "long_context":
        try:
            check_trainable(config, manifest, "long_context")
        except TrainingError as error:
            raise TrainingError(
                "The long-context stage would be refused (training.long_context=false leaves it "
                f"out). {error}"
            ) from error


def read_result(run_folder: Path) -> RunResult | None:
    """None unless the run has finished, and has not fallen back on an earlier checkpoint since."""
    if not (path := run_folder / RESULT_FILE).exists():
        return None
    result = RunResult.model_validate_json(path.read_bytes())
    last = run_folder / result.checkpoint
    return result if last.exists() or not any(last.parent.glob("step-*")) else None


def mark_latest(run_folder: Path) -> None:
    """Among the runs in one folder, this is the one that commands take unless told otherwise."""
    partial = run_folder / f"{_LATEST_FILE}.partial"
    partial.write_text(run_folder.name, encoding="utf-8")
    partial.replace(run_folder.parent / _LATEST_FILE)


def latest_run(runs_folder: Path) -> Path | None:
    path = runs_folder / _LATEST_FILE
    return runs_folder / path.read_text(encoding="utf-8").strip() if path.exists() else None
