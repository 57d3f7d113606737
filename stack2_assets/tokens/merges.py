"""Applies a BPE model's merges to one word, in time n log n."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from stack2_assets.curation import simd

SCRATCH_PER_ID = 4
# Above this, keeping the pairs in order is faster than looking through them all.
_MAX_SHORT_IDS = 47
# An entry of the table packs the left id, the right id and the rank, each in this many bits.
_BITS = 21
_NO_RANK = (1 << _BITS) - 1
_FILTER_BITS = 20
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Merges(NamedTuple):
    """Most pairs have no merge. `seen`, a bit filter that fits the CPU's cache, tells so."""

    byte_ids: NDArray[np.int32]
    byte_pair_ranks: NDArray[np.int32]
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
    for left in range(256):
        for right in range(256):
            rank = _rank(merges, merges.byte_ids[left], merges.byte_ids[right])
            merges.byte_pair_ranks[left, right] = rank


def build(byte_ids: NDArray[np.int32], ranked: NDArray[np.int64]) -> Merges:
    """From each byte's id, and rows of left id, right id and merged id, in order of rank."""
    if max(len(ranked), ranked.max(initial=0)) >= _NO_RANK:
        raise ValueError(f"a vocabulary may have at most {_NO_RANK:,} tokens")
    seen = np.zeros(2**_FILTER_BITS // 8, np.uint8)
    table = np.full(2 << len(ranked).bit_length(), -1, np.int64)
    merges = Merges(
        byte_ids, np.empty((256, 256), np.int32), seen, table, ranked[:, 2].astype(np.int32)
    )
    _fill(merges, ranked)
    return merges


@njit(forceinline=True)
def _rank(merges: Merges, left: int, right: int) -> int:
    pair = left << _BITS | right
    byte, bit = _filter_bit(pair)
    if merges.seen[byte] & bit:
        return int(merges.table[_slot(merges.table, pair)] & _NO_RANK)
    return _NO_RANK


@njit(forceinline=True)
def _set_rank(tree: NDArray[np.int64], at: int, rank: int) -> None:
    node, best = np.uint64(len(tree) // 2 + at), rank << 32 | at
    while node:
        tree[node] = best
        best, node = min(best, tree[node ^ np.uint64(1)]), node >> np.uint64(1)


@simd.kernel
def _merge_long(merges: Merges, ids: NDArray[np.int32], scratch: NDArray[np.int64]) -> int:
    size = len(ids)
    # A tournament: each node holds the lowest rank below it, and where that pair starts.
    tree = scratch[: 2 * size]
    following, preceding = scratch[2 * size : 3 * size], scratch[3 * size : 4 * size]
    for at in range(size):
        following[at], preceding[at] = at + 1, at - 1
        tree[size + at] = scratch[at]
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


@njit(forceinline=True)
def _merge_short(merges: Merges, ids: NDArray[np.int32], pairs: NDArray[np.int64]) -> int:
    """`alive` has a bit for each id that is left, and one for the end."""
    size, one = len(ids), np.uint64(1)
    alive = (one << np.uint64(size + 1)) - one
    while True:
        best = pairs[0]
        for each in range(1, size - 1):
            best = min(best, pairs[np.uint64(each)])
        if best >> 32 == _NO_RANK:
            break
        at = np.uint64(best & 63)
        right = at + one + np.uint64(simd.trailing_zeros(alive >> at + one))
        alive ^= one << right
        after = right + np.uint64(simd.trailing_zeros(alive >> right))
        merged = ids[at] = merges.result_by_rank[np.uint64(best >> 32)]
        pairs[right] = _NO_RANK << 32
        rank = _rank(merges, merged, ids[after]) if after < size else _NO_RANK
        pairs[at] = rank << 32 | np.int64(at)
        if at:
            before = np.uint64(63 - simd.leading_zeros(alive & (one << at) - one))
            pairs[before] = _rank(merges, ids[before], merged) << 32 | np.int64(before)
    count: int = simd.ones(alive) - 1
    for each in range(count):
        ids[each] = ids[np.uint64(simd.trailing_zeros(alive))]
        alive &= alive - one
    return count


@njit(forceinline=True)
def apply(
    merges: Merges, text: bytes, start: int, ids: NDArray[np.int32], scratch: NDArray[np.int64]
) -> int:
    """Merge the `len(ids)` bytes from `start`, lowest rank and then leftmost first, into `ids`.

    Gives the number of ids. One more byte of the text is read.
    """
    size = len(ids)
    if size == 0:
        return 0
    # Each pair's rank, with its place in the low bits.
    for at in range(size):
        byte, following = text[np.uint64(start + at)], text[np.uint64(start + at + 1)]
        ids[at] = merges.byte_ids[byte]
        scratch[at] = np.int64(merges.byte_pair_ranks[byte, following]) << 32 | at
    scratch[size - 1] = _NO_RANK << 32
    if size <= _MAX_SHORT_IDS:
        return _merge_short(merges, ids, scratch)
    return _merge_long(merges, ids, scratch)
