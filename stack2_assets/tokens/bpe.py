"""A fast encoder for tokenizers built like StarCoder2's: single digits, GPT-2's split, byte BPE.

Code repeats its words, so each distinct one is merged once and then looked up. The ids equal the
`tokenizers` library's, which is also asked for the class of every character on first sight.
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

from stack2_assets.curation.unicode import code_point_at
from stack2_assets.tokens import merges
from stack2_assets.tokens.merges import Merges

# `_BLANK` is U+0020. A `_DIGIT` joins nothing, so it also stands for either end of the text.
_DIGIT, _LETTER, _NUMBER, _OTHER, _SPACE, _BLANK, _UNSEEN = range(7)
_ODD = uint64(0x9E3779B97F4A7C15)
_FIRST_BYTES = np.array([256**count - 1 for count in range(9)], uint64)
_PADDING = bytes(8)
_WORDS_PER_BLOCK = 128
_IDS_PER_COPY = 4

# The memo holds records in order of first sight, so frequent words lie together, and is emptied
# when full. A record's cells: the number of its bytes and of its ids, its first and its last
# chunk of eight bytes, then the chunks between them and the ids. `index` finds it by hash.
_SIZE, _LENGTH, _FIRST, _LAST, _REST = map(uint64, range(5))
# Record 0 is the empty word's. The cell after it says where the next record goes.
_END = _REST
_MEMO_CELLS = 2**22
_INDEX_BITS = 20
_MAX_MEMO_WORD_BYTES = 1_024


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


@njit(cache=True)
def _split(text: bytes, classes: NDArray[np.uint8], starts: NDArray[np.int32]) -> int:
    """Write each word's start, then the end. Gives how many, or -1 if a class is not known."""
    # A verdict waits for the next character, so an empty word comes first.
    count = last_three = uint64(0)
    previous = at = highest = 0
    while at < len(text):
        point, following = code_point_at(text, at)
        kind = classes[uint64(point)]
        highest = max(highest, kind)
        last_three = (last_three << uint64(3) | uint64(kind)) & uint64(511)
        starts[count] = previous
        count += _STARTS_WORD[last_three]
        previous, at = at, following
    starts[count] = previous
    count += _STARTS_WORD[last_three << uint64(3) & uint64(511)]
    starts[count] = len(text)
    return -1 if highest == _UNSEEN else int(np.int64(count)) + 1


@njit(forceinline=True)
def _contraction_end(text: bytes, at: int) -> int:
    """After an apostrophe that ends at `at`: the end of 's 't 'm 'd 're 've or 'll, else `at`."""
    first, second = text[at], text[at + 1]
    if first in (115, 116, 109, 100):
        return at + 1
    return at + 2 if (first in (114, 118) and second == 101) or first == second == 108 else at


@njit(forceinline=True)
def _chunk(text: bytes, at: int, end: int) -> uint64:
    """Up to eight bytes as one number. The compiler makes a single load of the loop."""
    value = uint64(0)
    for index in range(8):
        value |= uint64(text[uint64(at) + uint64(index)]) << uint64(8 * index)
    return value & _FIRST_BYTES[uint64(min(end - at, 8))]


@njit(forceinline=True)
def _describe(text: bytes, starts: NDArray[np.int32], keys: NDArray[uint64]) -> None:
    """Write each word's hash, first chunk and last chunk. Also gives contractions their letters."""
    for word in range(len(starts) - 1):
        start, end = np.int64(starts[word]), np.int64(starts[word + 1])
        if _chunk(text, start, end) == ord("'"):
            end = starts[word + 1] = _contraction_end(text, end)
        first, last = _chunk(text, start, end), _chunk(text, max(start, end - 8), end)
        keys[word, 0] = (first * _ODD + last + uint64(end - start)) * _ODD >> 64 - _INDEX_BITS
        keys[word, 1], keys[word, 2] = first, last


@njit(forceinline=True)
def _warm(index: NDArray[np.int32], memo: NDArray[uint64], keys: NDArray[uint64]) -> None:
    """Bring the words' records into the CPU's cache. In such loops the waits for memory overlap."""
    for word in range(len(keys)):
        keys[word, 3] = index[keys[word, 0]]
    for word in range(len(keys)):
        keys[word, 3] = memo[keys[word, 3] + _LENGTH]


@njit(forceinline=True)
def _ids_cell(
    memo: NDArray[uint64], record: uint64, key: NDArray[uint64], text: bytes, start: int, end: int
) -> uint64:
    """Where the record's ids begin, or 0 if it holds another word."""
    same = memo[record + _SIZE] == uint64(end - start)
    same &= (memo[record + _FIRST] == key[1]) & (memo[record + _LAST] == key[2])
    cell = record + _REST
    if same and end - start > 16:
        for at in range(start + 8, end - 8, 8):
            same &= memo[cell] == _chunk(text, at, end)
            cell += uint64(1)
    return cell if same else uint64(0)


