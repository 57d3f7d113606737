"""Cuts rows into byte-bounded shards."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np
import polars as pl
import xxhash

# Each row costs time whatever its size, and this keeps a shard of tiny files from growing huge.
ROW_OVERHEAD_BYTES = 1_024
_RECORD_BITS = 24

Item = TypeVar("Item")


def shard_key(host: str, repo: str, record_id: str) -> int:
    """Sorting by this key keeps a repository's files together, in a random order."""
    repository = xxhash.xxh3_64_intdigest(f"{host}\0{repo.lower()}".encode())
    return repository >> _RECORD_BITS << _RECORD_BITS | int(record_id[: _RECORD_BITS // 4], 16)


def batches(rows: pl.DataFrame, size_column: str, limit: int) -> list[pl.DataFrame]:
    """Consecutive runs of rows, for work whose result does not depend on the cuts."""
    weight = pl.col(size_column) + ROW_OVERHEAD_BYTES
    numbered = rows.with_columns(_batch=(weight.cum_sum() - weight) // limit)
    return numbered.partition_by("_batch", include_key=False)


def hash_shards(rows: pl.DataFrame, size_column: str, limit: int) -> list[pl.DataFrame]:
    """Halve the space of shard keys until each part fits, so that a new row moves no other cut."""
    rows = rows.sort("shard_key", "record_id")
    keys = rows["shard_key"].to_numpy()
    offsets = np.concatenate([[0], rows[size_column].cum_sum().to_numpy()])

    def split(start: int, end: int) -> Iterator[pl.DataFrame]:
        first, last = int(keys[start]), int(keys[end - 1])
        if offsets[end] - offsets[start] <= limit or first == last:
            yield rows[start:end]
            return
        bit = (first ^ last).bit_length() - 1
        middle = int(np.searchsorted(keys, np.uint64(last >> bit << bit)))
        yield from split(start, middle)
        yield from split(middle, end)

    return list(split(0, rows.height)) if rows.height else []


def pack(items: Sequence[Item], sizes: Sequence[int], limit: int) -> list[list[Item]]:
    """Group small pieces of work, so that a small corpus needs no pool of processes."""
    groups: list[list[Item]] = []
    room = 0
    for item, size in zip(items, sizes, strict=True):
        if not groups or size > room:
            groups.append([])
            room = limit
        groups[-1].append(item)
        room -= size
    return groups
