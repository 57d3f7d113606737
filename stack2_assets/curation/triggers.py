"""Many patterns at once, in linear time. A trigger says where slower code has to look."""

from collections.abc import Sequence
from functools import cached_property

import hyperscan


class Triggers:
    def __init__(self, patterns: Sequence[str], first_only: bool = False) -> None:
        self.patterns = list(patterns)
        self._flags = hyperscan.HS_FLAG_SINGLEMATCH if first_only else 0

    @cached_property
    def _database(self) -> hyperscan.Database:
        database = hyperscan.Database()
        database.compile(
            expressions=[pattern.encode() for pattern in self.patterns],
            ids=list(range(len(self.patterns))),
            flags=[self._flags] * len(self.patterns),
        )
        return database

    def scan(self, text: bytes) -> list[tuple[int, int]]:
        """The end offset of each match and the number of its pattern, in order of offset."""
        hits: list[tuple[int, int]] = []
        if text:
            self._database.scan(text, lambda number, _start, end, *_: hits.append((end, number)))
        return sorted(hits)


def line_around(text: bytes, start: int, end: int, reach: int) -> tuple[int, int]:
    """Widen a span to its lines, but by no more than `reach` bytes on either side."""
    low, high = max(0, start - reach), min(len(text), end + reach)
    stop = text.find(b"\n", end, high)
    return max(low, text.rfind(b"\n", low, start) + 1), high if stop < 0 else stop
