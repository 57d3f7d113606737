"""Tells the words that put a file under a licence from those that only name one."""

import re
from collections.abc import Sequence

# The last is a copyright line without the word: "# 2017, A. Name, GPLv3".
_COPYRIGHT = re.compile(r"(?i)copyright|\(c\)|©|^[^\w\"']*(19|20)\d\d(-\d{4})?[, ]")
_TAG = re.compile(r"(?i)[^\w\"'`]*(rem |dnl )?spdx")
_COMMENT = re.compile(r"\s*(#|//|/\*|\*|--|;|%|<!--|\(\*)")
_UNDER = r"(licen[cs]ed|released|distributed) under"
_CLAIM = re.compile(
    rf"(?i)(?<![\"'`])\bthis (work|file|document|page|code|script|module) is {_UNDER}"
    r"|<(a|link) rel=.licen[cs]e. href=|\bmodule_license\(|=head\d (copyright and )?licen[cs]e"
)
# With no subject, the sentence speaks of the code at hand.
_CLAIM_IN_COMMENT = re.compile(rf"(?i)(^\W*|[.,;(] *){_UNDER}")
_GRANT = re.compile(
    rf"(?i)^\W*@?licen[cs]e\b|(?<! is )(?<! are ){_UNDER}"
    rf"|\b(it|this \w+) is ({_UNDER}|governed by|subject to)"
    r"|\b(taken|copied|adapted|derived|ported) from|\bunter (der|den)\b"
)
_TERMS = re.compile(r"(?i)licen[cs]|\bunder\b|\bterms\b|copyright|\bcovered\b")
_RESERVED = re.compile(
    r"(?im)^[^\w\"'\n]*(strictly )?(confidential and proprietary|proprietary and confidential)"
    r"|\b(no part of this|may not be (used|copied|reproduced|distributed))"
    r"[^.]{0,200}without[^.]{0,40}written (permission|consent)"
)


def is_tag(line: str) -> bool:
    return bool(_TAG.match(line) or _COPYRIGHT.search(line))


def claims(lines: Sequence[str]) -> bool:
    """Whether these lines, which end in a licence's name, apply it wherever they stand."""
    comments = filter(_COMMENT.match, lines)
    return bool(_CLAIM.search(" ".join(lines)) or any(map(_CLAIM_IN_COMMENT.search, comments)))


def states_in_header(lines: Sequence[str], line: str, name_words: int) -> bool:
    """The same for a file's first lines, where less is enough. `line` has the name."""
    other_words = len(re.findall(r"\w+", line)) - name_words
    stands_alone = other_words <= 2 and not re.search("[\"'`=]", line)
    is_granted = any(map(_GRANT.search, filter(_COMMENT.match, lines)))
    return stands_alone or is_granted or bool(_COPYRIGHT.search(line))


def is_about_terms(lines: Sequence[str]) -> bool:
    return any(map(_TERMS.search, lines))


def reserving_line(text: str) -> int | None:
    """Where the text says that nobody may use it."""
    match = _RESERVED.search(text)
    return match and text.count("\n", 0, match.start()) + 1
