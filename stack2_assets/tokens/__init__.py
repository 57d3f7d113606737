"""From documents to Megatron token shards."""
