import os

import pytest

from tests.training.helpers import library_texts, settings, train_tokenizer, write_corpus

# The layouts need four devices, which a CPU can always stand in for. Set it to test on GPUs.
os.environ.setdefault("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture(scope="session")
def tokenizer():
    return train_tokenizer(library_texts("email"), vocab_size=333)  # Padded to 384.


@pytest.fixture(scope="session")
def corpus(tmp_path_factory, tokenizer):
    """The manifest of two subsets, one of them in two shards, with held-out data."""
    code = library_texts("logging")
    shards = [
        ("source_code", "train", code[:1]),
        ("source_code", "train", code[1:]),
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
