"""Whole weights under Megatron's checkpoint keys, and their names in transformers.

A weight is known by its key and, inside the decoder, its layer. Neither depends on the layout.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from stack2_training.config import TrainingError
from stack2_training.presets import Architecture
from stack2_training.shards import digest

# (key, layer, shape without vocabulary padding) to the whole weight.
WeightSource = Callable[[str, int | None, tuple[int, ...]], Tensor]

VOCABULARY_KEYS = ("embedding.word_embeddings.weight", "output_layer.weight")
LAYER_PREFIX = "decoder.layers."
# Keys less their "weight" or "bias".
_NAMES = {
    "embedding.word_embeddings.": ["model.embed_tokens"],
    "output_layer.": ["lm_head"],
    "decoder.final_layernorm.": ["model.norm"],
    "self_attention.linear_qkv.layer_norm_": ["input_layernorm"],
    "self_attention.linear_qkv.": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "self_attention.linear_proj.": ["self_attn.o_proj"],
    "mlp.linear_fc1.layer_norm_": ["post_attention_layernorm"],
    "mlp.linear_fc1.": ["mlp.c_fc"],
    "mlp.linear_fc2.": ["mlp.c_proj"],
}


def transformers_names(key: str, layer: int | None) -> list[str]:
    kind = "bias" if key.endswith("bias") else "weight"
    names = _NAMES[key.removeprefix(LAYER_PREFIX).removesuffix(kind)]
    prefix = "" if layer is None else f"model.layers.{layer}."
    return [f"{prefix}{name}.{kind}" for name in names]


def to_transformers(
    model: Architecture, key: str, layer: int | None, weight: Tensor
) -> dict[str, Tensor]:
    names = transformers_names(key, layer)
    if len(names) == 1:
        return {names[0]: weight[: model.vocab_size] if key in VOCABULARY_KEYS else weight}
    # Megatron's rows go group by group: a group's queries, then its key, then its value.
    sizes = [model.hidden_size // model.kv_heads, model.head_size, model.head_size]
    parts = torch.split(torch.unflatten(weight, 0, (model.kv_heads, -1)), sizes, dim=1)
    return {name: part.flatten(0, 1) for name, part in zip(names, parts, strict=True)}


def pretrained_weights(model: Architecture, folder: Path) -> WeightSource:
    try:
        files: list[Any] = [safe_open(path, "pt") for path in sorted(folder.glob("*.safetensors"))]
    except SafetensorError as error:
        raise TrainingError(f"The weights in {folder} are damaged: {error}.") from error
    holders = {name: file for file in files for name in file.keys()}  # noqa: SIM118

    def read(key: str, layer: int | None, shape: tuple[int, ...]) -> Tensor:
        names = transformers_names(key, layer)
        if missing := [name for name in names if name not in holders]:
            raise TrainingError(f"The weights in {folder} lack {missing[0]}.")
        parts: list[Tensor] = [holders[name].get_tensor(name) for name in names]
        weight = parts[0]
        if len(parts) > 1:
            groups = [torch.unflatten(part, 0, (model.kv_heads, -1)) for part in parts]
            weight = torch.cat(groups, dim=1).flatten(0, 1)
        if weight.shape != shape:
            raise TrainingError(f"{names[0]} in {folder} does not fit the model's config.json.")
        return weight

    return read


def random_weights(model: Architecture, seed: int) -> WeightSource:
    """Each matrix has its own generator, so no rank depends on which layers the others hold."""

    def draw(key: str, layer: int | None, shape: tuple[int, ...]) -> Tensor:
        if len(shape) == 1:
            return torch.zeros(shape) if key.endswith("bias") else torch.ones(shape)
        std = model.init_std
        if key.endswith(("linear_proj.weight", "linear_fc2.weight")):
            std /= (2 * model.layers) ** 0.5  # As Megatron does for what joins the residual.
        generator = torch.Generator().manual_seed(int(digest(f"{seed} {key} {layer}"), 16))
        return torch.empty(shape).normal_(std=std, generator=generator)

    return draw
