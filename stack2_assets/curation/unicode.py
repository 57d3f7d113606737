"""What the Numba kernels need to walk UTF-8 text by character."""

import sys
from functools import cache

import numpy as np
from numba import njit
from numpy.typing import NDArray

LETTER, DIGIT, SPACE = 1, 2, 4


@njit(inline="always")
def code_point_at(text: bytes, at: int) -> tuple[int, int]:
    """The character that starts at this offset of valid UTF-8, and where the next one does."""
    lead = np.int64(text[np.uint64(at)])  # an unsigned index spares the test for negative ones
    if lead < 0x80:
        return int(lead), at + 1
    width = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    point = lead & (0x7F >> width)
    for follower in range(at + 1, at + width):
        point = point << 6 | text[np.uint64(follower)] & 0x3F
    return int(point), at + width


def _characters() -> NDArray[np.str_]:
    return np.arange(sys.maxunicode + 1, dtype=np.uint32).view("U1")


@cache
def classes() -> NDArray[np.uint8]:
    """LETTER, DIGIT, SPACE or 0 for each code point, as Python's str methods see it."""
    characters = _characters()
    table = np.zeros(len(characters), np.uint8)
    table[np.strings.isalnum(characters)] = DIGIT
    table[np.strings.isalpha(characters)] = LETTER
    table[np.strings.isspace(characters)] = SPACE
    return table


@cache
def lower_case() -> NDArray[np.uint32]:
    table = np.arange(sys.maxunicode + 1, dtype=np.uint32)
    for point in np.flatnonzero(np.strings.istitle(_characters())):
        table[point] = ord(chr(point).lower()[0])
    return table
