"""A fast encoder for tokenizers built like StarCoder2's: single digits, GPT-2's split, byte BPE.

Code repeats its words, so each distinct one is merged once and then looked up. The ids equal the
`tokenizers` library's, which is also asked for the class of every character on first sight.
"""

import heapq
import sys
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray
from tokenizers.pre_tokenizers import ByteLevel, PreTokenizer

from stack2_assets.curation.unicode import code_point_at

_UNSEEN, _LETTER, _NUMBER, _OTHER, _SPACE, _DIGIT = range(6)
_MEMO_BITS = 18
_MEMO_WORD_BYTES = 23
_MEMO_IDS = 9
_ODD = np.uint64(0x9E3779B97F4A7C15)
# A slot fills one cache line: the word with its length, then the number of ids and the ids.
_SLOT = np.dtype([("word", np.uint64, 3), ("count", np.int32), ("ids", np.int32, _MEMO_IDS)])


@njit(cache=True)
def _contraction_end(text: bytes, at: int) -> int:
    """After an apostrophe at `at`: the end of 's 't 'm 'd 're 've or 'll, else `at`."""
    first = text[at + 1] if at + 1 < len(text) else 0
    second = text[at + 2] if at + 2 < len(text) else 0
    if first in (115, 116, 109, 100):
        return at + 2
    return at + 3 if (first in (114, 118) and second == 101) or first == second == 108 else at


@njit(inline="always")
def _word_end(text: bytes, start: int, classes: NDArray[np.uint8]) -> int:
    """Where the pre-token that begins at `start` ends; negative at a character of unknown class."""
    point, at = code_point_at(text, start)
    kind = classes[point]
    if kind == _DIGIT:
        return at
    if point == 39 and _contraction_end(text, start) > start:
        return _contraction_end(text, start)
    if point == 32 and at < len(text):
        following = classes[code_point_at(text, at)[0]]
        kind = following if following < _SPACE else kind
    last = start
    while at < len(text) and kind != _UNSEEN:
        point, after = code_point_at(text, at)
        if classes[point] != kind:
            if classes[point] == _UNSEEN:
                return -1
            # Whitespace leaves its last character to the next word. A digit was split off before.
            return last if kind == _SPACE and classes[point] != _DIGIT and last > start else at
        last, at = at, after
    return -1 if kind == _UNSEEN else at


@njit(cache=True)
def _pair_slot(merges: NDArray[np.int64], left: int, right: int) -> int:
    """The row of `merges` (pair, rank, merged id) that holds this pair or is free for it."""
    pair, mask = np.int64(left) << 32 | np.int64(right), len(merges) - 1
    slot = np.int64(np.uint64(pair) * _ODD >> np.uint64(40)) & mask
    while merges[slot, 0] != pair and merges[slot, 0] >= 0:
        slot = (slot + 1) & mask
    return int(slot)


@njit(cache=True)
def _merge_table(ranked: NDArray[np.int64], size: int) -> NDArray[np.int64]:
    merges = np.full((size, 3), -1, np.int64)
    for rank in range(len(ranked)):
        slot = _pair_slot(merges, ranked[rank, 0], ranked[rank, 1])
        merges[slot, 0] = ranked[rank, 0] << 32 | ranked[rank, 1]
        merges[slot, 1], merges[slot, 2] = rank, ranked[rank, 2]
    return merges


@njit(cache=True)
def _propose(queue: list[int], merges: NDArray[np.int64], at: int, left: int, right: int) -> None:
    rank = merges[_pair_slot(merges, left, right), 1]
    if rank >= 0:
        heapq.heappush(queue, rank << 32 | at)


@njit(cache=True)
def _merge(ids: NDArray[np.int32], merges: NDArray[np.int64]) -> int:
    """Apply merges in place, lowest rank and then leftmost first. Gives the new length."""
    size = len(ids)
    following, preceding = np.arange(1, size + 1), np.arange(-1, size - 1)
    queue = [0]  # Numba takes the type from the first item
    queue.pop()
    for start in range(size - 1):
        _propose(queue, merges, start, ids[start], ids[start + 1])
    while len(queue):
        rank, at = divmod(heapq.heappop(queue), 2**32)
        right = following[at]
        if ids[at] < 0 or right == size:
            continue
        slot = _pair_slot(merges, ids[at], ids[right])
        if merges[slot, 1] != rank:
            continue  # one of the two has been merged since
        before, after = preceding[at], following[right]
        ids[at], ids[right], following[at] = merges[slot, 2], -1, after
        if before >= 0:
            _propose(queue, merges, before, ids[before], ids[at])
        if after < size:
            preceding[after] = at
            _propose(queue, merges, at, ids[at], ids[after])
    count = 0
    for index in range(size):
        ids[count] = ids[index]
        count += ids[index] >= 0
    return count


