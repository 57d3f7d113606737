"""Stopping, dying and going on."""

import contextlib
import os
import resource
import shutil
import signal
import subprocess
import sys

import psutil
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from stack2_training.checkpoints import CheckpointInfo, find_checkpoint, list_checkpoints
from stack2_training.config import TrainingConfig, TrainingError, TrainingStopped
from stack2_training.export import export
from stack2_training.plan import plan_run
from stack2_training.resuming import left_behind
from stack2_training.runs import read_result
from stack2_training.shards import ShardManifest
from stack2_training.train import train
from tests.training.helpers import (
    assert_all_end,
    assert_same_curves,
    library_texts,
    settings,
    train_command,
    train_tokenizer,
    write_corpus,
)
from tests.training.oracle import load_model


def stop_after(step):
    return lambda record: record.step == step and os.kill(os.getpid(), signal.SIGTERM)


def saved_steps(run_folder):
    return [CheckpointInfo.read(path).step for path in list_checkpoints(run_folder)]


@contextlib.contextmanager
def running_at_step(step, config, corpus, run_folder):
    """Yields a command that is training, and every process that it has started."""
    command = [sys.executable, "-m", "stack2_training", *train_command(config, corpus, run_folder)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            assert any(line.startswith(f"step {step}/") for line in process.stderr)
            yield process, psutil.Process(process.pid).children(recursive=True)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture(scope="module")
def stopped_once(tmp_path_factory, corpus):
    folder = tmp_path_factory.mktemp("stopped")
    with pytest.raises(TrainingStopped, match="after step 7"):
        train(settings(), corpus, folder, stop_after(7))
    return folder


@pytest.fixture
def stopped(stopped_once, tmp_path):
    """A run that SIGTERM stopped after step 7."""
    return shutil.copytree(stopped_once, tmp_path / "run")


def test_killed_run_resumes_on_another_layout(corpus, reference, tmp_path):
    config = settings(tensor_parallel=2, checkpoint_every=5)
    with running_at_step(7, config, corpus, tmp_path) as (process, children):
        process.kill()
        assert_all_end(children)
    assert read_result(tmp_path) is None
    saved, seen = saved_steps(tmp_path)[-1], []

    steps = train(
        settings(pipeline_parallel=2, data_parallel=2), corpus, tmp_path, seen.append
    ).steps
    assert seen[0].step == saved + 1
    assert (steps[saved].world_size, steps[saved + 1].world_size) == (2, 4)
    assert_same_curves(steps, reference)
    board = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    plotted = {event.step: event.value for event in board.Scalars("loss")}
    assert plotted == pytest.approx({step.step: step.loss for step in steps})


def test_sigterm_to_every_process_saves_and_ends_them(corpus, reference, tmp_path):
    with running_at_step(3, settings(data_parallel=2), corpus, tmp_path) as (process, children):
        os.killpg(process.pid, signal.SIGTERM)
        last_line = process.stderr.read().splitlines()[-1]
        assert process.wait() == 143
        assert_all_end(children)
    [saved] = saved_steps(tmp_path)
    assert last_line == f"Stopped after step {saved}. Run again to resume."
    assert_same_curves(train(settings(), corpus, tmp_path).steps, reference)


def test_resume_is_exact_and_ignores_half_written_files(stopped, corpus, reference):
    half = stopped / "checkpoints" / "incomplete"
    half.mkdir()
    (half / "__0_0.distcp").write_bytes(b"cut short")
    [cache] = (stopped / "index-cache").iterdir()
    (cache / "complete").unlink()
    for index in cache.glob("*.npy"):
        index.write_bytes(b"")

    result = train(settings(checkpoint_every=4, keep_checkpoints=2), corpus, stopped)
    assert [step.loss for step in result.steps] == [step.loss for step in reference]
    assert saved_steps(stopped) == [16, 20]
    assert not half.exists()


def test_resume_in_another_precision(stopped, corpus, reference):
    with pytest.raises(TrainingStopped):
        train(settings(precision="bf16"), corpus, stopped, stop_after(10))
    losses = [step.loss for step in train(settings(), corpus, stopped).steps]
    assert losses == pytest.approx([step.loss for step in reference], abs=0.01)


def test_finished_run_is_not_trained_again(reference_run, corpus, other_corpus):
    before, seen = read_result(reference_run), []
    assert train(settings(), corpus, reference_run, seen.append) == before
    assert seen == []
    with pytest.raises(TrainingError, match="start a new run"):
        train(settings(allow_changed_data=True), other_corpus, reference_run)


def test_changed_recipe_or_tokenizer_is_refused(stopped, corpus, tmp_path):
    with pytest.raises(TrainingError, match=r"architecture.hidden_size is 64, .* is 3072"):
        train(settings(preset="3b"), corpus, stopped)
    with pytest.raises(TrainingError, match=r"schedule.steps is 20, .* is 30"):
        train(settings(steps=30), corpus, stopped)
    texts = library_texts("html")
    other = write_corpus(tmp_path, train_tokenizer(texts, 333), [("docs", "train", texts)])
    with pytest.raises(TrainingError, match="its tokenizer is"):
        train(settings(allow_changed_data=True), other, stopped)
    assert saved_steps(stopped) == [7]


def test_changed_data_needs_the_flag_and_enters_the_lineage(
    stopped, corpus, other_corpus, tmp_path
):
    with pytest.raises(TrainingError, match="allow_changed_data"):
        train(settings(), other_corpus, stopped)

    config = settings(resume_from=str(stopped), allow_changed_data=True)
    assert len(train(config, other_corpus, tmp_path / "new").steps) == 21
    lineage = CheckpointInfo.read(find_checkpoint(tmp_path / "new")).lineage
    assert [(span.first_step, span.manifest) for span in lineage] == [
        (1, ShardManifest.read(corpus)),
        (8, ShardManifest.read(other_corpus)),
    ]
    assert saved_steps(stopped) == [7]


@pytest.mark.parametrize("released", ["tied"], indirect=True)
def test_a_schedule_sized_to_the_corpus_stays_when_it_shrinks(released, tokenizer, tmp_path):
    def corpus(tokens):
        shards = [("source_code", "train", [[7 + n % 300 for n in range(tokens)]])]
        return write_corpus(tmp_path / str(tokens), tokenizer, shards)

    before, after, runs = corpus(8000), corpus(3000), tmp_path / "runs"
    config = TrainingConfig(init_from=str(released), sequence_length=2)
    with pytest.raises(TrainingStopped):
        train(config, before, runs / "old", stop_after(1))
    manifest = ShardManifest.read(after)
    assert f"resume_from={runs / 'old'} " in left_behind(config, manifest, runs / "new")
    assert left_behind(config.model_copy(update={"seed": 1}), manifest, runs / "new") is None

    config = config.model_copy(update={"resume_from": f"{runs}/old", "allow_changed_data": True})
    assert left_behind(config, manifest, runs / "new") is None
    plan = plan_run(config, manifest)
    assert (plan.steps, plan.batch_size) == (251, 16)
    for step in (2, 3):
        with pytest.raises(TrainingStopped, match=f"after step {step}"):
            train(config, after, runs / "new", stop_after(step))
        shutil.rmtree(runs / "old", ignore_errors=True)


def test_saving_forks_no_writer_that_could_die_unseen(stopped, corpus, monkeypatch):
    def fork():
        pytest.fail("Megatron waits for ever for a forked writer that was killed.")

    monkeypatch.setattr(os, "fork", fork)
    with pytest.raises(TrainingStopped):
        train(settings(), corpus, stopped, stop_after(8))
    assert saved_steps(stopped) == [7, 8]


@contextlib.contextmanager
def files_limited_to(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_is_one_line_and_leaves_the_last_checkpoint(stopped, corpus, tmp_path):
    with files_limited_to(500_000):
        with pytest.raises(TrainingError, match=r"File too large.*make room.*step-0+7\.$"):
            train(settings(checkpoint_every=1), corpus, stopped)
        with pytest.raises(TrainingError, match=r"Cannot export to .*make room"):
            export(stopped, tmp_path / "model")
    assert [path.name for path in (stopped / "checkpoints").iterdir()] == ["step-000000007"]
    export(stopped, tmp_path / "model")


@pytest.mark.parametrize("name", ["__0_0.distcp", ".metadata", "common.pt", "checkpoint.json"])
def test_a_shortened_file_is_one_line(name, stopped, corpus, tmp_path):
    [checkpoint] = list_checkpoints(stopped)
    os.truncate(checkpoint / name, (checkpoint / name).stat().st_size // 2)
    for use in (
        lambda: train(settings(), corpus, stopped),
        lambda: export(stopped, tmp_path / "m"),
    ):
        with pytest.raises(TrainingError, match=r"^Cannot read .*step-0+7 .*move it away"):
            use()


def test_a_damaged_last_checkpoint_falls_back_on_the_one_before(stopped, corpus):
    last = stopped / train(settings(), corpus, stopped).checkpoint
    for path in last.glob("*.distcp"):
        path.write_bytes(bytes(path.stat().st_size))
    with pytest.raises(TrainingError, match="fall back on step-000000007"):
        export(stopped, stopped / "model")
    shutil.rmtree(last)
    assert read_result(stopped) is None


def test_divergence_leaves_the_last_good_checkpoint(corpus, tmp_path):
    # At this rate weight decay multiplies the weights by thousands at every step.
    config = settings(learning_rate=3e4, checkpoint_every=1, keep_checkpoints=1, data_parallel=2)
    with pytest.raises(TrainingError, match="not finite at step") as error:
        train(config, corpus, tmp_path / "run")
    [checkpoint] = list_checkpoints(tmp_path / "run")
    assert str(checkpoint) in str(error.value)
    assert read_result(tmp_path / "run") is None
    model = load_model(export(checkpoint, tmp_path / "model"))
    assert model(model.dummy_inputs["input_ids"]).logits.isfinite().all()


def test_two_runs_cannot_share_a_folder(corpus, tmp_path):
    with pytest.raises(TrainingError, match="Another process is training"):
        train(settings(), corpus, tmp_path, lambda _: train(TrainingConfig(), corpus, tmp_path))
