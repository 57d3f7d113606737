"""Speeds up ScanCode's approximate matching without changing what it finds.

For each stretch of text, ScanCode scores 30,000 rules one by one and keeps the best few hundred.
Here NumPy computes the same scores for all rules at once, and ScanCode gets only those few.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from licensedcode import match_set
from numpy.typing import NDArray


class _Rules:
    def __init__(self, index: Any) -> None:
        self.ids = np.array(sorted(index.approx_matchable_rids))
        self.legal_words = index.len_legalese  # the lowest token ids
        rules = [index.rules_by_rid[rule] for rule in self.ids]
        words = [np.array(index.sets_by_rid[rule].tolist(), np.int32) for rule in self.ids]
        every_word = np.concatenate(words)
        order = np.argsort(every_word, kind="stable")
        owners = np.repeat(np.arange(len(words), dtype=np.int32), [len(each) for each in words])
        self.rules_by_word = owners[order]
        self.word_starts = np.searchsorted(
            every_word[order], np.arange(max(index.dictionary.values()) + 2)
        )
        self.lengths = np.array([rule.get_length(True) for rule in rules])
        self.min_shared = np.array([rule.get_min_matched_length(True) for rule in rules])
        self.min_legal = np.array(
            [max(1, rule.get_min_high_matched_length(True)) for rule in rules]
        )
        self.min_containment = np.array([rule._minimum_containment or 0.0 for rule in rules])

    def _shared(self, words: list[int]) -> NDArray[np.int64]:
        lists = [self.rules_by_word[self.word_starts[w] : self.word_starts[w + 1]] for w in words]
        return np.bincount(np.concatenate([np.empty(0, np.int32), *lists]), minlength=len(self.ids))

    def best(self, words: set[int], count: int, resemblant: bool, threshold: float) -> set[int]:
        legal = self._shared([word for word in words if word < self.legal_words])
        shared = legal + self._shared([word for word in words if word >= self.legal_words])
        containment = shared / self.lengths
        resemblance = shared / (len(words) + self.lengths - shared)
        fits = (legal >= self.min_legal) & (shared >= self.min_shared)
        fits &= (containment >= self.min_containment) & (
            (resemblance >= threshold) | (not resemblant)
        )
        ids, shared, containment, resemblance = (
            values[fits] for values in (self.ids, shared, containment, resemblance)
        )
        squared = resemblance**2
        coarse = [
            _round(resemblance) >= threshold,
            *map(_round, (containment, squared, shared / 20)),
        ]
        fine = [resemblance >= threshold, containment, squared, shared]
        return set(ids[np.lexsort([*coarse, *fine, ids][::-1])[-count:]].tolist())


def _round(values: NDArray[Any]) -> NDArray[np.float64]:
    """Python's round(x, 1), which NumPy's differs from at halves."""
    rounded = np.round(values, 1)
    halves = np.flatnonzero(np.abs(values * 10 % 1 - 0.5) < 1e-9)
    rounded[halves] = [round(value, 1) for value in values[halves].tolist()]
    return rounded


def install(index: Any) -> None:
    rules = _Rules(index)
    original: Callable[..., Any] = match_set.compute_candidates

    def compute_candidates(
        query_run: Any, idx: Any, matchable_rids: Any, top: int, high_resemblance: bool, **rest: Any
    ) -> Any:
        words = {word for word in query_run.matchable_tokens() if word >= 0}
        # ScanCode's own first round keeps ten times `top`, and calls 0.8 highly resemblant.
        best = rules.best(words, top * 10, high_resemblance, 0.8) & matchable_rids
        return original(query_run, idx, best, top, high_resemblance, **rest) if best else []

    match_set.compute_candidates = compute_candidates
