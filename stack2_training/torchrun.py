"""What torchrun has told this process, if it started it. Needs no torch."""

import os

from stack2_training.config import TrainingConfig, TrainingError


def torchrun_world_size() -> int | None:
    return int(os.environ["WORLD_SIZE"]) if {"RANK", "WORLD_SIZE"} <= os.environ.keys() else None


def is_first_rank() -> bool:
    """True in a process that torchrun did not start, too."""
    return torchrun_world_size() is None or os.environ["RANK"] == "0"


def fit_to_torchrun(config: TrainingConfig) -> TrainingConfig:
    """The processes that were really started decide how many copies of the model there are."""
    world_size = torchrun_world_size()
    if world_size is None:
        return config
    per_copy = config.tensor_parallel * config.pipeline_parallel
    if world_size % per_copy:
        raise TrainingError(
            f"torchrun started {world_size} processes, but a copy of the model takes {per_copy}."
        )
    return config.model_copy(update={"data_parallel": world_size // per_copy, "nodes": 1})
