"""Lets Megatron-Core 0.16 run on a CPU. Never applied on a GPU.

Megatron names CUDA directly in a dozen modules. Each gets a stand-in for the name `torch` that
answers "cpu". torch's own constructors stay as they are: wrapping them for the whole process
silently corrupts other libraries, such as transformers' `from_pretrained`.
"""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

import torch

_MODULES = (
    "dist_checkpointing.strategies.filesystem_async",
    "dist_checkpointing.strategies.state_dict_saver",
    "distributed.param_and_grad_buffer",
    "models.common.embeddings.rotary_pos_embedding",
    "optimizer.clip_grads",
    "optimizer.distrib_optimizer",
    "optimizer.optimizer",
    "pipeline_parallel.p2p_communication",
    "pipeline_parallel.schedules",
    "tensor_parallel.layers",
    "tensor_parallel.mappings",
    "tensor_parallel.random",
    "utils",
)


class _Overlay:
    """A module with some of its names replaced."""

    def __init__(self, module: object, **replaced: object) -> None:
        self.__dict__.update(replaced, _module=module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


def _on_cpu(constructor: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    return lambda *args, **kwargs: constructor(*args, **(kwargs | {"device": "cpu"}))


def _for_megatron(method: str, answer: Callable[[torch.Tensor], object]) -> None:
    """Tensor methods cannot be replaced per module, so the replacement asks who is calling."""
    original = getattr(torch.Tensor, method)

    def replacement(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> object:
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if caller.startswith("megatron.") and not args and not kwargs:
            return answer(tensor)
        return original(tensor, *args, **kwargs)

    setattr(torch.Tensor, method, replacement)


def _unless_alone(collective: Callable[..., object]) -> Callable[..., object]:
    return lambda *args, group, **kwargs: (
        collective(*args, group=group, **kwargs) if group.size() > 1 else None
    )


@functools.cache
def apply() -> None:
    cuda = _Overlay(
        torch.cuda,
        current_device=lambda: "cpu",
        synchronize=lambda: None,
        manual_seed=torch.manual_seed,
        get_rng_state=torch.get_rng_state,
    )
    stand_in = _Overlay(torch, cuda=cuda, tensor=_on_cpu(torch.tensor), zeros=_on_cpu(torch.zeros))
    for name in _MODULES:
        vars(importlib.import_module(f"megatron.core.{name}"))["torch"] = stand_in
    vars(sys.modules["megatron.core.tensor_parallel.random"]).update(
        _get_cuda_rng_state=lambda **_: torch.get_rng_state(),
        _set_cuda_rng_state=lambda state, **_: torch.set_rng_state(state),
    )
    # These two work in place. With one rank, gloo would copy the whole model there and back.
    buffers = vars(sys.modules["megatron.core.distributed.param_and_grad_buffer"])
    for name in ("dist_all_gather_func", "dist_reduce_scatter_func"):
        buffers[name] = _unless_alone(buffers[name])
    _for_megatron("cuda", lambda tensor: tensor)
    _for_megatron("type", lambda tensor: tensor.type().replace("torch.", "torch.cuda."))
