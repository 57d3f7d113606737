"""Causal, grouped-query, sliding-window attention on fused kernels.

Megatron's own layer, short of Transformer Engine, holds every score in memory.
"""

from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

# Its compiled part: the name `flash_attn` alone also belongs to version 4, with another interface.
_HAS_FLASH_ATTN = find_spec("flash_attn_2_cuda") is not None
# Without the "math" kernel, torch fails loudly where it would have built the score matrix.
_FUSED = [SDPBackend.FLASH_ATTENTION, SDPBackend.CUDNN_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]
# cuDNN is not known to take heads with a stride of zero.
_BROADCASTING = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]


class CoreAttention(torch.nn.Module):
    """Takes the place of `core_attention` in a Megatron layer."""

    def __init__(self, config: Any, **_: object) -> None:
        super().__init__()
        self.window = config.window_size[0] + 1 if config.window_size else None

    def forward(
        self, query: Tensor, key: Tensor, value: Tensor, *_: object, **__: object
    ) -> Tensor:
        """[sequence, batch, heads, head size] in, [sequence, batch, hidden] out."""
        if _HAS_FLASH_ATTN and query.is_cuda and query.dtype == torch.bfloat16:
            from flash_attn import flash_attn_func

            span = (self.window - 1, 0) if self.window else (-1, -1)
            inputs = (tensor.transpose(0, 1) for tensor in (query, key, value))
            output: Tensor = flash_attn_func(*inputs, causal=True, window_size=span)
            return output.transpose(0, 1).flatten(2)
        query, key, value = (tensor.permute(1, 2, 0, 3) for tensor in (query, key, value))
        return windowed_attention(query, key, value, self.window).permute(2, 0, 1, 3).flatten(2)


def windowed_attention(query: Tensor, key: Tensor, value: Tensor, window: int | None) -> Tensor:
    """All [batch, heads, sequence, head size]. A query sees `window` keys, its own included.

    torch's kernels know no window. Past the first one, each block of queries attends to just the
    keys within its reach, through one banded mask, so time and memory stay linear in the length.
    """
    length = query.size(2)
    if window is None or length <= window:
        return _attend(query, key, value, None)
    outputs = [_attend(query[:, :, :window], key[:, :, :window], value[:, :, :window], None)]
    block = max(1, window // 4)
    # Row i is the query at start + i; column j is the key at start - window + j.
    visible = torch.ones(block, window + block, dtype=torch.bool, device=query.device)
    band = query.new_zeros(visible.shape).masked_fill(~visible.triu(1).tril(window), -torch.inf)
    for start in range(window, length, block):
        rows = min(block, length - start)
        queries, keys = slice(start, start + rows), slice(start - window, start + rows)
        mask = band[:rows, : window + rows]
        outputs.append(_attend(query[:, :, queries], key[:, :, keys], value[:, :, keys], mask))
    return torch.cat(outputs, dim=2)


def _attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
    shape, kernels = query.shape, _FUSED
    if query.is_cuda and (mask is not None or query.dtype == torch.float32):
        # The CUDA kernel that takes masks and fp32 does not take grouped heads. Each group becomes
        # a batch row whose heads are views of one key and value: autograd would keep any copies.
        query = query.reshape(shape[0] * key.size(1), -1, *shape[2:])
        key, value = (
            shared.flatten(0, 1)[:, None].expand(-1, query.size(1), -1, -1)
            for shared in (key, value)
        )
        kernels = _BROADCASTING
    grouped = key.size(1) != query.size(1)
    with sdpa_kernel(kernels):
        return scaled_dot_product_attention(
            query, key, value, attn_mask=mask, is_causal=mask is None, enable_gqa=grouped
        ).reshape(shape)
