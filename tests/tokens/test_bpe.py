import json
import random

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from stack2_assets.tokens.bpe import FastBpe
from stack2_assets.tokens.encoder import starcoder2_pre_tokenizer

PIECES = [
    *("'s", "'t", "'m", "'d", "'re", "'ve", "'ll", "'S", "'", "''", "'l", "'r", "s", "e", "l"),
    *(" ", " ", "  ", "\t", "\n", "\r\n", "\x0b", "\x1c", "\x85", "\u00a0", "\u2028", "\u3000"),
    *("0", "12", "٣", "²", "½", "Ⅷ", "\u3007", "é", "e\u0301", "ß", "名前", "дом", "ǅ", "\u02b0"),
    *("\U0001f600", "\U0001f468\u200d\U0001f469", "\ufeff", "\ufffd", "\0", "\x7f", "\U00010400"),
    *("_", "->", "();", "return", "self", "aaaaaaa", "abcdefgh", "<|endoftext|>", " " * 70),
]


def awkward_texts(seed, count):
    pick = random.Random(seed)
    for _ in range(count):
        anything = [chr(pick.choice([pick.randrange(0xD800), pick.randrange(0xE000, 0x32000)]))]
        pieces = pick.sample(PIECES, pick.randint(1, 12)) + anything * pick.randint(0, 1)
        yield "".join(pick.choices(pieces, k=pick.choice([0, 1, 2, 5, 30, 300])))


def trained():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = starcoder2_pre_tokenizer()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=2_000, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(awkward_texts("training", 300), trainer)
    return tokenizer


def fast(library):
    return FastBpe(json.loads(library.to_str())["model"], starcoder2_pre_tokenizer())


@pytest.fixture(scope="module", params=["trained", "starcoder2"])
def check(request):
    """Asserts that both encoders give a text the same ids."""
    if request.param == "trained":
        library = trained()
    else:
        path = request.getfixturevalue("samples") / "tokenizer/starcoder2/tokenizer.json"
        library = Tokenizer.from_file(str(path))
        library.encode_special_tokens = True
    encode = fast(library)

    def compare(text):
        assert encode(text.encode()).tolist() == library.encode(text).ids, ascii(text[:300])

    return compare


@pytest.mark.parametrize("seed", range(5))
def test_ids_equal_the_librarys_on_awkward_unicode(check, seed):
    for text in awkward_texts(seed, 300):
        check(text)


@pytest.mark.parametrize("seed", range(5))
def test_ids_equal_the_librarys_on_long_stretches_of_ascii(check, seed):
    pick = random.Random(seed)
    pieces = [*map(chr, range(128)), *filter(str.isascii, PIECES[:-1] * 4), "é"]
    for length in range(200):
        check("".join(pick.choices(pieces, k=length)))


def test_words_that_differ_in_one_byte_are_told_apart(check):
    for size in range(1, 42):
        check("\n".join("a" * at + "b" + "a" * (size - at - 1) for at in [*range(size)] * 2))
        check("\n".join("\0" * count for count in (size, size + 1, size)))


@pytest.mark.parametrize("unit", ["a", " ", "ab", "=", "名", "7"])
def test_very_long_words(check, unit):
    for repeats in (1_023, 1_024, 1_025, 20_000):
        check(f"{unit * repeats}\n{unit * repeats}")


def test_ids_stay_the_same_after_other_words_have_taken_over_the_memo():
    library, pick = trained(), random.Random(0)
    encode, text = fast(library), "".join(awkward_texts(0, 50))
    letters = bytes(b"abcdefghijklmnop"[byte % 16] for byte in range(256))
    for _ in range(3):
        assert encode(text.encode()).tolist() == library.encode(text).ids
        encode(b" ".join(pick.randbytes(6).translate(letters) for _ in range(300_000)))


@pytest.mark.parametrize("character", ["b", "é"])
def test_a_character_that_no_token_spells_is_refused(character):
    encode = FastBpe({"vocab": {"a": 0}, "merges": []}, starcoder2_pre_tokenizer())
    with pytest.raises(UnicodeEncodeError):
        encode(("a" * 100 + character + "a" * 100).encode())
