"""The paper's three models (Tables 6 to 8), and a tiny one that takes the same code paths."""

from dataclasses import dataclass
from typing import Literal

PresetName = Literal["tiny", "3b", "7b", "15b"]
Stage = Literal["base", "long_context"]


@dataclass(frozen=True)
class Architecture:
    """Sizes of a StarCoder2 model: biased LayerNorm, grouped queries, RoPE, ungated GELU."""

    hidden_size: int
    ffn_size: int
    layers: int
    heads: int
    kv_heads: int
    init_std: float
    tied_embeddings: bool = True
    vocab_size: int = 49_152
    norm_epsilon: float = 1e-5

    @property
    def head_size(self) -> int:
        return self.hidden_size // self.heads

    @property
    def padded_vocab_size(self) -> int:
        """One padding for every layout, so that a checkpoint fits them all."""
        return -(-self.vocab_size // 128) * 128

    @property
    def embedding_parameters(self) -> int:
        return self.vocab_size * self.hidden_size

    @property
    def layer_parameters(self) -> int:
        hidden, qkv = self.hidden_size, self.hidden_size + 2 * self.kv_heads * self.head_size
        attention = (hidden + 1) * qkv + (hidden + 1) * hidden
        mlp = (hidden + 1) * self.ffn_size + (self.ffn_size + 1) * hidden
        return attention + mlp + 4 * hidden

    @property
    def parameters(self) -> int:
        embeddings = self.embedding_parameters * (1 if self.tied_embeddings else 2)
        return self.layers * self.layer_parameters + 2 * self.hidden_size + embeddings


@dataclass(frozen=True)
class Context:
    """How far a model sees. A token attends to `window` positions, its own included."""

    positions: int
    window: int | None
    rope_base: float


@dataclass(frozen=True)
class Schedule:
    sequence_length: int
    batch_size: int
    steps: int
    learning_rate: float


@dataclass(frozen=True)
class Preset:
    architecture: Architecture
    base: Schedule
    long_context: Schedule
    long_rope_base: float = 1e6
    # The paper's 15B ran its base stage at 1e4 through a configuration bug.
    rope_base: float = 1e5


# The paper gives batches in tokens (2.6M, 3.5M, 4.1M). These are its nearest round counts
# of sequences that divide well over GPUs.
PRESETS: dict[PresetName, Preset] = {
    "tiny": Preset(
        Architecture(hidden_size=64, ffn_size=256, layers=4, heads=4, kv_heads=2, init_std=0.02),
        base=Schedule(sequence_length=128, batch_size=16, steps=160, learning_rate=5e-3),
        long_context=Schedule(sequence_length=512, batch_size=4, steps=16, learning_rate=5e-4),
    ),
    "3b": Preset(
        Architecture(3072, 12_288, layers=30, heads=24, kv_heads=2, init_std=0.018042),
        base=Schedule(4096, batch_size=640, steps=1_200_000, learning_rate=3e-4),
        long_context=Schedule(16_384, batch_size=160, steps=80_000, learning_rate=3e-5),
    ),
    "7b": Preset(
        Architecture(4608, 18_432, layers=32, heads=36, kv_heads=4, init_std=0.018042),
        base=Schedule(4096, batch_size=864, steps=1_000_000, learning_rate=3e-4),
        long_context=Schedule(16_384, batch_size=216, steps=56_000, learning_rate=2e-5),
    ),
    # The paper's long-context RoPE base, 1e5, was ten times its mistaken one. Ten times the
    # intended one is 1e6, as for the others.
    "15b": Preset(
        Architecture(6144, 24_576, 40, 48, kv_heads=4, init_std=0.01275, tied_embeddings=False),
        base=Schedule(4096, batch_size=1024, steps=1_000_000, learning_rate=3e-4),
        long_context=Schedule(16_384, batch_size=256, steps=50_000, learning_rate=3e-5),
    ),
}