@njit(cache=True)
def _encode(
    text: bytes,
    classes: NDArray[np.uint8],
    byte_ids: NDArray[np.int32],
    merges: NDArray[np.int64],
    memo: Any,
    out: NDArray[np.int32],
) -> int:
    """Write the ids and give their number, or -1 if some character's class is not known yet."""
    count = start = 0
    while start < len(text):
        end = _word_end(text, start, classes)
        if end < 0:
            return -1
        size = end - start
        if size == 1:
            out[count] = byte_ids[text[start]]
            count, start = count + 1, end
            continue
        a, b, c = np.uint64(0), np.uint64(0), np.uint64(min(size, 255))
        for at in range(start, min(end, start + 8)):
            a = a << np.uint64(8) | np.uint64(text[at])
        for at in range(start + 8, min(end, start + 16)):
            b = b << np.uint64(8) | np.uint64(text[at])
        for at in range(start + 16, min(end, start + _MEMO_WORD_BYTES)):
            c = c << np.uint64(8) | np.uint64(text[at])
        c |= np.uint64(min(size, 255)) << np.uint64(56)
        slot = memo[((a * _ODD + b) * _ODD + c) * _ODD >> np.uint64(64 - _MEMO_BITS)]
        if slot.word[0] == a and slot.word[1] == b and slot.word[2] == c:
            for index in range(slot.count):
                out[count + index] = slot.ids[index]
            count += slot.count
        else:
            for index in range(size):
                out[count + index] = byte_ids[text[start + index]]
            merged = _merge(out[count : count + size], merges)
            if size <= _MEMO_WORD_BYTES and merged <= _MEMO_IDS:
                slot.word[0], slot.word[1], slot.word[2], slot.count = a, b, c, merged
                for index in range(merged):
                    slot.ids[index] = out[count + index]
            count += merged
        start = end
    return count


def byte_symbols() -> list[str]:
    """How a byte-level vocabulary spells each byte: printable ones as themselves."""
    alphabet = set(ByteLevel.alphabet())
    stand_ins = iter(sorted(symbol for symbol in alphabet if ord(symbol) > 255))
    return [chr(byte) if chr(byte) in alphabet else next(stand_ins) for byte in range(256)]


class FastBpe:
    def __init__(self, model: dict[str, Any], pre_tokenizer: PreTokenizer) -> None:
        vocab = model["vocab"]
        pairs = (pair.split(" ") if isinstance(pair, str) else pair for pair in model["merges"])
        ranked = np.array([(vocab[a], vocab[b], vocab[a + b]) for a, b in pairs], np.int64)
        self._merges = _merge_table(ranked.reshape(-1, 3), 4 << len(ranked).bit_length())
        self._byte_ids = np.array([vocab.get(symbol, -1) for symbol in byte_symbols()], np.int32)
        self._pieces = pre_tokenizer.pre_tokenize_str
        self._classes = np.zeros(sys.maxunicode + 1, np.uint8)
        self._memo = np.zeros(2**_MEMO_BITS, _SLOT)

    def _learn(self, character: str) -> None:
        if self._byte_ids[list(character.encode())].min() < 0:
            raise UnicodeEncodeError("tokenizer", character, 0, 1, "no token spells it")
        joins = [len(self._pieces(lead + character)) == 1 for lead in ("a", "!", "\t", character)]
        kinds = [_LETTER, _OTHER, _SPACE, _NUMBER]
        self._classes[ord(character)] = kinds[joins.index(True)] if any(joins) else _DIGIT

    def __call__(self, text: bytes) -> NDArray[np.int32]:
        out = np.empty(len(text), np.int32)
        arguments = (text, self._classes, self._byte_ids, self._merges, self._memo, out)
        while (count := _encode(*arguments)) < 0:
            for character in set(text.decode()):
                if self._classes[ord(character)] == _UNSEEN:
                    self._learn(character)
        return out[:count]
