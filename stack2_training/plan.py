"""What a run would cost, worked out without torch or a GPU: the answer to `--dry-run`."""

from pydantic import BaseModel

from stack2_training.config import TrainingConfig
from stack2_training.hardware import GPUS, flops_per_token, kg_co2
from stack2_training.layout import check_layout, micro_batch_size, micro_batches
from stack2_training.presets import Stage
from stack2_training.recipe import Recipe, make_recipe, subset_shares
from stack2_training.runs import run_id
from stack2_training.shards import ShardManifest

PLANNED_GPU = "H100"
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
    hours: float
    gpu_hours: float
    kg_co2: float
    subsets: dict[str, SubsetPlan]

    def describe(self) -> str:
        batch = f"{self.batch_size:,} x {self.sequence_length:,}"
        lines = [
            f"Run          {self.run} ({self.stage})",
            f"Parameters   {self.parameters:,}",
            f"Tokens       {self.tokens:,} in {self.steps:,} steps of {batch}",
            f"Processes    {self.world_size:,}, in micro-batches of {self.micro_batch_size}",
            f"Memory       about {self.memory_gib_per_gpu:,.1f} GiB on the fullest GPU",
            f"Time         about {self.hours:,.1f} h on {PLANNED_GPU}s at {PLANNED_MFU:.0%} MFU",
            f"Cost         about {self.gpu_hours:,.1f} GPU-hours and {self.kg_co2:,.1f} kg of CO2",
            "",
            f"{'Subset':<20}{'Tokens':>18}{'Share':>9}{'Epochs':>12}",
        ]
        lines += [
            f"{name:<20}{subset.tokens:>18,}{subset.share:>9.1%}{subset.epochs:>12,.2f}"
            for name, subset in self.subsets.items()
        ]
        return "\n".join(lines)


def plan_run(config: TrainingConfig, manifest: ShardManifest, stage: Stage = "base") -> Plan:
    recipe = make_recipe(config, manifest, stage)
    check_layout(config, recipe)
    gpu, sizes = GPUS[PLANNED_GPU], manifest.tokens_by_subset("train")
    # Recomputing adds a forward pass to three passes' work; a pipeline idles while it fills.
    bubble = (config.pipeline_parallel - 1) / config.pipeline_chunks / micro_batches(config, recipe)
    overhead = (4 / 3 if config.recompute else 1) * (1 + bubble)
    flops = recipe.tokens * flops_per_token(recipe) * overhead
    gpu_hours = flops / (gpu.peak_flops * PLANNED_MFU) / 3600
    memory = max(_stage_bytes(config, recipe, rank) for rank in range(config.pipeline_parallel))
    return Plan(
        run=run_id(config, manifest, stage),
        stage=stage,
        parameters=recipe.architecture.parameters,
        steps=recipe.schedule.steps,
        batch_size=recipe.schedule.batch_size,
        sequence_length=recipe.schedule.sequence_length,
        tokens=recipe.tokens,
        world_size=config.world_size,
        micro_batch_size=micro_batch_size(config, recipe),
        memory_gib_per_gpu=memory / 2**30,
        hours=gpu_hours / config.world_size,
        gpu_hours=gpu_hours,
        kg_co2=kg_co2(gpu_hours, config.gpu_watts or gpu.watts, config.kg_co2_per_kwh),
        subsets={
            name: SubsetPlan(
                tokens=sizes[name], share=share, epochs=share * recipe.tokens / sizes[name]
            )
            for name, share in subset_shares(recipe, manifest).items()
        },
    )


def _stage_bytes(config: TrainingConfig, recipe: Recipe, rank: int) -> float:
    """Weights, optimizer and saved activations of one pipeline stage, without CUDA's own needs."""
    model, tensor, stages = recipe.architecture, config.tensor_parallel, config.pipeline_parallel
    width = 4 if config.precision == "fp32" else 2
    first, last, layers = rank == 0, rank == stages - 1, model.layers // stages
    embeddings = (first or last) if model.tied_embeddings else first + last
    parameters = layers * model.layer_parameters + embeddings * model.embedding_parameters
    # fp32 gradients on every copy; Adam's two moments, and master weights for bf16, shared out.
    per_parameter = width + 4 + (8 if width == 4 else 12) / config.data_parallel

    # Kept per token and layer: two norms' inputs and outputs, then what tensor ranks always split:
    # queries, keys, values, attention's output, and the GELU's input and output.
    residual = model.hidden_size / (tensor if config.sequence_parallel else 1)
    split = 2 * (model.hidden_size + model.kv_heads * model.head_size + model.ffn_size) / tensor
    layer = 4 * residual + split
    in_flight: float = stages - rank  # Micro-batches that await their backward pass.
    if config.pipeline_chunks > 1:
        in_flight = stages + (stages - 1 - 2 * rank) / config.pipeline_chunks
    held = layers * min(in_flight, micro_batches(config, recipe))
    per_token = width * (held * residual + layer if config.recompute else held * layer)
    per_token += last * (width + 4) * model.vocab_size / tensor  # Logits, and again in fp32.
    tokens = micro_batch_size(config, recipe) * recipe.schedule.sequence_length
    return parameters / tensor * per_parameter + tokens * per_token
