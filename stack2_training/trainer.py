"""One rank's share of the model and optimizer, and the steps they take together with the rest."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from megatron.core import dist_checkpointing, parallel_state, tensor_parallel
from megatron.core.dist_checkpointing.dict_utils import nested_values
from megatron.core.dist_checkpointing.mapping import ShardedTensor
from megatron.core.distributed import (
    DistributedDataParallel,
    DistributedDataParallelConfig,
    finalize_model_grads,
)
from megatron.core.optimizer import OptimizerConfig, clip_grads, get_megatron_optimizer
from megatron.core.optimizer_param_scheduler import OptimizerParamScheduler
from megatron.core.pipeline_parallel import get_forward_backward_func
from megatron.core.utils import local_multi_tensor_scale
from torch import Tensor

from stack2_training import checkpoint_io, checkpoint_writer, cpu_shim
from stack2_training.config import TrainingConfig
from stack2_training.data import Batch, micro_batch_iterator
from stack2_training.layout import micro_batch_size, micro_batches
from stack2_training.model import build_chunks, transformer_config, virtual_stages
from stack2_training.recipe import (
    ADAM_BETAS,
    ADAM_EPSILON,
    FINAL_RATE_SHARE,
    MAX_GRAD_NORM,
    WEIGHT_DECAY,
    Recipe,
)
from stack2_training.weights import VOCABULARY_KEYS, WeightSource


@contextlib.contextmanager
def model_parallel(config: TrainingConfig, device: torch.device) -> Iterator[None]:
    """Megatron's process groups, inside an initialised `torch.distributed`."""
    if device.type == "cpu":
        cpu_shim.apply()
    parallel_state.initialize_model_parallel(
        config.tensor_parallel, config.pipeline_parallel, virtual_stages(config)
    )
    # Megatron insists on these generators, although without dropout nothing draws from them.
    tensor_parallel.model_parallel_cuda_manual_seed(config.seed, force_reset_rng=True)
    try:
        yield
    finally:
        parallel_state.destroy_model_parallel()


