"""Finds benchmark strings in a text, blind to layout and case, by their hashes alone."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

import numpy as np
import polars as pl
import xxhash
from numba import njit
from numpy.typing import NDArray

from stack2_assets.curation import unicode
from stack2_assets.curation.unicode import code_point_at

# A string with fewer characters than this, once normalized, is an idiom that anyone could write.
WINDOW = 32
_BACKSLASH, _ESCAPED_SPACE = ord("\\"), tuple(b"nrtNRT")
_BASE = np.uint64(0x9E3779B97F4A7C15)
_OUTGOING = np.uint64(pow(int(_BASE), WINDOW, 2**64))
_FILTER_SHIFT = np.uint64(64 - 20)

# `anchor` is the rolling hash of the WINDOW characters at `offset`; `digest` covers them all.
SCHEMA = pl.Schema(
    {
        "name": pl.String(),
        "anchor": pl.UInt64(),
        "offset": pl.Int64(),
        "length": pl.Int64(),
        "digest": pl.UInt64(),
    }
)


@cache
def _folded() -> NDArray[np.uint32]:
    """Lower case, and 0 for what reformatting, commenting out or JSON encoding may change."""
    folded = np.where(unicode.classes() == unicode.SPACE, np.uint32(0), unicode.lower_case())
    folded[list(b"\"'#/\\")] = 0
    return folded


@njit(cache=True)
def _windows(
    text: bytes, folded: NDArray[np.uint32], wanted: NDArray[np.bool_]
) -> tuple[NDArray[np.uint32], list[tuple[int, np.uint64]]]:
    """The normalized text, and the start and hash of each window that `wanted` lets through."""
    characters = np.empty(len(text) + 1, np.uint32)
    count = at = point = 0
    while at < len(text):
        is_escaped = point == _BACKSLASH
        point, at = code_point_at(text, at)
        if is_escaped and point in _ESCAPED_SPACE:
            continue
        characters[count] = folded[point]
        count += folded[point] != 0
    hits = []
    rolling = np.uint64(0)
    for end in range(count):
        change = np.uint64(characters[end])
        if end >= WINDOW:
            change -= _OUTGOING * np.uint64(characters[end - WINDOW])
        rolling = rolling * _BASE + change
        if wanted[rolling >> _FILTER_SHIFT] and end >= WINDOW - 1:
            hits.append((end - WINDOW + 1, rolling))
    return characters[:count], hits


def build(strings: Iterable[tuple[str, str]]) -> pl.DataFrame:
    """The fingerprints of named strings. Trivial strings get none."""
    everything, rows = np.ones(2**20, np.bool_), []
    for name, string in strings:
        characters, windows = _windows(string.encode(errors="ignore"), _folded(), everything)
        if windows:
            # The most varied window, since a row of dashes would stop the scan at every ruler.
            points = characters.tolist()
            offset, anchor = max(windows, key=lambda w: len(set(points[w[0] : w[0] + WINDOW])))
            rows.append(
                (name, anchor, offset, len(points), xxhash.xxh3_64_intdigest(characters.data))
            )
    return pl.DataFrame(rows, SCHEMA, orient="row")


class Matcher:
    def __init__(self, fingerprints: pl.DataFrame) -> None:
        self._wanted = np.zeros(2**20, np.bool_)
        self._wanted[fingerprints["anchor"].to_numpy() >> _FILTER_SHIFT] = True
        self._by_anchor: dict[int, list[tuple[str, int, int, int]]] = defaultdict(list)
        for name, anchor, offset, length, digest in fingerprints.iter_rows():
            self._by_anchor[anchor].append((name, offset, length, digest))

    def first_hit(self, text: bytes) -> str | None:
        characters, windows = _windows(text, _folded(), self._wanted)
        for position, anchor in windows:
            for name, offset, length, digest in self._by_anchor.get(int(anchor), ()):
                candidate = characters[max(position - offset, 0) : position - offset + length]
                if xxhash.xxh3_64_intdigest(candidate.data) == digest:
                    return name
        return None
