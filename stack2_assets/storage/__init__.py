"""The workspace on disk, and the machinery that fills it shard by shard."""
