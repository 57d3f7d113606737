from collections import Counter

import numpy as np
import pytest
import torch

from stack2_training.config import TrainingError
from stack2_training.plan import plan_run
from stack2_training.shards import ShardManifest
from stack2_training.train import train
from tests.training.helpers import settings, write_corpus, write_shard
from tests.training.oracle import training_batches


def tokens_seen(config, corpus, tmp_path):
    batches = training_batches(config, corpus, tmp_path / "cache")
    return Counter(torch.cat([tokens for tokens, _ in batches]).flatten().tolist())


def test_blend_achieves_the_planned_shares(tokenizer, tmp_path):
    shards = [
        ("code", "train", [[10] * 999] * 6),
        ("docs", "train", [[11] * 999]),
        ("scrap", "train", [[12] * 4]),  # Shorter than one sequence.
        ("unwanted", "train", [[13] * 999]),
        ("code", "validation", [[14] * 999]),
    ]
    corpus = write_corpus(tmp_path, tokenizer, shards)
    config = settings(steps=100, sequence_length=32, subset_weights={"docs": 3, "unwanted": 0})
    plan, seen = plan_run(config, ShardManifest.read(corpus)), tokens_seen(config, corpus, tmp_path)
    assert plan.subsets["docs"].epochs == pytest.approx(3 * plan.subsets["code"].epochs)
    assert seen[10] / plan.tokens == pytest.approx(plan.subsets["code"].share, abs=0.005)
    assert seen[11] / 1000 == pytest.approx(plan.subsets["docs"].epochs, abs=0.05)
    assert seen[13] == seen[14] == 0


def test_no_document_repeats_within_an_epoch_of_many_shards(tokenizer, tmp_path):
    """More shards than stay open at a time."""
    shards = [("code", "train", [[token] * 15]) for token in range(10, 310)]
    corpus = write_corpus(tmp_path, tokenizer, shards, dtype=np.int32)
    seen = tokens_seen(settings(steps=74, sequence_length=16), corpus, tmp_path)
    assert seen.pop(0) == len(seen) == 74 * 4
    assert set(seen.values()) == {15}


def test_shards_that_are_not_the_manifests_are_refused(tokenizer, tmp_path):
    corpus = write_corpus(tmp_path / "shards", tokenizer, [("code", "train", [[10] * 9])])
    prefix = corpus.parent / ShardManifest.read(corpus).shards[0].prefix
    for documents, message in [([[10] * 11], "not the one in"), ([[333] * 10], "beyond the vocab")]:
        write_shard(prefix, documents, np.uint16)
        with pytest.raises(TrainingError, match=message):
            train(settings(), corpus, tmp_path / "run")
    prefix.with_suffix(".bin").write_bytes(b"\1\0")
    with pytest.raises(TrainingError, match="damaged"):
        train(settings(), corpus, tmp_path / "run")
    prefix.with_suffix(".bin").unlink()
    with pytest.raises(TrainingError, match="which is missing"):
        train(settings(), corpus, tmp_path / "run")


def test_training_learns_and_writes_nothing_beside_the_shards(corpus, reference):
    assert reference[-1].validation_loss < reference[0].validation_loss - 0.5
    assert {path.suffix for path in corpus.parent.iterdir()} == {".bin", ".idx", ".json"}
    assert [path.name for path in corpus.parent.glob("*/*")] == []