@njit(cache=True, _nrt=False)
def _remember(
    index: NDArray[np.int32],
    memo: NDArray[uint64],
    key: NDArray[uint64],
    text: bytes,
    start: int,
    end: int,
    ids: NDArray[np.int32],
) -> None:
    if memo[_END] > len(memo) - 2 * _MAX_MEMO_WORD_BYTES:
        index[:], memo[_END] = 0, _END + uint64(1)
    record = index[key[0]] = memo[_END]
    memo[record + _SIZE], memo[record + _LENGTH] = end - start, len(ids)
    memo[record + _FIRST], memo[record + _LAST] = key[1], key[2]
    cell = np.int64(record + _REST)
    for at in range(start + 8, end - 8, 8):
        memo[cell] = _chunk(text, at, end)
        cell += 1
    for each in range(len(ids)):
        memo[cell + each] = ids[each]
    memo[_END] = cell + len(ids)


@njit(cache=True, _nrt=False)
def _encode(
    text: bytes,
    starts: NDArray[np.int32],
    byte_ids: NDArray[np.int32],
    model: Merges,
    index: NDArray[np.int32],
    memo: NDArray[uint64],
    keys: NDArray[uint64],
    scratch: NDArray[np.int64],
    out: NDArray[np.int32],
) -> uint64:
    """Write the ids and give their number. Reads and writes run a little past the ends."""
    count = uint64(0)
    for block in range(0, len(starts), len(keys)):
        bounds = starts[block : block + len(keys) + 1]
        _describe(text, bounds, keys)
        _warm(index, memo, keys[: len(bounds) - 1])
        for word in range(len(bounds) - 1):
            start, end = np.int64(bounds[word]), np.int64(bounds[word + 1])
            record = uint64(index[keys[word, 0]])
            cell = _ids_cell(memo, record, keys[word], text, start, end)
            if cell > 0:
                length = memo[record + _LENGTH]
                for each in range(_IDS_PER_COPY):
                    out[count + uint64(each)] = memo[cell + uint64(each)]
                if length > _IDS_PER_COPY:
                    for each in range(_IDS_PER_COPY, length):
                        out[count + uint64(each)] = memo[cell + uint64(each)]
            else:
                ids = out[count : count + uint64(end - start)]
                for each in range(len(ids)):
                    ids[each] = byte_ids[text[uint64(start + each)]]
                length = uint64(merges.apply(model, ids, scratch))
                if len(ids) <= _MAX_MEMO_WORD_BYTES:
                    _remember(index, memo, keys[word], text, start, end, ids[:length])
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
        self._merges = merges.build(ranked.reshape(-1, 3))
        self._byte_ids = np.array([vocab.get(symbol, -1) for symbol in byte_symbols()], np.int32)
        self._pieces = pre_tokenizer.pre_tokenize_str
        self._classes = np.full(sys.maxunicode + 1, _UNSEEN, np.uint8)
        self._index = np.zeros(2**_INDEX_BITS, np.int32)
        self._memo = np.zeros(_MEMO_CELLS, uint64)
        self._memo[_END] = _END + 1
        self._keys = np.empty((_WORDS_PER_BLOCK, 4), uint64)

    def _learn(self, character: str) -> None:
        if self._byte_ids[list(character.encode())].min() < 0:
            raise UnicodeEncodeError("tokenizer", character, 0, 1, "no token spells it")
        joins = [len(self._pieces(lead + character)) == 1 for lead in ("a", "!", "\t", character)]
        kinds = [_LETTER, _OTHER, _BLANK if character == " " else _SPACE, _NUMBER]
        self._classes[ord(character)] = kinds[joins.index(True)] if any(joins) else _DIGIT

    def __call__(self, text: bytes) -> NDArray[np.int32]:
        starts = np.empty(len(text) + 2, np.int32)
        while (count := _split(text, self._classes, starts)) < 0:
            for character in set(text.decode()):
                if self._classes[ord(character)] == _UNSEEN:
                    self._learn(character)
        scratch = np.empty(merges.SCRATCH_PER_ID * len(text), np.int64)
        out = np.empty(len(text) + _IDS_PER_COPY, np.int32)
        tables = (self._byte_ids, self._merges, self._index, self._memo, self._keys)
        return out[: _encode(text + _PADDING, starts[:count], *tables, scratch, out)]
