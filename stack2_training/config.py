"""The settings a user can give to a training run."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, NonNegativeFloat

from stack2_training.presets import PRESETS, PresetName, Stage


class TrainingError(Exception):
    """A problem that the user can put right. Its message is one line, shown with no traceback."""


class TrainingStopped(Exception):  # noqa: N818
    """A signal stopped the run. The same call resumes it from its last checkpoint."""


class TrainingConfig(BaseModel):
    """What to learn (down to `seed`), then how to lay it out, which never changes the run's id."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    preset: PresetName = Field(
        "tiny", description="Model and schedule: tiny (a minute on a CPU), 3b, 7b or 15b."
    )
    init_from: str | None = Field(
        None,
        description="Continue this StarCoder2 model (a folder or a hub name) in place of a preset.",
    )
    steps: int | None = Field(
        None,
        ge=1,
        description="Optimizer steps. Default: the preset's; with init_from, one pass of the data.",
    )
    learning_rate: float | None = Field(
        None, gt=0, description="Peak learning rate. Default: the preset's; with init_from, 2e-5."
    )
    batch_size: int | None = Field(
        None, ge=1, description="Sequences in a step, over all processes. Default: the preset's."
    )
    sequence_length: int | None = Field(
        None, ge=2, description="Tokens in a sequence of the base stage. Default: the preset's."
    )
    long_context: bool | None = Field(
        None,
        description="Go on to the long-context stage. Default: for 3b, 7b and 15b, or given steps.",
    )
    long_context_steps: int | None = Field(
        None, ge=1, description="Optimizer steps of the long-context stage. Default: the preset's."
    )
    subset_weights: dict[str, NonNegativeFloat] = Field(
        default_factory=dict,
        description="How often a subset is repeated relative to the others (1 if unlisted).",
    )
    seed: int = Field(0, ge=0, lt=2**31, description="Seed of the first weights and data order.")

    tensor_parallel: int = Field(1, ge=1, description="Processes that split each layer.")
    pipeline_parallel: int = Field(1, ge=1, description="Processes that split the layers.")
    data_parallel: int = Field(
        1, ge=1, description="Copies of the model. Under torchrun, the world size decides instead."
    )
    nodes: int = Field(1, ge=1, description="Machines that share the processes equally.")
    pipeline_chunks: int = Field(
        1, ge=1, description="Groups of layers in a pipeline stage; above 1 they are interleaved."
    )
    sequence_parallel: bool = Field(
        True, description="With tensor parallelism, also split the norms along the sequence."
    )
    micro_batch_size: int | None = Field(
        None, ge=1, description="Sequences in a forward pass. Default: up to 4,096 tokens' worth."
    )
    recompute: bool = Field(
        False, description="Recompute activations in the backward pass: less memory, more time."
    )
    precision: Literal["auto", "bf16", "fp32"] = Field(
        "auto", description="auto is bf16 on a GPU and fp32 on a CPU."
    )

    validate_every: int | None = Field(
        None, ge=1, description="Steps between validations. Default: a tenth of the run, to 1,000."
    )
    checkpoint_every: int = Field(1000, ge=1, description="Steps between checkpoints.")
    keep_checkpoints: int = Field(3, ge=1, description="How many of the latest checkpoints stay.")
    resume_from: str | None = Field(
        None, description="The folder of an earlier run to go on from, such as before an opt-out."
    )
    allow_changed_data: bool = Field(
        False, description="Resume although the shards have changed. The lineage records it."
    )
    gpu_watts: float | None = Field(
        None, gt=0, description="Power of one GPU, for the CO2 estimate. Default: by its name."
    )
    kg_co2_per_kwh: float = Field(
        0.386, ge=0, description="Carbon intensity of the electricity. Default: the paper's 3B run."
    )

    launcher: Literal["local", "slurm", "kubernetes"] = Field(
        "local", description="Where `stack2 run` and the UI train: local, slurm or kubernetes."
    )
    slurm_options: list[str] = Field(
        [], description="More options for sbatch, such as [--partition=gpu, --gpus-per-node=8]."
    )
    kubernetes_pod: dict[str, JsonValue] = Field(
        {}, description="Each node's pod spec: an image, GPUs and the workspace's volume."
    )
    kubernetes_namespace: str | None = Field(None, description="Default: kubectl's current one.")
    node_python: str | None = Field(
        None, description="Python on the nodes. Default: this one on Slurm, python in a pod."
    )
    stop_seconds: int = Field(
        300, ge=1, le=3600, description="Time that a cluster job gets to save when it must stop."
    )

    @property
    def last_stage(self) -> Stage:
        """A continued model keeps its context, and the tiny one is there to be quick."""
        usual = self.long_context_steps or (self.preset != "tiny" and not self.init_from)
        wanted = usual if self.long_context is None else self.long_context
        return "long_context" if wanted else "base"

    @property
    def world_size(self) -> int:
        """Processes on all machines together."""
        return self.tensor_parallel * self.pipeline_parallel * self.data_parallel

    @property
    def processes(self) -> int:
        """Processes on each machine."""
        return self.world_size // self.nodes

    @property
    def total_steps(self) -> int | None:
        """Steps of the base stage; None if the size of the corpus decides (see `StepRecord`)."""
        return self.steps or (None if self.init_from else PRESETS[self.preset].base.steps)
