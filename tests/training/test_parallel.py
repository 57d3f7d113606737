"""Every layout learns the same thing, and that thing is what transformers learns."""

import math

import pytest
import torch

from stack2_training.config import TrainingConfig
from stack2_training.train import train
from tests.training.helpers import assert_same_curves, settings
from tests.training.oracle import load_model, loss_of, training_batches

LAYOUTS = {
    "TP2": {"tensor_parallel": 2, "sequence_parallel": False},
    "PP2": {"pipeline_parallel": 2},
    "DP2": {"data_parallel": 2, "micro_batch_size": 1},
    "TP2 x PP2, sequence parallel": {"tensor_parallel": 2, "pipeline_parallel": 2},
    "interleaved PP2 x DP2": {"pipeline_parallel": 2, "pipeline_chunks": 2, "data_parallel": 2},
    "recompute": {"recompute": True, "micro_batch_size": 2},
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_layout_matches_one_rank(layout, corpus, reference, tmp_path):
    config, seen = settings(**layout), []
    result = train(config, corpus, tmp_path, seen.append)
    assert_same_curves(result.steps, reference)
    assert seen == result.steps
    assert {step.world_size for step in seen} == {config.world_size}


def test_another_seed_does_not_match(corpus, reference, tmp_path):
    with pytest.raises(AssertionError):
        assert_same_curves(train(settings(seed=1), corpus, tmp_path).steps, reference)


def test_bf16_stays_near_fp32(corpus, reference, tmp_path):
    steps = train(settings(precision="bf16"), corpus, tmp_path).steps
    assert 1e-5 < max(abs(a.loss - b.loss) for a, b in zip(steps, reference, strict=True)) < 0.02


def test_one_rank_matches_transformers_with_adamw(released, corpus, tmp_path):
    peak = 3e-3
    config = TrainingConfig(init_from=str(released), steps=20, learning_rate=peak, precision="fp32")
    steps = train(config, corpus, tmp_path / "run").steps

    model = load_model(released)
    groups = [
        {"params": [p for p in model.parameters() if p.ndim == 2], "weight_decay": 0.1},
        {"params": [p for p in model.parameters() if p.ndim == 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.95), eps=1e-8)
    batches = training_batches(config, corpus, tmp_path / "cache")
    assert steps[0].loss == pytest.approx(loss_of(model, *batches[0]).item(), abs=1e-5)
    for record, batch in zip(steps[1:], batches, strict=True):
        cosine = 0.55 + 0.45 * math.cos(math.pi * (record.step - 2) / 18)
        rate = peak * (record.step / 2 if record.step <= 2 else cosine)
        for group in optimizer.param_groups:
            group["lr"] = rate
        optimizer.zero_grad()
        loss = loss_of(model, *batch)
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        assert record.learning_rate == pytest.approx(rate)
        assert (record.loss, record.grad_norm) == pytest.approx(
            (loss.item(), norm.item()), abs=1e-4
        )
    assert max(record.grad_norm for record in steps[1:]) > 1, "clipping never came into play"