class Trainer:
    """Every method is collective: all ranks call it, and all get the same answer."""

    def __init__(self, config: TrainingConfig, recipe: Recipe, device: torch.device) -> None:
        self.config, self.recipe, self.device = config, recipe, device
        on_gpu = device.type == "cuda"
        bf16 = config.precision == "bf16" or (config.precision == "auto" and on_gpu)
        dtype = torch.bfloat16 if bf16 else torch.float32
        model_config = transformer_config(config, recipe, dtype, on_gpu)
        self.chunks = [chunk.to(device, dtype) for chunk in build_chunks(model_config, recipe)]
        overlap = config.data_parallel > 1
        ddp_config = DistributedDataParallelConfig(
            use_distributed_optimizer=True, grad_reduce_in_fp32=True, overlap_grad_reduce=overlap
        )
        self.replicas = [DistributedDataParallel(model_config, ddp_config, c) for c in self.chunks]
        model_config.finalize_model_grads_func = finalize_model_grads
        if overlap:
            pauses = [replica.no_sync for replica in self.replicas]
            model_config.no_sync_func = pauses if len(pauses) > 1 else pauses[0]
        self.optimizer, self.scheduler = _build_optimizer(self.replicas, recipe, dtype)

    @property
    def learning_rate(self) -> float:
        """The rate of the latest step."""
        return float(self.scheduler.get_lr({}))

    def train_step(self, dataset: Any, batch: int) -> tuple[float, float]:
        """Update on the dataset's batch of that number. Returns the loss and the gradient norm."""
        for replica in self.replicas:
            replica.zero_grad_buffer()
        self.optimizer.zero_grad()
        loss = self._run_batch(dataset, batch, forward_only=False)
        self.scheduler.step(1)  # First, or the first step's rate would be zero.
        _, grad_norm, _ = self.optimizer.step()
        return loss, float(grad_norm)

    @torch.no_grad()
    def evaluate(self, dataset: Any, batches: range) -> float:
        losses = [self._run_batch(dataset, batch, forward_only=True) for batch in batches]
        return sum(losses) / len(losses)

    def _run_batch(self, dataset: Any, batch: int, forward_only: bool) -> float:
        # A step's samples depend on its number alone: that is all a resumed run needs to know.
        size, copies = self.recipe.schedule.batch_size, self.config.data_parallel
        first = batch * size + parallel_state.get_data_parallel_rank()
        samples = range(first, (batch + 1) * size, copies)
        rows, passes = (f(self.config, self.recipe) for f in (micro_batch_size, micro_batches))
        losses = get_forward_backward_func()(
            forward_step_func=self._forward,
            data_iterator=[micro_batch_iterator(dataset, samples, rows) for _ in self.replicas],
            model=self.replicas,
            num_microbatches=passes,
            seq_length=self.recipe.schedule.sequence_length,
            micro_batch_size=rows,
            forward_only=forward_only,
        )
        total = sum(losses, torch.zeros((), device=self.device))  # Empty before the last stage.
        torch.distributed.all_reduce(total)
        return float(total) / (passes * copies * self.config.tensor_parallel)

    def _forward(self, batches: Iterator[Batch], model: Any) -> tuple[Tensor, Callable[..., Any]]:
        batch = {name: rows.to(self.device) for name, rows in next(batches).items()}
        output = model(batch["tokens"], None, None, labels=batch["labels"])
        return output, lambda losses: (losses.mean(), losses.detach().mean())

    @torch.no_grad()
    def set_weights(self, source: WeightSource) -> None:
        """Cut this rank's part out of each whole weight, as Megatron describes it."""
        vocab_size = self.recipe.architecture.vocab_size
        for part in nested_values(self._model_state()):
            if not isinstance(part, ShardedTensor):
                continue
            stacked = part.prepend_axis_num  # Layers are a leading axis of the whole.
            layer = part.global_offset[0] if stacked else None
            shape = tuple(part.global_shape[stacked:])
            if part.key in VOCABULARY_KEYS:
                whole = source(part.key, layer, (vocab_size, shape[1]))
                whole = torch.nn.functional.pad(whole, (0, 0, 0, shape[0] - vocab_size))
            else:
                whole = source(part.key, layer, shape)
            part.data.copy_(whole[part.global_slice()[stacked:]])
        self.optimizer.reload_model_params()

    def save(self, folder: Path) -> None:
        checkpoint_writer.install()
        model = self._model_state()
        state = {"model": model, "optimizer": self._optimizer_state(model, loading=False)}
        # Only the first copy of the model holds the gathered optimizer state.
        dist_checkpointing.save({name: part for name, part in state.items() if part}, str(folder))

    def load_weights(self, folder: Path) -> None:
        self._load({"model": self._model_state()}, folder)
        self.optimizer.reload_model_params()

    def resume(self, folder: Path, step: int) -> None:
        model = self._model_state()
        state = {"model": model, "optimizer": self._optimizer_state(model, loading=True)}
        loaded = self._load(state, folder)
        # Megatron's `load_state_dict` mishandles the step counts of torch's AdamW, so only the
        # tensors are stored. The counts and rates follow from the step.
        shard = self.optimizer.chained_optimizers[0]
        adam = shard.optimizer
        shard.init_state_fn(adam)
        shard.load_parameter_state_from_fully_reshardable(loaded["optimizer"])
        for group in adam.param_groups:
            if isinstance(adam, torch.optim.AdamW):
                for weight in group["params"]:
                    adam.state[weight]["step"] = torch.tensor(float(step), device=self.device)
            else:  # Transformer Engine and Apex count per group.
                group["step"] = step
        self.scheduler.step(step)

    def _load(self, state: dict[str, Any], folder: Path) -> Any:
        with checkpoint_io.reading(folder):
            loaded = dist_checkpointing.load(state, str(folder))
        for index, chunk in enumerate(self.chunks):
            chunk.load_state_dict(loaded["model"][index])
        return loaded

    def _model_state(self) -> dict[int, Any]:
        group = parallel_state.get_data_parallel_group(with_context_parallel=True)
        return {
            index: chunk.sharded_state_dict(metadata={"dp_cp_group": group})
            for index, chunk in enumerate(self.chunks)
        }

    def _optimizer_state(self, model: dict[int, Any], loading: bool) -> Any:
        """fp32 weights and Adam's moments, cut as the model is, so any layout can read them."""
        metadata = {"distrib_optim_fully_reshardable_mem_efficient": True}
        shard = self.optimizer.chained_optimizers[0]
        return shard.sharded_param_state_fully_reshardable(model, loading, metadata)


def _scale_in_place(_chunk: int, _flag: Tensor, tensors: list[list[Tensor]], scale: float) -> None:
    for gradient in tensors[0]:
        gradient.mul_(scale)


def _build_optimizer(
    replicas: list[DistributedDataParallel], recipe: Recipe, dtype: torch.dtype
) -> tuple[Any, OptimizerParamScheduler]:
    """Always the distributed optimizer: with one copy it costs nothing, and one format serves."""
    peak, steps = recipe.schedule.learning_rate, recipe.schedule.steps
    config = OptimizerConfig(
        lr=peak,
        min_lr=peak * FINAL_RATE_SHARE,
        adam_beta1=ADAM_BETAS[0],
        adam_beta2=ADAM_BETAS[1],
        adam_eps=ADAM_EPSILON,
        weight_decay=WEIGHT_DECAY,
        clip_grad=MAX_GRAD_NORM,
        bf16=dtype == torch.bfloat16,
        params_dtype=dtype,
        use_distributed_optimizer=True,
    )
    if clip_grads.multi_tensor_scale_impl is local_multi_tensor_scale:
        # Without Transformer Engine or Apex, Megatron would copy each gradient to clip it.
        clip_grads.multi_tensor_scale_impl = _scale_in_place
    optimizer = get_megatron_optimizer(config, replicas)
    for group in optimizer.param_groups:
        group["fused"] = True  # Read by torch's AdamW. The other two are fused anyway.
    # The scheduler is also what exempts biases and norms from weight decay.
    scheduler = OptimizerParamScheduler(
        optimizer,
        init_lr=0.0,
        max_lr=config.lr,
        min_lr=config.min_lr,
        lr_warmup_steps=recipe.warmup_steps,
        lr_decay_steps=steps,
        lr_decay_style="cosine",
        start_wd=WEIGHT_DECAY,
        end_wd=WEIGHT_DECAY,
        wd_incr_steps=steps,
        wd_incr_style="constant",
    )
    return optimizer, scheduler
