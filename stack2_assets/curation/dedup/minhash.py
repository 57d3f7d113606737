"""Shingles, MinHash signatures and exact Jaccard similarity.

A signature equals that of datasketch's `MinHash(256, seed=1, scheme="affine32")`, given the upper
32 bits of each shingle's hash.
"""

from functools import cache

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray

from stack2_assets.curation import simd, unicode
from stack2_assets.curation.simd import BLOCK_BYTES, HALF_BYTES, between
from stack2_assets.curation.unicode import code_point_at
from stack2_assets.storage.signals import Signal

SHINGLE_WORDS = 5
PERMUTATIONS = 256

_random = np.random.RandomState(1)
_MULTIPLIERS = _random.randint(0, 2**31, PERMUTATIONS, np.uint32) * np.uint32(2) + np.uint32(1)
_ADDENDS = _random.randint(0, 2**32, PERMUTATIONS, np.uint32)
_ODD = np.uint64(0x9E3779B97F4A7C15)
# Setting this bit turns no byte of a word into another one, but for capitals.
_LOWER_CASE = np.uint64(0x2020202020202020)
_VALUES_PER_PASS = 8


@cache
def _word_characters() -> NDArray[np.uint32]:
    """Each character of `\\w` in lower case, and 0 for the rest."""
    is_word = unicode.classes() & (unicode.LETTER | unicode.DIGIT) > 0
    is_word[ord("_")] = True
    return np.where(is_word, unicode.lower_case(), np.uint32(0))


@njit(inline="always")
def mix(value: np.uint64) -> np.uint64:
    value = (value ^ value >> np.uint64(32)) * _ODD
    return value ^ value >> np.uint64(29)


@njit(forceinline=True)
def _respell(text: bytes, folded: NDArray[np.uint32]) -> NDArray[np.uint8]:
    """Turn each wide character into a zero, or into its lower case as bytes from 0xE0 up."""
    out = np.empty(2 * len(text), np.uint8)
    at = count = 0
    while at < len(text) - BLOCK_BYTES:
        simd.copy_half(out, count, text, at)
        narrow = min(simd.trailing_zeros(between(text, at, 0x80, 0xFF)), HALF_BYTES)
        at, count = at + narrow, count + narrow
        if narrow < HALF_BYTES:
            point, at = code_point_at(text, at)
            lower = folded[point]
            for shift in range(0, 20 if lower >= 0x80 else 1, 5):
                out[count] = 0xE0 | lower >> shift & 31 if lower >= 0x80 else lower
                count += 1
    out[count : count + BLOCK_BYTES] = 0
    return out[: count + BLOCK_BYTES]


@njit(forceinline=True)
def _word_edges(text: NDArray[np.uint8]) -> NDArray[np.int32]:
    """The start and the end of each word, in turn."""
    edges = np.empty(len(text), np.int32)
    count, carry = 0, np.uint64(0)
    for block in range(0, len(text) - BLOCK_BYTES + 1, BLOCK_BYTES):
        inside = simd.ascii_letters(text, block) | between(text, block, 48, 57)
        inside |= between(text, block, 95, 95) | between(text, block, 0x80, 0xFF)
        changes, carry = inside ^ (inside << np.uint64(1) | carry), inside >> np.uint64(63)
        while changes:
            offset, changes = simd.pop_lowest(changes)
            edges[np.uint64(count)] = block + offset
            count += 1
    return edges[:count]


@njit(forceinline=True)
def _word_hash(text: NDArray[np.uint8], start: int, end: int) -> np.uint64:
    # Most words have two chunks at most, and those take no branch. The last may overlap.
    mask = simd.first_bytes(end - start)
    value = mix((simd.eight_bytes(text, start) | _LOWER_CASE) & mask)
    for at in range(start + 8, end - 8, 8):
        value = mix(value + (simd.eight_bytes(text, at) | _LOWER_CASE))
    last = (simd.eight_bytes(text, max(start, end - 8)) | _LOWER_CASE) & mask
    return np.uint64(mix(value + last) + np.uint64(end - start))


@njit(cache=True)
def _shingles(padded: bytes, folded: NDArray[np.uint32]) -> NDArray[np.uint64]:
    text = _respell(padded, folded)
    edges = _word_edges(text)
    hashes = np.empty(len(edges) // 2, np.uint64)
    for word in range(len(hashes)):
        hashes[word] = _word_hash(text, edges[2 * word], edges[2 * word + 1])
    count = max(len(hashes) - SHINGLE_WORDS + 1, 0)
    for index in range(count):
        value = np.uint64(0)
        for offset in range(SHINGLE_WORDS):
            value = value * _ODD + hashes[index + offset]
        hashes[index] = mix(value)
    return hashes[:count]


def shingles(text: bytes) -> NDArray[np.uint64]:
    """A hash of each run of five lower-cased words, in order. Shorter texts have none."""
    return _shingles(text + simd.PADDING, _word_characters())


@njit(cache=True)
def _signature(
    hashes: NDArray[np.uint64], multipliers: NDArray[np.uint32], addends: NDArray[np.uint32]
) -> NDArray[np.uint32]:
    values = np.empty(len(hashes) + _VALUES_PER_PASS, np.uint32)
    # Code repeats itself, and a repeated shingle changes no minimum. Each slot starts with a
    # value that cannot belong in it.
    mask = 1023 if len(hashes) < 1024 else 32_767
    recent = np.arange(1, mask + 2, dtype=np.uint32)
    count = 0
    for index in range(len(hashes)):
        # MurmurHash3's finalizer. Numba widens every result, hence the casts.
        value = np.uint32(hashes[index] >> np.uint64(32))
        value = np.uint32(np.uint32(value ^ value >> 16) * np.uint32(0x85EBCA6B))
        value = np.uint32(np.uint32(value ^ value >> 13) * np.uint32(0xC2B2AE35))
        value = np.uint32(value ^ value >> 16)
        values[count] = value
        count += recent[value & mask] != value
        recent[value & mask] = value
    lowest = np.full(PERMUTATIONS, 0xFFFFFFFF, np.uint32)
    values[count : count + _VALUES_PER_PASS] = values[0]
    for first in range(0, count, _VALUES_PER_PASS):
        for each in range(PERMUTATIONS):
            best = lowest[each]
            for index in range(_VALUES_PER_PASS):
                value = values[np.uint64(first + index)]
                best = min(best, np.uint32(multipliers[each] * value + addends[each]))
            lowest[each] = best
    return lowest


def signature(text: bytes) -> NDArray[np.uint32] | None:
    hashes = shingles(text)
    return _signature(hashes, _MULTIPLIERS, _ADDENDS) if len(hashes) else None


def shingle_set(text: bytes) -> NDArray[np.uint64]:
    hashes = np.sort(shingles(text))
    return hashes[np.concatenate([[True], hashes[1:] != hashes[:-1]])] if len(hashes) else hashes


@njit(cache=True)
def jaccard(left: NDArray[np.uint64], right: NDArray[np.uint64]) -> float:
    """Of two results of `shingle_set`."""
    i = j = shared = 0
    while i < len(left) and j < len(right):
        a, b = left[i], right[j]
        shared += a == b
        i += a <= b
        j += b <= a
    return shared / (len(left) + len(right) - shared)


def _measure(text: bytes) -> tuple[bytes | None]:
    values = signature(text)
    return (None if values is None else values.tobytes(),)


MINHASH = Signal("minhash", 2, _measure, {"signature": pl.Binary()})
