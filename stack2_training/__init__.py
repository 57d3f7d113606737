"""Megatron-Core training on a manifest of token shards."""

import os

# Read when torch loads. Threads that spin while they wait make a busy CPU several times slower.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
