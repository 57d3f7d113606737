"""Small real corpora for the training tests: source files of Python's standard library."""

import hashlib
import json
import struct
import sysconfig
from pathlib import Path

import numpy as np
import psutil
import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from stack2_training.config import TrainingConfig
from stack2_training.shards import ShardManifest, TokenShard

SENTINELS = ["<|endoftext|>", "<fim_prefix>", "<fim_middle>", "<fim_suffix>", "<file_sep>", "<KEY>"]


def library_texts(package):
    folder = Path(sysconfig.get_path("stdlib")) / package
    return [text for path in sorted(folder.glob("*.py")) if (text := path.read_text("utf-8"))]


def train_tokenizer(texts, vocab_size):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size,
        special_tokens=SENTINELS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def write_shard(prefix, documents, dtype):
    """Megatron's format, version 1."""
    lengths = np.array([len(document) for document in documents], dtype=np.int32)
    offsets = (np.cumsum(lengths, dtype=np.int64) - lengths) * np.dtype(dtype).itemsize
    code, count = {np.uint16: 8, np.int32: 4}[dtype], len(documents)
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, code, count, count + 1)
    tables = lengths.tobytes() + offsets.tobytes() + np.arange(count + 1, dtype=np.int64).tobytes()
    Path(f"{prefix}.idx").write_bytes(header + tables)
    Path(f"{prefix}.bin").write_bytes(np.concatenate(documents).astype(dtype).tobytes())


def write_corpus(folder, tokenizer, shards, dtype=np.uint16):
    """`shards` lists (subset, split, texts or lists of ids). Returns the manifest's path."""
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    entries = []
    for subset, split, texts in shards:
        documents = [[*(tokenizer.encode(t).ids if isinstance(t, str) else t), 0] for t in texts]
        prefix = f"{subset}-{split}-{hashlib.sha256(repr(documents).encode()).hexdigest()[:8]}"
        write_shard(folder / prefix, documents, dtype)
        tokens = sum(map(len, documents))
        entries.append(
            TokenShard(
                subset=subset, split=split, prefix=prefix, documents=len(texts), tokens=tokens
            )
        )
    manifest = ShardManifest(
        tokenizer="tokenizer.json",
        tokenizer_fingerprint=hashlib.sha256(tokenizer.to_str().encode()).hexdigest()[:16],
        vocab_size=tokenizer.get_vocab_size(),
        end_of_document_id=0,
        shards=entries,
    )
    (folder / "manifest.json").write_text(manifest.model_dump_json())
    return folder / "manifest.json"


def settings(**changes):
    """Twenty small steps of the tiny model."""
    common = {"steps": 20, "batch_size": 4, "sequence_length": 160, "precision": "fp32"}
    return TrainingConfig(**(common | {"learning_rate": 1e-3} | changes))


def curves(steps):
    """Every loss, validation loss and gradient norm of a run."""
    values = [(step.loss, step.validation_loss, step.grad_norm) for step in steps]
    return [value for triple in values for value in triple if value is not None]


def assert_same_curves(steps, reference):
    assert [step.step for step in steps] == [step.step for step in reference]
    assert curves(steps) == pytest.approx(curves(reference), abs=1e-4)


def assert_all_end(processes):
    assert len(processes) >= 2
    _, alive = psutil.wait_procs(processes, timeout=30)
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []


def assignments(**values):
    return [f"--set=training.{key}={json.dumps(value)}" for key, value in values.items()]


def train_command(config, manifest, run_folder):
    """The arguments of `python -m stack2_training` for a run."""
    values = config.model_dump(exclude_defaults=True)
    return ["train", str(manifest), str(run_folder), *assignments(**values)]


def planned_manifest(vocab_size=49_152, **tokens):
    """A manifest with no files behind it, of so many training tokens in each subset."""
    return ShardManifest(
        tokenizer="tokenizer.json",
        tokenizer_fingerprint="abc",
        vocab_size=vocab_size,
        end_of_document_id=0,
        shards=[
            TokenShard(subset=subset, split="train", prefix=subset, documents=1, tokens=count)
            for subset, count in tokens.items()
        ],
    )
