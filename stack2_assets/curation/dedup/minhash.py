"""Shingles, MinHash signatures and exact Jaccard similarity.

A signature equals that of datasketch's `MinHash(256, seed=1, scheme="affine32")`, given the upper
32 bits of each shingle's hash.
"""

from functools import cache

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray

from stack2_assets.curation import unicode
from stack2_assets.curation.unicode import code_point_at
from stack2_assets.storage.signals import Signal

SHINGLE_WORDS = 5
PERMUTATIONS = 256

_random = np.random.RandomState(1)
_MULTIPLIERS = _random.randint(0, 2**31, PERMUTATIONS, np.uint32) * np.uint32(2) + np.uint32(1)
_ADDENDS = _random.randint(0, 2**32, PERMUTATIONS, np.uint32)
_ODD = np.uint64(0x9E3779B97F4A7C15)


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


@njit(cache=True)
def _shingles(text: bytes, folded: NDArray[np.uint32]) -> NDArray[np.uint64]:
    words = np.empty(len(text) // 2 + 2, np.uint64)
    count, at, word = 0, 0, np.uint64(0)
    while at < len(text):
        point, at = code_point_at(text, at)
        character = np.uint64(folded[point])
        # Written without branches: word ends are too irregular to predict.
        words[count] = word
        count += (character == 0) & (word != 0)
        word = (word * _ODD + character) & (np.uint64(0) - np.uint64(character != 0))
    words[count] = word
    count += word != 0
    shingles = np.empty(max(count - SHINGLE_WORDS + 1, 0), np.uint64)
    for index in range(count):
        words[index] = mix(words[index])
    for index in range(len(shingles)):
        value = np.uint64(0)
        for offset in range(SHINGLE_WORDS):
            value = value * _ODD + words[index + offset]
        shingles[index] = mix(value)
    return shingles


def shingles(text: bytes) -> NDArray[np.uint64]:
    """A hash of each run of five lower-cased words, in order. Shorter texts have none."""
    return _shingles(text, _word_characters())


@njit(cache=True)
def _signature(
    hashes: NDArray[np.uint64], multipliers: NDArray[np.uint32], addends: NDArray[np.uint32]
) -> NDArray[np.uint32]:
    values = np.empty(len(hashes) + 1, np.uint32)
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
    for index in range(count):
        value = values[index]
        for each in range(PERMUTATIONS):
            lowest[each] = min(lowest[each], np.uint32(multipliers[each] * value + addends[each]))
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


MINHASH = Signal("minhash", 1, _measure, {"signature": pl.Binary()})
