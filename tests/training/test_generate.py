import json
import shutil

import pytest

from stack2_training.cli import main
from stack2_training.config import TrainingError
from stack2_training.export import export
from stack2_training.generate import Generator
from stack2_training.train import train
from tests.training.helpers import settings, write_corpus


@pytest.fixture(scope="module")
def model(tmp_path_factory, tokenizer):
    """Trained on a corpus of a few hundred bytes until it knows it by heart."""
    folder = tmp_path_factory.mktemp("memorised")
    texts = [
        "<file_sep>token = '<KEY>'\n<file_sep>more",
        "<file_sep><fim_prefix>a.py\nx = (<fim_suffix>)\n<fim_middle>1 + 2",
    ]
    corpus = write_corpus(folder, tokenizer, [("source_code", "train", texts)])
    config = settings(steps=120, batch_size=8, sequence_length=48, learning_rate=5e-3)
    steps = train(config, corpus, folder / "run").steps
    assert [step.validation_loss for step in steps] == [None] * 121
    return str(export(folder / "run", folder / "model"))


def test_completion_runs_through_placeholders_and_stops_at_a_sentinel(model):
    assert Generator(model).generate("token =") == " '<KEY>'\n"


def test_fill_in_the_middle_from_the_command_line(model, capsys):
    assert main(["generate", model, "x = (", "--suffix", ")\n", "--path", "a.py", "--json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert (answer["text"], answer["temperature"]) == ("1 + 2", 0)


def test_sentinel_characters_in_a_prompt_are_text(model, tokenizer):
    first, *rest = Generator(model).prompt_ids("'<file_sep>'\n", None, None)
    assert first == tokenizer.token_to_id("<file_sep>")
    assert first not in rest
    assert tokenizer.decode(rest) == "'<file_sep>'\n"


def test_sampling_follows_the_seed(model):
    generator = Generator(model)
    texts = [
        generator.generate("token", temperature=5, max_new_tokens=8, seed=seed)
        for seed in (1, 1, 2)
    ]
    assert texts[0] == texts[1] != texts[2]


def test_impossible_requests(model, tmp_path):
    unwindowed = shutil.copytree(model, tmp_path / "model")
    stored = json.loads((unwindowed / "config.json").read_text())
    (unwindowed / "config.json").write_text(json.dumps(stored | {"sliding_window": None}))
    with pytest.raises(TrainingError, match="and the model 48 positions"):
        Generator(str(unwindowed)).generate("x " * 100)
    with pytest.raises(TrainingError, match="temperature"):
        Generator(model).generate("x", temperature=-1)
