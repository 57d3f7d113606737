"""transformers' StarCoder2, as the independent implementation that ours is compared with."""

import shutil

import torch
from transformers import AutoModelForCausalLM, Starcoder2Config, Starcoder2ForCausalLM

from stack2_training.data import load_datasets
from stack2_training.processes import lone_process_group
from stack2_training.recipe import make_recipe
from stack2_training.shards import ShardManifest


def write_released_model(folder, manifest_path, tied):
    """A model as transformers saves one, with no weight at a value that would hide a mix-up."""
    torch.manual_seed(1)
    config = Starcoder2Config(
        vocab_size=ShardManifest.read(manifest_path).vocab_size,
        hidden_size=48,
        intermediate_size=80,
        num_hidden_layers=2,
        num_attention_heads=6,
        num_key_value_heads=2,
        max_position_embeddings=64,
        sliding_window=10,
        rope_theta=777.5,
        tie_word_embeddings=tied,
        bos_token_id=0,
        eos_token_id=0,
    )
    model = Starcoder2ForCausalLM(config)
    for weight in model.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    model.save_pretrained(folder, max_shard_size="100KB")
    shutil.copy(manifest_path.parent / "tokenizer.json", folder)
    (folder / "README.md").write_text("---\nlicense: bigcode-openrail-m\n---\nDo no harm.\n")
    (folder / "LICENSE.md").write_text("Use restrictions apply.\n")
    return folder


def load_model(folder):
    model, report = AutoModelForCausalLM.from_pretrained(
        folder, attn_implementation="eager", output_loading_info=True
    )
    assert not any(report.values()), report
    return model


def training_batches(config, manifest_path, cache, stage="base"):
    """Each step's (tokens, labels)."""
    manifest = ShardManifest.read(manifest_path)
    recipe = make_recipe(config, manifest, stage)
    with lone_process_group():
        samples, _ = load_datasets(recipe, manifest, manifest_path.parent, cache)
    loader = torch.utils.data.DataLoader(samples, recipe.schedule.batch_size)
    return [(batch["tokens"], batch["labels"]) for batch in loader]


def loss_of(model, tokens, labels):
    return torch.nn.functional.cross_entropy(model(tokens).logits.flatten(0, 1), labels.flatten())
