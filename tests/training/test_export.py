"""To and from the transformers format."""

import json
import shutil

import pytest
import torch
from huggingface_hub import constants, metadata_load
from transformers import AutoTokenizer

from stack2_training.checkpoints import CheckpointInfo, find_checkpoint
from stack2_training.config import TrainingConfig, TrainingError
from stack2_training.export import export
from stack2_training.processes import lone_process_group
from stack2_training.train import train
from stack2_training.trainer import Trainer, model_parallel
from tests.training.helpers import library_texts, settings, train_tokenizer, write_corpus
from tests.training.oracle import load_model, loss_of, training_batches


def largest_logit_difference(run_folder, exported):
    """Between Megatron with the run's checkpoint and transformers with its export."""
    checkpoint, config = find_checkpoint(run_folder), settings()
    recipe = CheckpointInfo.read(checkpoint).recipe
    vocab_size, length = recipe.architecture.vocab_size, recipe.schedule.sequence_length
    assert length > recipe.context.window
    tokens = torch.randint(vocab_size, (2, length), generator=torch.Generator().manual_seed(0))
    with lone_process_group() as device, model_parallel(config, device):
        trainer = Trainer(config, recipe, device)
        trainer.load_weights(checkpoint)
        ours = trainer.chunks[0](tokens.to(device), None, None)[..., :vocab_size].cpu()
    return (ours - load_model(exported)(tokens).logits).abs().max().item()


def test_logits_match_beyond_the_window(released, corpus, tmp_path):
    layout = {"tensor_parallel": 2, "pipeline_parallel": 2}
    config = settings(init_from=str(released), steps=3, sequence_length=64, **layout)
    train(config, corpus, tmp_path / "run")
    exported = export(tmp_path / "run", tmp_path / "model")
    assert largest_logit_difference(tmp_path / "run", exported) < 1e-4

    # The comparison can tell a window that is off by one.
    stored = json.loads((exported / "config.json").read_text())
    (exported / "config.json").write_text(json.dumps(stored | {"sliding_window": 11}))
    assert largest_logit_difference(tmp_path / "run", exported) > 1e-2


def test_import_then_export_is_exact_and_keeps_the_terms(released, corpus, tmp_path):
    # At this rate the one step changes no weight.
    config = TrainingConfig(init_from=str(released), steps=1, learning_rate=1e-30, precision="fp32")
    train(config, corpus, tmp_path / "run")
    exported = export(tmp_path / "run", tmp_path / "model")
    before, after = load_model(released), load_model(exported)
    torch.testing.assert_close(after.state_dict(), before.state_dict(), rtol=0, atol=0)
    for name in ("rope_parameters", "sliding_window", "tie_word_embeddings"):
        assert getattr(after.config, name) == getattr(before.config, name)

    assert metadata_load(exported / "README.md")["license"] == "bigcode-openrail-m"
    assert (exported / "LICENSE.md").read_text() == "Use restrictions apply.\n"
    assert "Do no harm." in (exported / "BASE_MODEL_CARD.md").read_text()
    card = (exported / "README.md").read_text()
    assert "use restrictions" in card
    assert "leaves out the data that the base model was trained on" in card
    assert str(released.parent) not in card + (exported / "stack2-lineage.json").read_text()


def test_long_context_stage_continues_the_base(reference_run, corpus, tmp_path):
    config = settings(long_context_steps=2)
    with pytest.raises(TrainingError, match="finished base run"):
        train(config, corpus, tmp_path / "long", stage="long_context", base_run=tmp_path)
    result = train(config, corpus, tmp_path / "long", stage="long_context", base_run=reference_run)
    assert (result.stage, result.tokens) == ("long_context", 2 * 640)

    base = export(reference_run, tmp_path / "base")
    exported = export(tmp_path / "long", tmp_path / "model")
    stored = json.loads((exported / "config.json").read_text())
    assert (stored["max_position_embeddings"], stored["sliding_window"]) == (640, 160)
    assert (load_model(base).config.rope_parameters["rope_theta"], stored["rope_theta"]) == (
        1e5,
        1e6,
    )
    assert largest_logit_difference(tmp_path / "long", exported) < 1e-4
    lineage = json.loads((exported / "stack2-lineage.json").read_text())["lineage"]
    assert [span["stage"] for span in lineage] == ["base", "long_context"]

    shutil.copy(exported / "config.json", base)
    first = training_batches(config, corpus, tmp_path / "cache", "long_context")[0]
    assert result.steps[0].loss == pytest.approx(loss_of(load_model(base), *first).item(), abs=1e-5)


