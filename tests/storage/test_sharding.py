import random

import polars as pl

from stack2_assets.hashing import record_id
from stack2_assets.storage.sharding import hash_shards, shard_key


def files(seed, count):
    chance, rows = random.Random(seed), []
    for number in range(count):
        repo = f"r{chance.randrange(40)}"
        record = record_id("source_code", "", "", repo, str(number).encode())
        rows.append((repo, record, shard_key("", repo, record), chance.randrange(1, 400)))
    schema = {"repo": pl.String, "record_id": pl.String, "shard_key": pl.UInt64, "size": pl.Int64}
    return pl.DataFrame(rows, schema, orient="row")


def test_shards_are_bounded_and_split_only_a_repository_that_cannot_fit():
    for seed in range(10):
        rows = files(seed, 500)
        shards = hash_shards(rows, "size", 3000)
        assert sorted(pl.concat(shards)["record_id"]) == sorted(rows["record_id"])
        assert max(shard["size"].sum() for shard in shards) <= 3000
        for repo, size in rows.group_by("repo").agg(pl.sum("size")).iter_rows():
            assert (sum(repo in shard["repo"] for shard in shards) > 1) == (size > 3000)


def test_one_more_file_changes_one_shard():
    for seed in range(10):
        before, after = (
            {tuple(shard["record_id"]) for shard in hash_shards(files(seed, count), "size", 3000)}
            for count in (500, 501)
        )
        assert len(before - after) <= 1 < len(before)
