import os
import shutil

import pytest

from tests.support import Stack, code, write
from tests.training.helpers import library_texts, settings, train_tokenizer, write_corpus

# The layouts need four devices, which a CPU can always stand in for. Set it to test on GPUs.
os.environ.setdefault("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture(scope="session")
def tokenizer():
    return train_tokenizer(library_texts("email"), vocab_size=333)  # Padded to 384.


@pytest.fixture(scope="session")
def corpus(tmp_path_factory, tokenizer):
    """The manifest of two subsets, one of them in two shards, with held-out data."""
    texts = library_texts("logging")
    shards = [
        ("source_code", "train", texts[:1]),
        ("source_code", "train", texts[1:]),
        ("docs", "train", library_texts("urllib")),
        ("source_code", "validation", library_texts("json")),
    ]
    return write_corpus(tmp_path_factory.mktemp("corpus"), tokenizer, shards)


@pytest.fixture(scope="session")
def other_corpus(tmp_path_factory, tokenizer):
    shards = [("source_code", "train", library_texts("html"))]
    return write_corpus(tmp_path_factory.mktemp("other-corpus"), tokenizer, shards)


@pytest.fixture(scope="session")
def reference_run(tmp_path_factory, corpus):
    """The folder of an uninterrupted run on one rank."""
    from stack2_training.train import train

    folder = tmp_path_factory.mktemp("reference")
    train(settings(), corpus, folder)
    return folder


@pytest.fixture(scope="session")
def reference(reference_run):
    from stack2_training.runs import read_result

    return read_result(reference_run).steps


@pytest.fixture(scope="session", params=["tied", "untied"])
def released(request, tmp_path_factory, corpus):
    from tests.training.oracle import write_released_model

    folder = tmp_path_factory.mktemp(request.param)
    return write_released_model(folder, corpus, tied=request.param == "tied")


@pytest.fixture(scope="session")
def tokenized_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenized")
    sources = [write(folder / f"r{n}", {"main.py": code(n, 20)}) for n in range(12)]
    small = {"training.steps": 6, "training.batch_size": 2, "training.sequence_length": 32}
    held_out = {"tokenizer.vocab_size": 400, "documents.validation_share": 0.3}
    stack = Stack(folder / "workspace")
    stack.run(*sources, until="tokens", settings=small | held_out)
    return stack


@pytest.fixture
def tokenized(tokenized_once, tmp_path):
    """A workspace with shards, under a name that a shell or Kubernetes could take for more."""
    return Stack(shutil.copytree(tokenized_once.root, tmp_path / "it's $(HOME) 100%j"))


@pytest.fixture(scope="session")
def trained(tokenized_once, tmp_path_factory):
    """The same workspace after `stack2 train` on one rank."""
    stack = Stack(shutil.copytree(tokenized_once.root, tmp_path_factory.mktemp("trained") / "out"))
    stack.json("train")
    return stack
