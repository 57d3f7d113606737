"""What a run would cost, worked out without torch or a GPU: the answer to `--dry-run`."""

from pathlib import Path

from pydantic import BaseModel

from stack2_training.config import TrainingConfig
from stack2_training.hardware import GPUS, flops_per_token, kg_co2
from stack2_training.layout import micro_batch_size, micro_batches
from stack2_training.presets import Stage
from stack2_training.recipe import Recipe, make_recipe, subset_shares
from stack2_training.resuming import with_resumed_defaults
from stack2_training.runs import check_trainable, run_id
from stack2_training.shards import ShardManifest

PLANNED_GPU = "H100"
PLANNED_GIB = 80
PLANNED_MFU = 0.4  # An assumption, between the paper's 29% (7B) and 52% (3B).


class SubsetPlan(BaseModel):
    tokens: int
    share: float
    epochs: float


class Plan(BaseModel):
    """Memory, hours and CO2 are estimates for H100s, not measurements."""

    run: str
    stage: Stage
    parameters: int
    steps: int
    batch_size: int
    sequence_length: int
    tokens: int
    world_size: int
    micro_batch_size: int
    memory_gib_per_gpu: float
    host_gib_to_resume: float  # For each process.
    hours: float
    gpu_hours: float
    kg_co2: float
    subsets: dict[str, SubsetPlan]
    warnings: list[str]

    def describe(self) -> str:
        batch = f"{self.batch_size:,} x {self.sequence_length:,}"
        lines = [
            f"Run          {self.run} ({self.stage})",
            f"Parameters   {self.parameters:,}",
            f"Tokens       {self.tokens:,} in {self.steps:,} steps of {batch}",
            f"Processes    {self.world_size:,}, in micro-batches of {self.micro_batch_size}",
            f"Memory       about {self.memory_gib_per_gpu:,.1f} GiB on the fullest GPU",
            f"Host RAM     about {self.host_gib_to_resume:,.1f} GiB for each process, to resume",
            f"Time         about {self.hours:,.1f} h on {PLANNED_GPU}s at {PLANNED_MFU:.0%} MFU",
            f"Cost         about {self.gpu_hours:,.1f} GPU-hours and {self.kg_co2:,.1f} kg of CO2",
            *(f"Warning      {warning}" for warning in self.warnings),
            "",
        ]
        rows = [("Subset", "Tokens", "Share", "Epochs")] + [
            (name, f"{subset.tokens:,}", f"{subset.share:.1%}", f"{subset.epochs:,.2f}")
            for name, subset in self.subsets.items()
        ]
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        for name, *numbers in rows:
            lines.append("   ".join([name.ljust(first), *map(str.rjust, numbers, widths)]))
        return "\n".join(lines)


def plan_run(
    config: TrainingConfig,
    manifest: ShardManifest,
    stage: Stage = "base",
    run_folder: Path | None = None,
) -> Plan:
    run, config = run_id(config, manifest, stage), with_resumed_defaults(config, run_folder)
    check_trainable(config, manifest, stage)
    recipe = make_recipe(config, manifest, stage)
    to_come = [recipe]
    if stage == "base" and config.last_stage == "long_context":
        to_come.append(make_recipe(config, manifest, "long_context"))
    gpu, sizes = GPUS[PLANNED_GPU], manifest.tokens_by_subset("train")
    # Recomputing adds a forward pass to three passes' work; a pipeline idles while it fills.
    bubble = (config.pipeline_parallel - 1) / config.pipeline_chunks / micro_batches(config, recipe)
    overhead = (4 / 3 if config.recompute else 1) * (1 + bubble)
    flops = recipe.tokens * flops_per_token(recipe) * overhead
    gpu_hours = flops / (gpu.peak_flops * PLANNED_MFU) / 3600
    largest_part = max(_parameters(config, recipe, r) for r in range(config.pipeline_parallel))
    return Plan(
        run=run,
        stage=stage,
        parameters=recipe.architecture.parameters,
        steps=recipe.schedule.steps,
        batch_size=recipe.schedule.batch_size,
        sequence_length=recipe.schedule.sequence_length,
        tokens=recipe.tokens,
        world_size=config.world_size,
        micro_batch_size=micro_batch_size(config, recipe),
        memory_gib_per_gpu=gib_per_gpu(config, recipe),
        # Every copy of the model reads its part's fp32 weights and both moments whole.
        host_gib_to_resume=12 * largest_part / 2**30,
        hours=gpu_hours / config.world_size,
        gpu_hours=gpu_hours,
        kg_co2=kg_co2(gpu_hours, config.gpu_watts or gpu.watts, config.kg_co2_per_kwh),
        subsets={
            name: SubsetPlan(
                tokens=sizes[name], share=share, epochs=share * recipe.tokens / sizes[name]
            )
            for name, share in subset_shares(recipe, manifest).items()
        },
        warnings=[
            f"The {each.stage} stage does not fit an {PLANNED_GPU}: it needs about {gib:,.0f} GiB "
            f"of {PLANNED_GIB}. Set training.recompute, or split the model over more GPUs."
            for each in to_come
            if (gib := gib_per_gpu(config, each)) > PLANNED_GIB
        ],
    )


def gib_per_gpu(config: TrainingConfig, recipe: Recipe) -> float:
    ranks = range(config.pipeline_parallel)
    return max(_stage_bytes(config, recipe, rank) for rank in ranks) / 2**30


def _parameters(config: TrainingConfig, recipe: Recipe, rank: int) -> float:
    """Those of one process in that pipeline stage."""
    model, stages = recipe.architecture, config.pipeline_parallel
    first, last = rank == 0, rank == stages - 1
    embeddings = (first or last) if model.tied_embeddings else first + last
    layers = model.layers // stages * model.layer_parameters
    return (layers + embeddings * model.embedding_parameters) / config.tensor_parallel


def _stage_bytes(config: TrainingConfig, recipe: Recipe, rank: int) -> float:
    """Weights, optimizer and saved activations of one pipeline stage, without CUDA's own needs."""
    model, tensor, stages = recipe.architecture, config.tensor_parallel, config.pipeline_parallel
    width = 4 if config.precision == "fp32" else 2
    last, layers = rank == stages - 1, model.layers // stages
    # fp32 gradients on every copy; Adam's two moments, and master weights for bf16, shared out.
    per_parameter = width + 4 + (8 if width == 4 else 12) / config.data_parallel

    # Kept per token and layer: two norms' inputs and outputs, then what tensor ranks always split:
    # queries, keys, values, attention's output, and the GELU's input and output.
    residual = model.hidden_size / (tensor if config.sequence_parallel else 1)
    split = 2 * (model.hidden_size + model.kv_heads * model.head_size + model.ffn_size) / tensor
    if (window := recipe.context.window) and window < recipe.schedule.sequence_length:
        split += model.hidden_size / tensor  # Without flash-attn, that output in blocks as well.
    layer = 4 * residual + split
    in_flight: float = stages - rank  # Micro-batches that await their backward pass.
    if config.pipeline_chunks > 1:
        in_flight = stages + (stages - 1 - 2 * rank) / config.pipeline_chunks
    held = layers * min(in_flight, micro_batches(config, recipe))
    per_token = width * (held * residual + layer if config.recompute else held * layer)
    per_token += last * (width + 4) * model.vocab_size / tensor  # Logits, and again in fp32.
    tokens = micro_batch_size(config, recipe) * recipe.schedule.sequence_length
    return _parameters(config, recipe, rank) * per_parameter + tokens * per_token
