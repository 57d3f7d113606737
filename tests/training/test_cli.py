import json
import subprocess
import sys

import pytest

from stack2_training.cli import main
from stack2_training.config import TrainingConfig
from stack2_training.runs import read_result


def test_train_then_export(corpus, tmp_path, capsys):
    file, run = tmp_path / "stack2.yaml", tmp_path / "run"
    file.write_text("dedup: {threshold: 0.8}\ntraining: {steps: 9, batch_size: 2}\n")
    assert main(["train", str(corpus), str(run), f"--config={file}", "--set=training.steps=2"]) == 0
    output, result = capsys.readouterr(), read_result(run)
    assert output.out == f"{run / result.checkpoint}\n"
    assert [line[:8] for line in output.err.splitlines()] == ["step 0/2", "step 1/2", "step 2/2"]
    assert result.tokens == 2 * 2 * 128

    assert main(["export", str(run), str(tmp_path / "model")]) == 0
    assert (tmp_path / "model" / "model.safetensors").is_file()


def test_dry_run_needs_no_torch_and_writes_nothing(corpus, tmp_path):
    code = "import sys; sys.modules['torch'] = None; from stack2_training.cli import main; main()"
    command = [sys.executable, "-c", code, "train", corpus, tmp_path / "run", "--dry-run"]
    command += ["--set=preset=7b", "--set=tensor_parallel=4", "--set=steps=1000000"]
    plan = json.loads(subprocess.check_output([*command, "--json"]))
    assert (plan["world_size"], plan["tokens"]) == (4, 10**6 * 864 * 4096)
    assert sum(subset["share"] for subset in plan["subsets"].values()) == pytest.approx(1)
    assert f"{plan['parameters']:,}" in subprocess.check_output(command, text=True)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train absent.json run", "Cannot read the manifest"),
        ("train CORPUS run --set stepz=1", "training.stepz"),
        ("train CORPUS run --set steps=0", "training.steps"),
        ("train CORPUS run --set steps", "KEY=VALUE"),
        ("train CORPUS run --set steps=[", "Cannot read the settings"),
        ("train CORPUS run --config absent.yaml", "Cannot read the settings"),
        ("train CORPUS run --set tensor_parallel=3", "must divide"),
        ("train CORPUS run --set data_parallel=2 --set nodes=2", "torchrun"),
        ("train CORPUS run --set resume_from=absent", "holds no checkpoint"),
        ("train CORPUS run --set resume_from=absent --dry-run", "holds no checkpoint"),
        ("train CORPUS run --set preset=3b --dry-run", "would repeat this corpus"),
        ("train CORPUS run --stage long_context", "finished base run"),
        ("export . model", "holds no checkpoint"),
        ("generate . x", "config.json"),
    ],
)
def test_a_mistake_is_one_line_and_exit_2(
    arguments, message, corpus, tmp_path, capsys, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert main([str(corpus) if word == "CORPUS" else word for word in arguments.split()]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line


def test_every_setting_is_described():
    assert [name for name, f in TrainingConfig.model_fields.items() if not f.description] == []
