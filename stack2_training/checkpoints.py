"""Checkpoint folders and their lineage. The tensors inside are Megatron's; this needs no torch."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from stack2_training.config import TrainingConfig, TrainingError
from stack2_training.presets import Stage
from stack2_training.recipe import Recipe
from stack2_training.runs import StepRecord
from stack2_training.shards import ShardManifest

INFO_FILE = "checkpoint.json"
TOKENIZER_FILE = "tokenizer.json"
BASE_MODEL_FOLDER = "base-model"  # The card, licence and token settings of a continued model.


class DataSpan(BaseModel):
    """The shards that a stage drew from, from `first_step` until the next span."""

    model_config = ConfigDict(frozen=True)

    stage: Stage
    first_step: int
    manifest_fingerprint: str
    manifest: ShardManifest


class CheckpointInfo(BaseModel):
    model_config = ConfigDict(frozen=True)

    run: str
    config: TrainingConfig
    recipe: Recipe
    recipe_fingerprint: str
    tokenizer_fingerprint: str
    lineage: list[DataSpan]  # Earlier stages included.
    steps: list[StepRecord] = []
    earlier_stages: list[tuple[Recipe, StepRecord]] = []  # Each with its last step.

    @property
    def step(self) -> int:
        return self.steps[-1].step if self.steps else 0

    @property
    def training_prefixes(self) -> set[str]:
        """Every shard that the weights were given, in this run or in one that it follows."""
        return {prefix for span in self.lineage for prefix in span.manifest.training_prefixes}

    @classmethod
    def read(cls, checkpoint: Path) -> Self:
        try:
            return cls.model_validate_json((checkpoint / INFO_FILE).read_bytes())
        except (OSError, ValidationError) as error:
            raise damaged(checkpoint, f"its {INFO_FILE} is missing or damaged") from error


def list_checkpoints(run_folder: Path) -> list[Path]:
    """Complete checkpoints, oldest first: a folder gets its name only once it is whole."""
    return sorted((run_folder / "checkpoints").glob("step-*"))


def find_checkpoint(folder: Path) -> Path:
    """The folder itself if it is a checkpoint, else the latest one of that run."""
    if (folder / INFO_FILE).exists():
        return folder
    if not (checkpoints := list_checkpoints(folder)):
        raise TrainingError(f"{folder} holds no checkpoint.")
    return checkpoints[-1]


def latest_checkpoints(runs_folder: Path) -> Iterator[tuple[Path, CheckpointInfo]]:
    """Of each run, finished or not, the latest that can be read."""
    for run_folder in sorted(runs_folder.glob("*")):
        for checkpoint in reversed(list_checkpoints(run_folder)):
            with contextlib.suppress(TrainingError):
                yield checkpoint, CheckpointInfo.read(checkpoint)
                break


def last_good(run_folder: Path) -> str:
    saved = list_checkpoints(run_folder)
    return f"The last good checkpoint is {saved[-1]}" if saved else "Nothing was saved"


def damaged(checkpoint: Path, reason: str) -> TrainingError:
    earlier = sorted(path for path in checkpoint.parent.glob("step-*") if path < checkpoint)
    then = f"to fall back on {earlier[-1].name}" if earlier else "and train again"
    return TrainingError(
        f"Cannot read the checkpoint {checkpoint} ({reason}): restore it, or move it away {then}."
    )


def staging_folder(run_folder: Path) -> Path:
    return run_folder / "checkpoints" / "incomplete"


def clear_staging(run_folder: Path) -> None:
    staging = staging_folder(run_folder)
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)


def commit_checkpoint(run_folder: Path, info: CheckpointInfo, files: dict[str, Path]) -> None:
    """Complete the staged tensors with `info` and `files`, publish them, then prune."""
    staging = staging_folder(run_folder)
    for name, source in files.items():
        (staging / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(source, staging / name)
    (staging / INFO_FILE).write_text(info.model_dump_json(), encoding="utf-8")
    for path in (*staging.rglob("*"), staging):
        _flush(path)
    staging.rename(staging.with_name(f"step-{info.step:09d}"))
    _flush(staging.parent)  # Or a power cut could keep the removals below and lose the rename.
    for old in list_checkpoints(run_folder)[: -info.config.keep_checkpoints]:
        shutil.rmtree(old.rename(staging))


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
