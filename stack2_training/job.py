"""Where a run starts from, and every reason to refuse it, settled before any model is built."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stack2_training.checkpoints import (
    BASE_MODEL_FOLDER,
    TOKENIZER_FILE,
    CheckpointInfo,
    DataSpan,
    find_checkpoint,
    list_checkpoints,
)
from stack2_training.config import TrainingConfig, TrainingError
from stack2_training.presets import Stage
from stack2_training.pretrained import (
    LICENSE_FILES,
    TOKEN_SETTINGS_FILES,
    find_pretrained,
    read_tokenizer,
)
from stack2_training.recipe import Recipe, make_recipe
from stack2_training.resuming import with_resumed_defaults
from stack2_training.runs import check_trainable, read_result, run_id
from stack2_training.shards import ShardManifest, digest


@dataclass(frozen=True)
class Job:
    run_folder: Path
    shard_folder: Path
    manifest: ShardManifest
    start: CheckpointInfo  # As of the step that the job begins after.
    files: dict[str, Path]  # Copied into each checkpoint, so that it can be exported alone.
    # The weights come from the first of these that is set, else from the seed.
    resumed: Path | None
    earlier_stage: Path | None
    pretrained: Path | None

    @property
    def config(self) -> TrainingConfig:
        return self.start.config

    @property
    def recipe(self) -> Recipe:
        return self.start.recipe


def prepare_job(
    config: TrainingConfig,
    manifest_path: Path,
    run_folder: Path,
    stage: Stage = "base",
    base_run: Path | None = None,
    *,
    fetch_weights: bool = True,
) -> Job:
    manifest, shard_folder = ShardManifest.read(manifest_path), manifest_path.parent
    sized = with_resumed_defaults(config, run_folder)
    check_trainable(sized, manifest, stage)
    recipe = make_recipe(sized, manifest, stage)
    files = {TOKENIZER_FILE: shard_folder / manifest.tokenizer}
    _check_files(manifest, shard_folder)
    check_tokenizer(config, files[TOKENIZER_FILE])
    pretrained = None
    if config.init_from:
        pretrained = find_pretrained(config.init_from, weights=fetch_weights).folder
        for pattern in ("README.md", *LICENSE_FILES, *TOKEN_SETTINGS_FILES):
            found = (path for path in pretrained.glob(pattern) if path.is_file())
            files |= {f"{BASE_MODEL_FOLDER}/{path.name}": path for path in found}
    span = DataSpan(
        stage=stage, first_step=1, manifest_fingerprint=manifest.fingerprint, manifest=manifest
    )
    start = CheckpointInfo(
        run=run_id(config, manifest, stage),
        config=config,
        recipe=recipe,
        recipe_fingerprint=digest(recipe.model_dump_json()),
        tokenizer_fingerprint=manifest.tokenizer_fingerprint,
        lineage=[span],
    )
    resumed = earlier_stage = None
    if list_checkpoints(run_folder):
        resumed = find_checkpoint(run_folder)
    elif stage == "long_context":
        earlier_stage = _finished_base_stage(base_run)
        start = _after_stage(start, earlier_stage)
    elif config.resume_from:
        resumed = find_checkpoint(Path(config.resume_from).expanduser())
        if CheckpointInfo.read(resumed).step == recipe.schedule.steps:
            raise TrainingError(f"{resumed} ended its run: there is nothing to resume.")
    if resumed:
        start = _resuming(start, resumed)
    return Job(run_folder, shard_folder, manifest, start, files, resumed, earlier_stage, pretrained)


def _check_files(manifest: ShardManifest, folder: Path) -> None:
    names = [f"{s.prefix}.{end}" for s in manifest.shards if s.tokens for end in ("bin", "idx")]
    for name in (manifest.tokenizer, *names):
        if not (folder / name).is_file():
            raise TrainingError(f"The manifest names {folder / name}, which is missing.")


def check_tokenizer(config: TrainingConfig, ours: Path) -> None:
    if not (model := config.init_from):
        return
    theirs = find_pretrained(model).tokenizer
    if _encoding_rules(ours) != _encoding_rules(theirs):
        raise TrainingError(
            f"The shards were not made with the tokenizer of {model}: tokenize with {theirs}."
        )


def _encoding_rules(path: Path) -> list[Any]:
    """What decides the ids. Saving through the library evens out the file's older formats."""
    rules = json.loads(read_tokenizer(path).to_str())
    added = {token["content"]: token["id"] for token in rules["added_tokens"]}
    model = rules["model"]
    return [
        model["vocab"] | added,
        model.get("merges"),
        rules["normalizer"],
        rules["pre_tokenizer"],
    ]


def _finished_base_stage(base_run: Path | None) -> Path:
    result = read_result(base_run) if base_run else None
    if base_run is None or result is None or result.stage != "base":
        raise TrainingError(
            "The long-context stage needs a finished base run with these settings and shards."
        )
    return base_run / result.checkpoint


def _after_stage(start: CheckpointInfo, checkpoint: Path) -> CheckpointInfo:
    earlier = CheckpointInfo.read(checkpoint)
    _check_unchanged(earlier, start, checkpoint, {"architecture"})
    stages = [*earlier.earlier_stages, (earlier.recipe, earlier.steps[-1])]
    return start.model_copy(
        update={"lineage": earlier.lineage + start.lineage, "earlier_stages": stages}
    )


def _resuming(start: CheckpointInfo, checkpoint: Path) -> CheckpointInfo:
    saved = CheckpointInfo.read(checkpoint)
    _check_unchanged(saved, start, checkpoint, set(Recipe.model_fields))
    lineage, span = saved.lineage, start.lineage[-1]
    if span.manifest_fingerprint != lineage[-1].manifest_fingerprint:
        if saved.step == saved.recipe.schedule.steps:
            raise TrainingError(f"{checkpoint} ended a run on other shards: start a new run.")
        if not start.config.allow_changed_data:
            raise TrainingError(
                f"The shards have changed since {checkpoint}: "
                "set training.allow_changed_data to go on with the new ones."
            )
        lineage = [*lineage, span.model_copy(update={"first_step": saved.step + 1})]
    return saved.model_copy(update={"run": start.run, "config": start.config, "lineage": lineage})


def _check_unchanged(
    saved: CheckpointInfo, wanted: CheckpointInfo, checkpoint: Path, parts: set[str]
) -> None:
    before, now = (
        dict(_flatten(info.recipe.model_dump(include=parts)), tokenizer=info.tokenizer_fingerprint)
        for info in (saved, wanted)
    )
    for name in before | now:
        if before.get(name) != now.get(name):
            raise TrainingError(
                f"Cannot go on from {checkpoint}: "
                f"its {name} is {before.get(name)}, and this run's is {now.get(name)}."
            )


def _flatten(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
