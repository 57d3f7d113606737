"""What a run takes from the one that it resumes, and which run it could resume."""

from pathlib import Path

from stack2_training.checkpoints import (
    CheckpointInfo,
    find_checkpoint,
    latest_checkpoints,
    list_checkpoints,
)
from stack2_training.config import TrainingConfig
from stack2_training.recipe import Recipe, make_recipe
from stack2_training.shards import ShardManifest


def with_resumed_defaults(config: TrainingConfig, run_folder: Path | None) -> TrainingConfig:
    """A continued model's schedule is sized to the corpus at its first step, and then stays.

    A run's id comes from the settings as given, so it does not depend on another run's files.
    """
    if not config.init_from:
        return config
    if run_folder and list_checkpoints(run_folder):
        return _sized_as(config, CheckpointInfo.read(find_checkpoint(run_folder)).recipe)
    if config.resume_from:
        checkpoint = find_checkpoint(Path(config.resume_from).expanduser())
        return _sized_as(config, CheckpointInfo.read(checkpoint).recipe)
    return config


def _sized_as(config: TrainingConfig, recipe: Recipe) -> TrainingConfig:
    sizes = {
        "steps": config.steps or recipe.schedule.steps,
        "batch_size": config.batch_size or recipe.schedule.batch_size,
    }
    return config.model_copy(update=sizes) if config.init_from else config


def left_behind(config: TrainingConfig, manifest: ShardManifest, run_folder: Path) -> str | None:
    """A line for the user, if this base run starts beside an unfinished one of the same recipe."""
    if list_checkpoints(run_folder):
        return None
    runs = dict(latest_checkpoints(run_folder.parent))
    sources = (c.resume_from for c in (config, *(info.config for info in runs.values())))
    taken_on = [Path(source).expanduser().resolve() for source in sources if source]
    for checkpoint, info in sorted(runs.items(), key=lambda run: -run[1].step):
        folder, steps = checkpoint.parents[1], info.recipe.schedule.steps
        if (
            info.step < steps
            and not any(source.is_relative_to(folder.resolve()) for source in taken_on)
            and info.tokenizer_fingerprint == manifest.tokenizer_fingerprint
            and info.lineage[-1].manifest_fingerprint != manifest.fingerprint
            and info.recipe == make_recipe(_sized_as(config, info.recipe), manifest)
        ):
            return (
                f"The shards have changed, so this is a new run. To go on from step {info.step:,} "
                f"of {steps:,} instead, set training.resume_from={folder} "
                "and training.allow_changed_data=true."
            )
    return None
