"""Whether a parallel layout divides a recipe, and into which micro-batches."""

from stack2_training.config import TrainingConfig, TrainingError
from stack2_training.recipe import Recipe

_MICRO_BATCH_TOKENS = 4096


def check_layout(config: TrainingConfig, recipe: Recipe) -> None:
    model, schedule = recipe.architecture, recipe.schedule
    tensor, pipeline = config.tensor_parallel, config.pipeline_parallel
    if config.pipeline_chunks > 1 and pipeline == 1:
        raise TrainingError("training.pipeline_chunks needs a pipeline_parallel above 1.")
    stages = "pipeline_parallel" + (" x pipeline_chunks" if config.pipeline_chunks > 1 else "")
    rules = [
        ("nodes", config.nodes, config.world_size, "processes"),
        ("tensor_parallel", tensor, model.kv_heads, "key-value heads"),
        ("tensor_parallel", tensor, model.ffn_size, "MLP units"),
        ("tensor_parallel", tensor, model.padded_vocab_size, "embedding rows"),
        (stages, pipeline * config.pipeline_chunks, model.layers, "layers"),
        ("data_parallel", config.data_parallel, schedule.batch_size, "sequences of a batch"),
        (
            "micro_batch_size" + (" x pipeline_parallel" if config.pipeline_chunks > 1 else ""),
            (config.micro_batch_size or 1) * _micro_batch_group(config),
            schedule.batch_size // config.data_parallel,
            "sequences of each copy's batch",
        ),
    ]
    if config.sequence_parallel:
        rules.append(("tensor_parallel", tensor, schedule.sequence_length, "tokens of a sequence"))
    for setting, parts, whole, unit in rules:
        if whole % parts:
            raise TrainingError(
                f"training.{setting} is {parts}: it must divide the {whole} {unit}."
            )


def micro_batch_size(config: TrainingConfig, recipe: Recipe) -> int:
    """The user's, else the largest that is cheap and still gives each pipeline stage work."""
    if config.micro_batch_size:
        return config.micro_batch_size
    sequences = recipe.schedule.batch_size // config.data_parallel
    limit = min(
        _MICRO_BATCH_TOKENS // recipe.schedule.sequence_length,
        sequences // config.pipeline_parallel,
    )
    group = _micro_batch_group(config)
    return max((size for size in range(1, limit + 1) if sequences % (size * group) == 0), default=1)


def micro_batches(config: TrainingConfig, recipe: Recipe) -> int:
    """Forward passes of each copy of the model in one step."""
    return recipe.schedule.batch_size // config.data_parallel // micro_batch_size(config, recipe)


def _micro_batch_group(config: TrainingConfig) -> int:
    """The interleaved schedule takes micro-batches a pipeline's length at a time."""
    return config.pipeline_parallel if config.pipeline_chunks > 1 else 1