def test_exported_tokenizer_gives_the_training_ids(reference_run, tokenizer, tmp_path):
    loaded = AutoTokenizer.from_pretrained(export(reference_run, tmp_path / "model"))
    text = "def f(x):\n    return  1234 + x , 'é'<file_sep>"
    assert loaded(text).input_ids == tokenizer.encode(text).ids
    assert loaded.decode(loaded(text).input_ids) == text
    assert loaded.eos_token_id == 0


@pytest.mark.parametrize("released", ["tied"], indirect=True)
def test_a_continued_model_keeps_its_special_tokens(released, corpus, tmp_path):
    base = shutil.copytree(released, tmp_path / "base")
    roles = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "<fim_middle>"}
    roles |= dict.fromkeys(("bos_token", "eos_token"), "<|endoftext|>")
    more = {"unk_token": {"content": "<KEY>"}, "additional_special_tokens": ["<file_sep>"]}
    (base / "tokenizer_config.json").write_text(json.dumps(roles))
    (base / "special_tokens_map.json").write_text(json.dumps(more))
    train(TrainingConfig(init_from=str(base), steps=1), corpus, tmp_path / "run")
    exported = export(tmp_path / "run", tmp_path / "model")
    before, after = map(AutoTokenizer.from_pretrained, (base, exported))
    assert (after.pad_token, after.unk_token) == ("<fim_middle>", "<KEY>")
    assert set(after.all_special_tokens) == set(before.all_special_tokens) > {"<file_sep>"}
    assert after.model_max_length == 64


def test_export_replaces_only_its_own_files(reference_run, tmp_path):
    folder = export(reference_run, tmp_path / "model")
    assert export(reference_run, folder) == folder
    assert len({path.stat().st_mode for path in folder.iterdir()}) == 1
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(TrainingError, match=r"holds notes\.txt"):
        export(reference_run, folder)
    assert (folder / "notes.txt").read_text() == "mine"
    assert list(tmp_path.iterdir()) == [folder]


@pytest.mark.parametrize("released", ["tied"], indirect=True)
class TestContinuing:
    def test_shards_of_another_tokenizer_are_refused(self, released, tmp_path):
        texts = library_texts("html")
        corpus = write_corpus(tmp_path, train_tokenizer(texts, 333), [("docs", "train", texts)])
        with pytest.raises(TrainingError, match="not made with the tokenizer of"):
            train(TrainingConfig(init_from=str(released)), corpus, tmp_path / "run")

    @pytest.mark.parametrize(
        ("change", "message"),
        [
            ({"model_type": "llama"}, "model_type is 'llama'"),
            ({"rope_parameters": {"rope_type": "yarn"}}, "scales its rotary"),
            ({"num_hidden_layers": 3}, r"lack model\.layers\.2"),
            ({"intermediate_size": 40}, "does not fit"),
        ],
    )
    def test_other_models_are_refused(self, change, message, released, corpus, tmp_path):
        model = shutil.copytree(released, tmp_path / "model")
        stored = json.loads((model / "config.json").read_text())
        (model / "config.json").write_text(json.dumps(stored | change))
        with pytest.raises(TrainingError, match=message):
            train(TrainingConfig(init_from=str(model)), corpus, tmp_path / "run")

    def test_hub_name(self, released, corpus, tmp_path, monkeypatch):
        repository, commit = tmp_path / "hub" / "models--acme--coder", "c0ffee12" * 5
        shutil.copytree(released, repository / "snapshots" / commit)
        (repository / "refs").mkdir()
        (repository / "refs" / "main").write_text(commit)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)

        train(TrainingConfig(init_from="acme/coder", steps=1), corpus, tmp_path / "run")
        card = (export(tmp_path / "run", tmp_path / "model") / "README.md").read_text()
        assert f"continues `acme/coder` (`{commit}`)" in card
        with pytest.raises(TrainingError, match="acme/absent is not a folder"):
            train(TrainingConfig(init_from="acme/absent"), corpus, tmp_path / "other")
