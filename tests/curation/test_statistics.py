import random
import re

import pytest

from stack2_assets.curation.filters.statistics import STATISTICS, VISIBLE_TEXT

ENCODED = [
    r"[a-zA-Z0-9+/\n=]{64,}",
    r"(?:\b(?:0x|\\x)?[0-9a-fA-F]{2}(?:,|\b\s*)){8,}",
    r"(?:\\u[0-9a-fA-F]{4}){8,}",
]
NOTICE = "auto-?generated|automatically generated|generated automatically|this file is generated"
PIECES = [
    *("word", "Z", "7", " ", "\t", "\n", "\n", "\n\n", "\r\n", "{}", "_", "+/=", "@[`", "\x7f"),
    *("é", "名", "٣", "²", "\u2028", "\U0001f600", "\U00040000", "\U000e0000", "AUTO-generated"),
    *("Q" * 31, "Q" * 32, "Q" * 63, "Q" * 64, "-" * 64, "text " * 40, " 0xAB," * 4, "0x1f, " * 8),
    *("ab " * 7, "ab,cd\n" * 5, "\\u00e9" * 7, "\\u00e9" * 9),
]


def measured(text):
    return dict(zip(STATISTICS.columns, STATISTICS.measure(text.encode()), strict=True))


def plainly(text):
    text = text.replace("\r\n", "\n")
    lines = text.removesuffix("\n").split("\n") if text else []
    runs = [[len(run) for run in re.findall(pattern, text)] for pattern in ENCODED]
    size = len(text) or 1
    return {
        "chars": len(text),
        "lines": len(lines),
        "mean_line_chars": sum(map(len, lines)) / (len(lines) or 1),
        "max_line_chars": max(map(len, lines), default=0),
        "alpha_share": sum(map(str.isalpha, text)) / size,
        "alphanumeric_share": sum(map(str.isalnum, text)) / size,
        "max_encoded_run_chars": max(max(each, default=0) for each in runs),
        "encoded_share": max(map(sum, runs)) / size,
        "generated_notice": bool(re.search(NOTICE, "\n".join(lines[:5]).lower())),
        "unassigned_chars": sum(0x40000 <= ord(character) < 0xE0000 for character in text),
    }


@pytest.mark.parametrize("seed", range(10))
def test_statistics_equal_those_of_plain_python(seed):
    pick = random.Random(seed)
    for _ in range(200):
        pieces = pick.sample(PIECES, pick.randint(1, 8))
        text = "".join(pick.choices(pieces, k=pick.choice([0, 1, 3, 10, 60, 400])))
        assert measured(text) == plainly(text), text


@pytest.mark.parametrize("length", [63, 64, 65, 128, 200])
def test_an_encoded_run_is_found_at_any_offset(length):
    for offset in range(130):
        for ending in ("", "."):
            text = "." * offset + "Q" * length + ending
            assert measured(text) == plainly(text), text


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_line_endings_change_nothing(ending):
    text = "first line\n\n" + "QUJD" * 15 + "\n" + "QUJD" * 15 + "\nlast é\n"
    assert measured(text.replace("\n", ending)) == measured(text)


def test_visible_text_leaves_out_scripts_styles_and_comments():
    page = b"<style>p {}</style><p>one <!-- no --> two</p>\n<script>no()</script>three"
    assert VISIBLE_TEXT.measure(page) == (len("one two three"),)
    assert VISIBLE_TEXT.measure(b"") == (0,)
