"""StarCoder2 as a Megatron-Core `GPTModel`."""

import functools
from typing import Any

import torch
from megatron.core import parallel_state
from megatron.core.models.gpt import GPTModel, gpt_layer_specs
from megatron.core.transformer import TransformerConfig
from megatron.core.transformer.transformer_block import (
    TransformerBlockSubmodules,
    get_num_layers_to_build,
)
from torch import Tensor
from torch.nn import functional

from stack2_training.attention import CoreAttention
from stack2_training.config import TrainingConfig
from stack2_training.recipe import Recipe


class LayerNorm(torch.nn.LayerNorm):
    """torch's norm, marked so that Megatron sums its gradients under sequence parallelism."""

    def __init__(self, config: TransformerConfig, hidden_size: int, eps: float) -> None:
        super().__init__(hidden_size, eps)
        for parameter in self.parameters():
            vars(parameter)["sequence_parallel"] = config.sequence_parallel


class StarCoder2(GPTModel):  # type: ignore[misc]
    def __init__(self, tokenizer_size: int, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.tokenizer_size = tokenizer_size

    def compute_language_model_loss(self, labels: Tensor, logits: Tensor) -> Tensor:
        """[batch, sequence] losses from [sequence, batch, this rank's vocabulary] logits."""
        width = logits.size(-1)
        first_id = parallel_state.get_tensor_model_parallel_rank() * width
        if first_id + width > self.tokenizer_size:
            # Padding must take no probability, or the exported model would be another model.
            ids = torch.arange(first_id, first_id + width, device=logits.device)
            logits = logits.masked_fill(ids >= self.tokenizer_size, -torch.inf)
        losses: Tensor = super().compute_language_model_loss(labels, logits)
        return losses


def transformer_config(
    config: TrainingConfig, recipe: Recipe, dtype: torch.dtype, on_gpu: bool
) -> TransformerConfig:
    model, window = recipe.architecture, recipe.context.window
    if window and window >= recipe.schedule.sequence_length:
        window = None  # It hides nothing, and unwindowed kernels are faster.
    # Megatron's fused GELU is the tanh approximation, but it must be asked for as the exact one.
    gelu = functional.gelu if on_gpu else functools.partial(functional.gelu, approximate="tanh")
    recompute = {
        "recompute_granularity": "full",
        "recompute_method": "uniform",
        "recompute_num_layers": 1,
    }
    return TransformerConfig(
        num_layers=model.layers,
        hidden_size=model.hidden_size,
        ffn_hidden_size=model.ffn_size,
        num_attention_heads=model.heads,
        num_query_groups=model.kv_heads,
        layernorm_epsilon=model.norm_epsilon,
        activation_func=gelu,
        add_bias_linear=True,
        hidden_dropout=0.0,
        attention_dropout=0.0,
        window_size=(window - 1, 0) if window else None,
        tensor_model_parallel_size=config.tensor_parallel,
        pipeline_model_parallel_size=config.pipeline_parallel,
        virtual_pipeline_model_parallel_size=virtual_stages(config),
        sequence_parallel=config.sequence_parallel and config.tensor_parallel > 1,
        # Batched sends mix up the two directions when both lead to the same rank.
        batch_p2p_comm=False,
        bf16=dtype == torch.bfloat16,
        params_dtype=dtype,
        pipeline_dtype=dtype,
        # The weights are set later, the same way for every layout. `perform_initialization=False`
        # would also skip marking them as split, and the gradient norm would miss their other parts.
        init_method=torch.nn.init.zeros_,
        output_layer_init_method=torch.nn.init.zeros_,
        use_cpu_initialization=not on_gpu,
        bias_activation_fusion=on_gpu,
        bias_dropout_fusion=on_gpu,
        cross_entropy_loss_fusion=on_gpu and dtype == torch.bfloat16,  # Its gradient is bf16.
        apply_rope_fusion=on_gpu and gpt_layer_specs.HAVE_TE,
        **(recompute if config.recompute else {}),
    )


def virtual_stages(config: TrainingConfig) -> int | None:
    return config.pipeline_chunks if config.pipeline_chunks > 1 else None


def build_chunks(config: TransformerConfig, recipe: Recipe) -> list[StarCoder2]:
    """This rank's parts of the model, weights unset: several if the pipeline is interleaved."""
    count = config.virtual_pipeline_model_parallel_size
    return [
        StarCoder2(
            recipe.architecture.vocab_size,
            config=config,
            transformer_layer_spec=_block_spec(config, chunk),
            vocab_size=recipe.architecture.padded_vocab_size,
            max_sequence_length=recipe.context.positions,
            position_embedding_type="rope",
            rotary_base=recipe.context.rope_base,
            share_embeddings_and_output_weights=recipe.architecture.tied_embeddings,
            pre_process=parallel_state.is_pipeline_first_stage(False, chunk),
            post_process=parallel_state.is_pipeline_last_stage(False, chunk),
            vp_stage=chunk,
        )
        for chunk in (range(count) if count else [None])
    ]


def _block_spec(config: TransformerConfig, chunk: int | None) -> Any:
    if gpt_layer_specs.HAVE_TE and not config.use_cpu_initialization:
        return gpt_layer_specs.get_gpt_layer_with_transformer_engine_spec()
    layer = gpt_layer_specs.get_gpt_layer_local_spec()
    layer.submodules.input_layernorm = layer.submodules.pre_mlp_layernorm = LayerNorm
    layer.submodules.self_attention.submodules.core_attention = CoreAttention
    layers = [layer] * get_num_layers_to_build(config, chunk)
    return TransformerBlockSubmodules(layer_specs=layers, layer_norm=LayerNorm)
