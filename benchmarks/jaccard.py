"""Exact Jaccard similarity in plain Python. It shares no code with the product."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.side import THRESHOLD

_WORD = re.compile(r"\w+")


def shingles(text: str) -> set[int]:
    """Python's 64-bit hashes stand in for the 5-grams, which would take gigabytes."""
    words = _WORD.findall(text.lower())
    return set(map(hash, zip(*(words[offset:] for offset in range(5)), strict=False)))


def similarity(left: set[int], right: set[int]) -> float:
    shared = len(left & right)
    return shared / (len(left) + len(right) - shared) if shared else 0.0


def removals(texts: Sequence[str]) -> Iterator[int]:
    """Compare each text with every earlier one that was kept, and give those that go."""
    holders: dict[int, list[int]] = defaultdict(list)
    sizes = np.zeros(len(texts), np.int64)
    for row, text in enumerate(texts):
        own = shingles(text)
        others = [other for shingle in own if shingle in holders for other in holders[shingle]]
        shared = np.bincount(np.array(others, np.int64), minlength=len(texts))
        if own and (shared / (sizes + len(own) - shared)).max() >= THRESHOLD:
            yield row
            continue
        sizes[row] = len(own)
        for shingle in own:
            holders[shingle].append(row)
