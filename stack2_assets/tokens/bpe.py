"""A fast encoder for tokenizers built like StarCoder2's: single digits, GPT-2's split, byte BPE.

Code repeats its words, so each distinct one is merged once and then looked up. The ids equal the
`tokenizers` library's, which is also asked for the class of each character on first sight.
The kernels avoid branches that depend on the text, since word ends are too irregular to predict.
"""

import itertools
import sys
from typing import Any

import numpy as np
from numba import njit
from numpy import uint64
from numpy.typing import NDArray
from tokenizers.pre_tokenizers import ByteLevel, PreTokenizer

from stack2_assets.curation import simd
from stack2_assets.curation.simd import BLOCK_BYTES, HALF_BYTES, between
from stack2_assets.curation.unicode import code_point_at
from stack2_assets.tokens import merges
from stack2_assets.tokens.merges import Merges

# In the narrowest type that holds them, since fresh memory is much of the cost.
Ids = NDArray[Any]

# `_BLANK` is U+0020. A `_DIGIT` joins nothing, so it also stands for either end of the text.
_DIGIT, _LETTER, _NUMBER, _OTHER, _SPACE, _BLANK, _UNSEEN = range(7)
_ODD = uint64(0x9E3779B97F4A7C15)
_INNER_BITS = uint64(2**63 - 2)
_STARTS_PER_BRANCH = 12
_WORDS_PER_ROUND = 256

# The memo has one line of the CPU's cache for each hash, and a newer word takes an older one's.
# The first half holds the word's bytes and ends with their number. The second does so for its ids.
_MEMO_BITS = 17
_MAX_WORD_BYTES = HALF_BYTES - 1
_MAX_WORD_IDS = HALF_BYTES // 4 - 1
_SIZE_AT, _LENGTH_AT = uint64(HALF_BYTES - 1), uint64(BLOCK_BYTES - 1)


def _starts_word(before: int, kind: int, after: int) -> bool:
    """The split, contractions apart, from the classes of a character and its neighbours."""
    if _DIGIT in (before, kind):
        return True
    if kind in (_SPACE, _BLANK):
        # Whitespace gives up its last character, which joins the next word if it is a blank.
        return before not in (_SPACE, _BLANK) or after in (_LETTER, _NUMBER, _OTHER)
    return before not in (kind, _BLANK)


_STARTS_WORD = np.array(
    [_starts_word(*kinds) for kinds in itertools.product(range(8), repeat=3)], np.uint8
)


@njit(forceinline=True)
def _ascii_starts(text: bytes, block: int) -> uint64:
    """`_starts_word` for a block of ASCII at once. Its first and last bytes are only neighbours."""
    one, blank = uint64(1), between(text, block, 32, 32)
    letter, digit = simd.ascii_letters(text, block), between(text, block, 48, 57)
    space = blank | between(text, block, 9, 13)
    other = ~(letter | digit | space)
    starts = digit | digit << one | space & (~space << one | (letter | other) >> one)
    starts |= letter & ~((letter | blank) << one) | other & ~((other | blank) << one)
    return uint64(starts & _INNER_BITS)


@simd.kernel
def _split(text: bytes, classes: NDArray[np.uint8], starts: NDArray[np.int32]) -> int:
    """Write each word's start, then the end. Gives how many, or -1 if a class is not known."""
    # A verdict waits for the next character, so an empty word comes first.
    count = last_three = uint64(0)
    previous = at = highest = 0
    size = len(text) - BLOCK_BYTES
    while at < size:
        block, stop = at - 2, at + BLOCK_BYTES - 2
        if block >= 0 and stop <= size and not between(text, block, 0x80, 0xFF):
            bits, slot = _ascii_starts(text, block), count
            count += uint64(simd.ones(bits))
            while bits:
                for _ in range(_STARTS_PER_BRANCH):
                    offset, bits = simd.pop_lowest(bits)
                    starts[slot] = block + offset
                    slot += uint64(1)
            last_three = uint64(classes[text[stop - 2]] << 3 | classes[text[stop - 1]])
            previous, at = stop - 1, stop
            continue
        while at < min(stop, size):
            point, following = code_point_at(text, at)
            kind = classes[uint64(point)]
            highest = max(highest, kind)
            last_three = (last_three << uint64(3) | uint64(kind)) & uint64(511)
            starts[count] = previous
            count += _STARTS_WORD[last_three]
            previous, at = at, following
    starts[count] = previous
    count += _STARTS_WORD[last_three << uint64(3) & uint64(511)]
    starts[count] = size
    return -1 if highest == _UNSEEN else int(np.int64(count)) + 1


@njit(forceinline=True)
def _contraction_end(text: bytes, at: int) -> int:
    """After an apostrophe that ends at `at`: the end of 's 't 'm 'd 're 've or 'll, else `at`."""
    first, second = text[at], text[at + 1]
    if first in (115, 116, 109, 100):
        return at + 1
    return at + 2 if (first in (114, 118) and second == 101) or first == second == 108 else at


@njit(cache=True)
def _unseen(text: bytes, classes: NDArray[np.uint8]) -> list[int]:
    points, at = [], 0
    while at < len(text):
        point, at = code_point_at(text, at)
        if classes[uint64(point)] == _UNSEEN:
            points.append(point)
    return points


