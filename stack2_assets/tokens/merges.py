"""Applies a BPE model's merges to one word, in time n log n."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

SCRATCH_PER_ID = 4
# An entry of the table packs the left id, the right id and the rank, each in this many bits.
_BITS = 21
_NO_RANK = 2**_BITS - 1
_FILTER_BITS = 20
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Merges(NamedTuple):
    """Most pairs have no merge. `seen`, a bit filter that fits the CPU's cache, tells so."""

    seen: NDArray[np.uint8]
    table: NDArray[np.int64]
    result_by_rank: NDArray[np.int32]


@njit(forceinline=True)
def _hash(pair: int) -> np.uint64:
    return np.uint64(pair) * _ODD >> np.uint64(32)


@njit(forceinline=True)
def _filter_bit(pair: int) -> tuple[np.uint64, np.uint64]:
    bit = _hash(pair) >> np.uint64(32 - _FILTER_BITS)
    return bit >> np.uint64(3), np.uint64(1) << (bit & np.uint64(7))


@njit(forceinline=True)
def _slot(table: NDArray[np.int64], pair: int) -> np.uint64:
    """The place that holds this pair or is free for it."""
    mask = np.uint64(len(table) - 1)
    slot = _hash(pair) & mask
    while table[slot] >> _BITS != pair and table[slot] >= 0:
        slot = slot + np.uint64(1) & mask
    return slot


@njit(cache=True)
def _fill(merges: Merges, ranked: NDArray[np.int64]) -> None:
    for rank in range(len(ranked)):
        pair = ranked[rank, 0] << _BITS | ranked[rank, 1]
        byte, bit = _filter_bit(pair)
        merges.seen[byte] |= bit
        merges.table[_slot(merges.table, pair)] = pair << _BITS | rank


def build(ranked: NDArray[np.int64]) -> Merges:
    """From rows of left id, right id and merged id, in order of rank."""
    if max(len(ranked), ranked.max(initial=0)) >= _NO_RANK:
        raise ValueError(f"a vocabulary may have at most {_NO_RANK:,} tokens")
    seen = np.zeros(2**_FILTER_BITS // 8, np.uint8)
    table = np.full(2 << len(ranked).bit_length(), -1, np.int64)
    merges = Merges(seen, table, ranked[:, 2].astype(np.int32))
    _fill(merges, ranked)
    return merges


@njit(forceinline=True)
def _rank(merges: Merges, left: int, right: int) -> int:
    pair = np.int64(left) << _BITS | np.int64(right)
    byte, bit = _filter_bit(pair)
    if merges.seen[byte] & bit:
        return merges.table[_slot(merges.table, pair)] & _NO_RANK
    return _NO_RANK


@njit(forceinline=True)
def _set_rank(tree: NDArray[np.int64], at: int, rank: int) -> None:
    node, best = np.uint64(len(tree) // 2 + at), rank << 32 | at
    while node:
        tree[node] = best
        best, node = min(best, tree[node ^ np.uint64(1)]), node >> np.uint64(1)


@njit(cache=True, _nrt=False)
def apply(merges: Merges, ids: NDArray[np.int32], scratch: NDArray[np.int64]) -> int:
    """Merge in place, lowest rank and then leftmost first. Gives the new length."""
    size = len(ids)
    if size < 2:
        return size
    # A tournament: each node holds the lowest rank below it, and where that pair starts.
    tree = scratch[: 2 * size]
    following, preceding = scratch[2 * size : 3 * size], scratch[3 * size : 4 * size]
    for at in range(size):
        following[at], preceding[at] = at + 1, at - 1
        rank = _rank(merges, ids[at], ids[at + 1]) if at + 1 < size else _NO_RANK
        tree[size + at] = rank << 32 | at
    for node in range(size - 1, 0, -1):
        tree[node] = min(tree[2 * node], tree[2 * node + 1])
    while tree[1] >> 32 != _NO_RANK:
        at = tree[1] & 0xFFFFFFFF
        before, right = preceding[at], following[at]
        after = following[at] = following[right]
        ids[at], ids[right] = merges.result_by_rank[tree[1] >> 32], -1
        _set_rank(tree, right, _NO_RANK)
        _set_rank(tree, at, _rank(merges, ids[at], ids[after]) if after < size else _NO_RANK)
        if before >= 0:
            _set_rank(tree, before, _rank(merges, ids[before], ids[at]))
        if after < size:
            preceding[after] = at
    count = 0
    for at in range(size):
        ids[count] = ids[at]
        count += ids[at] >= 0
    return count
