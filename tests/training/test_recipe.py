"""The paper's figures, and what can be settled without training."""

import json
from dataclasses import replace

import pytest
import torch
from transformers import Starcoder2Config, Starcoder2ForCausalLM

from stack2_training.config import TrainingConfig, TrainingError
from stack2_training.hardware import flops_per_token, kg_co2, known_gpu
from stack2_training.job import prepare_job
from stack2_training.metrics import Recorder
from stack2_training.model import build_chunks, transformer_config
from stack2_training.plan import plan_run
from stack2_training.pretrained import parse_config, render_config
from stack2_training.processes import lone_process_group
from stack2_training.recipe import make_recipe
from stack2_training.runs import check_trainable, run_id
from stack2_training.shards import ShardManifest
from stack2_training.trainer import model_parallel
from tests.training.helpers import planned_manifest, settings

THE_STACK = planned_manifest(source_code=600 * 10**9, docs=22 * 10**9)
PARAMETERS = {"3b": 3_030_371_328, "7b": 7_173_923_840, "15b": 15_957_889_024}


def paper_recipe(preset, stage="base"):
    return make_recipe(TrainingConfig(preset=preset), THE_STACK, stage)


@pytest.mark.parametrize("preset", PARAMETERS)
def test_parameters_by_formula_and_in_transformers(preset):
    recipe = paper_recipe(preset)
    with torch.device("meta"):
        config = Starcoder2Config(**render_config(recipe.architecture, recipe.context, 0))
        counted = Starcoder2ForCausalLM(config).num_parameters()
    assert recipe.architecture.parameters == counted == PARAMETERS[preset]


@pytest.mark.parametrize("preset", PARAMETERS)
def test_parameters_in_megatron(preset):
    recipe, config = paper_recipe(preset), TrainingConfig()
    with lone_process_group() as device, model_parallel(config, device), torch.device("meta"):
        [model] = build_chunks(transformer_config(config, recipe, torch.bfloat16, False), recipe)
    assert sum(weight.numel() for weight in model.parameters()) == PARAMETERS[preset]


@pytest.mark.parametrize("preset", PARAMETERS)
def test_exported_config_agrees_with_the_released_one(preset, samples):
    path = samples / "tokenizer" / "configs" / f"starcoder2-{preset}.config.json"
    released = {"tie_word_embeddings": True} | json.loads(path.read_text())
    recipe = paper_recipe(preset, "long_context")
    ours = render_config(recipe.architecture, recipe.context, 0)
    # The released 15B inherits a base stage at a tenth of the intended RoPE base.
    theta = released["rope_theta"] * (10 if preset == "15b" else 1)
    assert ours.pop("rope_theta") == pytest.approx(theta, rel=1e-6)
    assert ours == {key: released[key] for key in ours}
    context = replace(recipe.context, rope_base=released["rope_theta"])
    assert parse_config(released) == (recipe.architecture, context)


@pytest.mark.parametrize(
    ("preset", "tokens", "long_rate"),
    [("3b", 3.1e12, 3e-5), ("7b", 3.5e12, 2e-5), ("15b", 4.1e12, 3e-5)],
)
def test_schedules_are_the_papers(preset, tokens, long_rate):
    base, long = paper_recipe(preset), paper_recipe(preset, "long_context")
    assert (base.tokens, long.tokens) == pytest.approx((tokens, 200e9), rel=0.05)
    assert (base.schedule.learning_rate, long.schedule.learning_rate) == (3e-4, long_rate)
    assert (base.schedule.sequence_length, long.schedule.sequence_length) == (4096, 16_384)
    assert (base.warmup_steps, base.context.rope_base, long.context.window) == (1000, 1e5, 4096)


@pytest.mark.parametrize(
    ("preset", "device", "hours", "intensity", "kg", "tokens", "mfu"),
    [
        ("3b", "NVIDIA A100-SXM4-80GB", 97_120, 0.386, 14_995.33, 3.1e12, 0.517),
        ("7b", "NVIDIA H100 80GB HBM3", 145_152, 0.2925, 28_021.6, 3.5e12, 0.292),
    ],
)
def test_the_papers_co2_and_mfu(preset, device, hours, intensity, kg, tokens, mfu):
    gpu = known_gpu(device)
    assert kg_co2(hours, gpu.watts, intensity) == pytest.approx(kg, abs=0.01)
    achieved = tokens * flops_per_token(paper_recipe(preset)) / (hours * 3600)
    assert achieved / gpu.peak_flops == pytest.approx(mfu, abs=0.001)


def test_records_on_gpus_add_up_hours_and_co2(corpus, tmp_path, monkeypatch):
    clock = iter([0, 3600, 10_800])
    monkeypatch.setattr("stack2_training.metrics.monotonic", lambda: next(clock))
    job = prepare_job(settings(data_parallel=2, kg_co2_per_kwh=0.5), corpus, tmp_path)
    recorder = Recorder(job, "NVIDIA A100", lambda record: None)
    for step in (1, 2):
        recorder.record(step, 1.0, None, 1e-3, 1.0, seconds=0.5)
    last = recorder.checkpoint()[-1]
    recorder.close()
    assert (last.tokens_per_second, last.gpu_hours, last.kg_co2) == pytest.approx((1280, 6, 1.2))
    assert last.mfu == pytest.approx(1280 * 6 * job.recipe.architecture.parameters / 624e12)


