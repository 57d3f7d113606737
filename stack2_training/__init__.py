"""Megatron-Core training on a manifest of token shards."""