@njit(forceinline=True)
def _locate(
    text: bytes, starts: NDArray[np.int32], memo: NDArray[np.uint8], lines: NDArray[uint64]
) -> None:
    """Find each word's line of the memo and start loading it. Gives contractions their letters."""
    start = starts[0]
    for word in range(len(starts) - 1):
        end = starts[word + 1]
        mask = simd.first_bytes(end - start)
        if simd.eight_bytes(text, start) & mask == ord("'") and end == start + 1:
            end = starts[word + 1] = _contraction_end(text, end)
            mask = simd.first_bytes(end - start)
        first = simd.eight_bytes(text, start) & mask
        last = simd.eight_bytes(text, max(start, end - 8)) & mask
        key = (first * _ODD + last + uint64(end - start)) * _ODD
        lines[word] = (key >> uint64(64 - _MEMO_BITS)) * uint64(BLOCK_BYTES)
        simd.prefetch(memo, lines[word])
        start = end


@simd.kernel
def _encode(
    text: bytes,
    classes: NDArray[np.uint8],
    tables: tuple[Any, ...],
    starts: NDArray[np.int32],
    memo: NDArray[np.uint8],
    lines: NDArray[uint64],
    scratch: NDArray[np.int64],
    out: NDArray[np.int32],
) -> int:
    """Write the ids and give their number, or -1 if the class of a character is not known."""
    written = _split(text, classes, starts)
    if written < 0:
        return -1
    model, count = Merges(*tables), 0
    for first in range(0, written, len(lines)):
        bounds = starts[first : min(first + len(lines) + 1, written)]
        _locate(text, bounds, memo, lines)
        for word in range(len(bounds) - 1):
            start, line = bounds[word], lines[word]
            size = bounds[word + 1] - start
            if memo[line + _SIZE_AT] == size <= simd.common_prefix(text, start, memo, line):
                simd.copy_half(out, 4 * count, memo, line + uint64(HALF_BYTES))
                count += memo[line + _LENGTH_AT]
                continue
            length = merges.apply(model, text, start, out[count : count + size], scratch)
            if size <= _MAX_WORD_BYTES and length <= _MAX_WORD_IDS:
                simd.copy_half(memo, line, text, start)
                simd.copy_half(memo, line + uint64(HALF_BYTES), out, 4 * count)
                memo[line + _SIZE_AT], memo[line + _LENGTH_AT] = size, length
            count += length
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
        byte_ids = np.array([vocab.get(symbol, -1) for symbol in byte_symbols()], np.int32)
        # Numba tells the types in a plain tuple faster than those in a named one.
        self._merges = tuple(merges.build(byte_ids, ranked.reshape(-1, 3)))
        self._id_type = np.min_scalar_type(max(vocab.values()))
        self._unspelled = set(np.flatnonzero(byte_ids < 0).tolist())
        self._pieces = pre_tokenizer.pre_tokenize_str
        self._classes = np.full(sys.maxunicode + 1, _UNSEEN, np.uint8)
        self._classes[:128] = [self._class_of(chr(point)) for point in range(128)]
        self._unspelled_ascii = [byte for byte in sorted(self._unspelled) if byte < 128]
        memo = np.zeros((2**_MEMO_BITS + 1) * BLOCK_BYTES, np.uint8)
        self._memo = memo[-memo.ctypes.data % BLOCK_BYTES :]
        self._lines = np.empty(_WORDS_PER_ROUND, uint64)
        self._reserve(2**20)

    def _class_of(self, character: str) -> int:
        space = _BLANK if character == " " else _SPACE
        for lead, kind in (("a", _LETTER), ("!", _OTHER), ("\t", space), (character, _NUMBER)):
            if len(self._pieces(lead + character)) == 1:
                return kind
        return _DIGIT

    def _refuse(self, characters: str) -> None:
        for character in characters:
            if self._unspelled.intersection(character.encode()):
                raise UnicodeEncodeError("tokenizer", character, 0, 1, "no token spells it")

    def _learn(self, points: list[int]) -> None:
        characters = "".join(map(chr, points))
        self._refuse(characters)
        # Outside ASCII, the characters of a piece are of one class, so one answers for all.
        for _, (start, end) in self._pieces(characters):
            self._classes[points[start:end]] = self._class_of(characters[start])

    def _reserve(self, size: int) -> None:
        """`size` includes the text's padding, which leaves room for writes past the ends."""
        self._starts = np.empty(size, np.int32)
        self._scratch = np.empty(merges.SCRATCH_PER_ID * size, np.int64)
        self._out = np.empty(size, np.int32)

    def __call__(self, text: bytes) -> Ids:
        if self._unspelled_ascii:
            self._refuse("".join(chr(byte) for byte in self._unspelled_ascii if byte in text))
        padded = text + simd.PADDING
        if len(padded) > len(self._out):
            self._reserve(len(padded))
        buffers = (self._starts, self._memo, self._lines, self._scratch, self._out)
        while (count := _encode(padded, self._classes, self._merges, *buffers)) < 0:
            self._learn(sorted(set(_unseen(text, self._classes))))
        return self._out[:count].astype(self._id_type)