def test_run_id_follows_recipe_and_data_but_not_layout():
    same = [settings(), settings(tensor_parallel=2, recompute=True), settings(long_context_steps=9)]
    assert len({run_id(config, THE_STACK) for config in same}) == 1
    different = [
        run_id(settings(), THE_STACK),
        run_id(settings(), planned_manifest(source_code=5)),
        run_id(settings(seed=1), THE_STACK),
        run_id(settings(subset_weights={"docs": 2}), THE_STACK),
        run_id(settings(resume_from="earlier"), THE_STACK),
        run_id(settings(long_context_steps=9), THE_STACK, "long_context"),
        run_id(settings(long_context_steps=9, steps=21), THE_STACK, "long_context"),
    ]
    assert len(set(different)) == len(different)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tensor_parallel": 4}, "tensor_parallel is 4: it must divide the 2 key-value heads"),
        ({"pipeline_parallel": 4}, "the 30 layers"),
        ({"pipeline_parallel": 2, "pipeline_chunks": 2}, "pipeline_chunks is 4"),
        ({"pipeline_chunks": 2}, "needs a pipeline_parallel"),
        ({"data_parallel": 3}, "the 640 sequences"),
        ({"data_parallel": 64}, "long-context stage .* the 160 sequences"),
        ({"data_parallel": 160, "micro_batch_size": 3}, "the 4 sequences"),
        ({"data_parallel": 8, "nodes": 3}, "the 8 processes"),
        ({"tensor_parallel": 2, "sequence_length": 33}, "the 33 tokens"),
        ({"subset_weights": {"cod": 2}}, "names cod"),
        ({"subset_weights": {"source_code": 0, "docs": 0}}, "nothing to train on"),
        ({"init_from": "./nowhere"}, "neither a folder nor a hub name"),
    ],
)
def test_mistakes_are_refused_before_training(changes, message):
    for check in (check_trainable, plan_run):
        with pytest.raises(TrainingError, match=message):
            check(TrainingConfig(preset="3b", **changes), THE_STACK)


def test_the_papers_schedule_on_a_small_corpus_must_be_asked_for():
    small = planned_manifest(source_code=10**9)
    with pytest.raises(TrainingError, match="3,146 times"):
        check_trainable(TrainingConfig(preset="3b"), small)
    check_trainable(TrainingConfig(preset="3b", steps=1_200_000), small)
    check_trainable(TrainingConfig(preset="3b"), THE_STACK)


@pytest.mark.parametrize("tokens", [10**4, 10**6, 10**9])
def test_a_continued_model_gets_one_gentle_pass(tokens, released, corpus):
    manifest = planned_manifest(ShardManifest.read(corpus).vocab_size, source_code=tokens)
    recipe = make_recipe(TrainingConfig(init_from=str(released)), manifest)
    assert tokens <= recipe.tokens < tokens + recipe.tokens_per_step
    assert recipe.schedule.learning_rate == 2e-5
    assert (recipe.context.rope_base, recipe.context.window) == (777.5, 10)


@pytest.mark.parametrize(("preset", "length"), [("tiny", 1024), ("tiny", 32), ("3b", 2048)])
def test_the_window_and_the_long_context_follow_the_base_length(preset, length):
    config = TrainingConfig(preset=preset, sequence_length=length)
    base, long = (make_recipe(config, THE_STACK, stage) for stage in ("base", "long_context"))
    assert base.context.window == long.context.window == length
    assert long.context.positions == long.schedule.sequence_length == 4 * length


def test_the_plan_says_what_does_not_fit_and_what_a_resume_needs():
    def plan(**settings):
        return plan_run(TrainingConfig(**settings), THE_STACK)

    assert "base stage does not fit" in plan(preset="15b").describe()
    [warning] = plan(preset="15b", tensor_parallel=4).warnings
    assert "long_context stage does not fit" in warning
    assert plan(preset="15b", tensor_parallel=4, recompute=True).warnings == []
    split = plan(preset="3b", tensor_parallel=2, data_parallel=64, long_context=False)
    assert split.host_gib_to_resume == pytest.approx(12 * PARAMETERS["3b"] / 2 / 2**30, rel=1e-3)


def test_the_plans_columns_stay_apart():
    plan = plan_run(TrainingConfig(preset="3b", steps=10**6), planned_manifest(source_code=1000))
    assert plan.describe().split()[-4:] == ["source_code", "1,000", "100.0%", "2,621,440,000.00"]


def test_planned_memory_answers_to_the_layout():
    def gib(**layout):
        return plan_run(TrainingConfig(preset="15b", **layout), THE_STACK).memory_gib_per_gpu

    weights_and_optimizer = 18 * PARAMETERS["15b"] / 2**30
    assert weights_and_optimizer < gib(recompute=True) < weights_and_optimizer + 6 < gib()
    assert gib(tensor_parallel=4) == pytest.approx(gib() / 4)
    assert gib(tensor_parallel=4, data_parallel=256) < 40 < gib(tensor_parallel=4)
    assert gib(pipeline_parallel=4) < gib(pipeline_parallel=4, pipeline_chunks=2) < gib() / 2
