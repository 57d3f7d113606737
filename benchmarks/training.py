"""Training speed beside transformers: the same model, batch, optimizer and clipping.

    python benchmarks/training.py                                    # tiny, on a CPU
    python benchmarks/training.py --preset 3b --batch-size 16        # one GPU, bf16
    python benchmarks/training.py --preset 3b --stage long_context --batch-size 16 --recompute

Needs no data: the tokens are random. Each round times both sides, each in a fresh process.
"""

import argparse
import contextlib
import multiprocessing
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple, get_args

import torch

from stack2_training.config import TrainingConfig
from stack2_training.hardware import flops_per_token, known_gpu
from stack2_training.layout import micro_batch_size
from stack2_training.presets import PRESETS, Stage
from stack2_training.pretrained import render_config
from stack2_training.processes import lone_process_group
from stack2_training.recipe import (
    ADAM_BETAS,
    ADAM_EPSILON,
    MAX_GRAD_NORM,
    WEIGHT_DECAY,
    Recipe,
    make_recipe,
)
from stack2_training.shards import ShardManifest, TokenShard
from stack2_training.weights import random_weights

WARM_UP_STEPS = 2
Step = Callable[[], object]


class Timing(NamedTuple):
    tokens_per_second: float
    tokens_per_cpu_second: float
    gpu_gib: float


@contextlib.contextmanager
def stack2(config: TrainingConfig, recipe: Recipe, tokens: torch.Tensor) -> Iterator[Step]:
    from stack2_training.trainer import Trainer, model_parallel

    samples = [{"tokens": row[:-1], "labels": row[1:]} for row in tokens]
    with lone_process_group() as device, model_parallel(config, device):
        trainer = Trainer(config, recipe, device)
        trainer.set_weights(random_weights(recipe.architecture, recipe.seed))
        yield lambda: trainer.train_step(samples, 0)


@contextlib.contextmanager
def transformers(config: TrainingConfig, recipe: Recipe, tokens: torch.Tensor) -> Iterator[Step]:
    """As its Trainer runs it: fp32 weights, autocast to bf16 on a GPU, SDPA, fused AdamW."""
    from transformers import Starcoder2Config, Starcoder2ForCausalLM

    device = "cuda" if torch.cuda.is_available() else "cpu"
    settings = render_config(recipe.architecture, recipe.context, end_id=0)
    settings["use_cache"] = False
    with torch.device(device):
        model: Any = Starcoder2ForCausalLM(Starcoder2Config(**settings))
    model.set_attn_implementation("sdpa")
    if config.recompute:
        model.gradient_checkpointing_enable()
    optimizer = torch.optim.AdamW(
        model.parameters(),
        recipe.schedule.learning_rate,
        ADAM_BETAS,
        ADAM_EPSILON,
        WEIGHT_DECAY,
        fused=True,
    )
    parts = torch.split(tokens[:, :-1].contiguous(), micro_batch_size(config, recipe))

    def step() -> None:
        optimizer.zero_grad()
        for part in parts:
            with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
                loss = model(part.to(device), labels=part.to(device)).loss
            (loss / len(parts)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), MAX_GRAD_NORM).item()
        optimizer.step()

    yield step


SIDES = {"stack2": stack2, "transformers": transformers}


def measure(side: str, config: TrainingConfig, recipe: Recipe, steps: int) -> Timing:
    warnings.simplefilter("ignore")
    shape = (recipe.schedule.batch_size, recipe.schedule.sequence_length + 1)
    on_gpu = torch.cuda.is_available()
    torch.manual_seed(0)
    walls, cpus = [], []
    with SIDES[side](config, recipe, torch.randint(recipe.architecture.vocab_size, shape)) as step:
        for _ in range(WARM_UP_STEPS + steps):
            wall, cpu = time.perf_counter(), time.process_time()
            step()
            if on_gpu:
                torch.cuda.synchronize()
            walls.append(time.perf_counter() - wall)
            cpus.append(time.process_time() - cpu)
    return Timing(
        recipe.tokens_per_step / statistics.median(walls[WARM_UP_STEPS:]),
        recipe.tokens_per_step / statistics.median(cpus[WARM_UP_STEPS:]),
        torch.cuda.max_memory_allocated() / 2**30 if on_gpu else 0,
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--preset", choices=list(PRESETS), default="tiny")
    parser.add_argument("--stage", choices=get_args(Stage), default="base")
    parser.add_argument("--vocab-size", type=int, default=49_152)
    parser.add_argument("--layers", type=int, help="fewer than the preset's, to fit the machine")
    parser.add_argument("--batch-size", type=int, help="in sequences of the base stage")
    parser.add_argument("--sequence-length", type=int, help="of the base stage")
    parser.add_argument("--recompute", action="store_true")
    parser.add_argument("--steps", type=int, default=10, help="timed steps in a round")
    parser.add_argument("--rounds", type=int, default=3)
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    names = ("preset", "batch_size", "sequence_length", "recompute")
    config = TrainingConfig(**{name: getattr(args, name) for name in names})
    manifest = ShardManifest(
        tokenizer="",
        tokenizer_fingerprint="",
        vocab_size=args.vocab_size,
        end_of_document_id=0,
        shards=[TokenShard(subset="random", split="train", prefix="", documents=1, tokens=2)],
    )
    recipe = make_recipe(config, manifest, args.stage)
    if args.layers:
        cut = replace(recipe.architecture, layers=args.layers)
        recipe = recipe.model_copy(update={"architecture": cut})

    timings: dict[str, list[Timing]] = {side: [] for side in SIDES}
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for side in list(SIDES) * args.rounds:
            timings[side].append(pool.submit(measure, side, config, recipe, args.steps).result())

    on_gpu = torch.cuda.is_available()
    device = torch.cuda.get_device_name() if on_gpu else f"{torch.get_num_threads()} CPU threads"
    print(
        f"{recipe.architecture.parameters:,} parameters, {recipe.schedule.batch_size} x "
        f"{recipe.schedule.sequence_length} tokens a step, {device}"
    )
    for side, rounds in timings.items():
        median = Timing(*map(statistics.median, zip(*rounds, strict=True)))
        line = f"{side:<14}{median.tokens_per_second:>10,.0f} tokens/s"
        if gpu := known_gpu(device):
            mfu = median.tokens_per_second * flops_per_token(recipe) / gpu.peak_flops
            line += f"{mfu:>8.1%} MFU"
        if on_gpu:
            print(f"{line}{median.gpu_gib:>8.1f} GiB")
        else:
            print(f"{line}{median.tokens_per_cpu_second:>10,.0f} tokens per CPU second")
    ratios = [
        ours.tokens_per_second / theirs.tokens_per_second
        for ours, theirs in zip(*timings.values(), strict=True)
    ]
    print("stack2 / transformers, by round:", ", ".join(f"{ratio:.2f}" for ratio in ratios))


if __name__ == "__main__":
    main()
