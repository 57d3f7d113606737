"""Picks the parts of a file that can state a licence. ScanCode is slow, and sees only these."""

import re
from typing import NamedTuple

import polars as pl
import xxhash

from stack2_assets.curation.triggers import Triggers, line_around
from stack2_assets.storage.signals import Signal

# Words of licences that the policy refuses. A passage with one is always scanned thoroughly.
_RESTRICTIVE = [
    r"\b[al]?gpl|\bgfdl|copyleft|affero|general.?public|free software|gnu\.org/|fsf\.org",
    r"\bgnu (public|free|lesser|library|licen)",
    r"mozilla public|mozilla\.org/mpl|\b[cem]pl\b|eclipse public|eclipse\.org/legal|\bcddl|\beupl",
    r"\bsspl|\brsal|\bbusl|cecill|source.available|business source|polyform|commons clause",
    r"creative.?commons|\bcc[-_ ]by\b|share.?alike|commercial|proprietary|confidential",
    r"(educational|academic|personal|research|evaluation|internal) (use|purposes?) only",
]
# Phrases that grant or deny rights. Only they make a passage worth a look far down in a file.
_GRANTING = [
    r"spdx.licen[cs]e|licen[cs]ed under|under the terms of|public licen[cs]e|hereby granted",
    r"redistribution and use|you can redistribute|permission to use|(released|distributed) under",
    r"rel=.licen[cs]e|module_licen[cs]e|=head\d (copyright and )?licen[cs]e",
]
_LEGAL = [
    r"licen[cs]|lizenz|\bmit\b|\bbsd|apache[- ,]*(v|2|1|lic|soft)|apache\.org/lic|\bisc\b|\bcc0",
    r"wtfpl|public.domain|opensource\.org|freeware|shareware|beerware|open.source|\bcla\b|\bdco\b",
    r"warrant(y|ies)|redistribut|\bliab(le|ility)|\bdamages?\.|\bdealings\b|endorse or|\bpatent",
    r"copyright notice|written permission|same terms|terms (of use|and conditions)|\bfreely\b",
    r"all rights reserved by|(is|are|strictly) prohibited|\bartistic\b|\bcopying\b|\bdisclaim",
]
_PATTERNS = [*_RESTRICTIVE, *_GRANTING, *_LEGAL]
_TRIGGERS = Triggers([f"(?i){pattern}" for pattern in _PATTERNS])

HEADER_LINES = 40
_CLUSTER_GAP_BYTES = 400
_CONTEXT_LINES = 3
_LINE_REACH_BYTES = 600
_SENTENCE_END = re.compile(rb"[.;>)\"/][\s*#/]*$")
_LICENSE_FIELD = re.compile(
    rb"""(?:^|[{,(.])[ \t]*["']?licenses?["']? *[:=] *(?:\{ *text *= *|\[\s*)?["']?"""
    rb"""(?P<value>[A-Za-z][^"'\r\n]{1,200})""",
    re.MULTILINE | re.IGNORECASE,
)
_COMMENT_MARK = re.compile(rb"\s*([^\w\s]*)")


class Passage(NamedTuple):
    first_line: int
    text: bytes
    restrictive: bool

    @property
    def digest(self) -> str:
        return xxhash.xxh3_128_hexdigest(self.text)


class _Cluster(NamedTuple):
    start: int
    end: int
    strongest: int  # the lowest pattern number
    grants: bool


def _clusters(text: bytes) -> list[_Cluster]:
    groups: list[list[tuple[int, int]]] = []
    for hit in _TRIGGERS.scan(text):
        if not groups or hit[0] - groups[-1][-1][0] > _CLUSTER_GAP_BYTES:
            groups.append([])
        groups[-1].append(hit)
    granting = range(len(_RESTRICTIVE), len(_RESTRICTIVE) + len(_GRANTING))
    return [
        _Cluster(
            *line_around(text, group[0][0] - 1, group[-1][0] - 1, _LINE_REACH_BYTES),
            min(number for _, number in group),
            any(number in granting for _, number in group),
        )
        for group in groups
    ]


def of_license_file(text: bytes, whole: bool) -> list[Passage]:
    """The file with its irrelevant lines left blank, which keeps ScanCode's line numbers."""
    spans: list[tuple[int, int]] = []
    for start, end, *_ in _clusters(text):
        for _ in range(_CONTEXT_LINES):
            start, end = line_around(text, max(start - 1, 0), end + 1, _LINE_REACH_BYTES)
        if spans and start <= spans[-1][1]:
            start = spans.pop()[0]
        spans.append((start, end))
    if (whole and text) or 2 * sum(end - start for start, end in spans) > len(text):
        return [Passage(1, text, True)]
    if not spans:
        return []
    parts, position = [], spans[0][0]
    for start, end in spans:
        parts += [b"\n" * text.count(b"\n", position, start) or b" ", text[start:end]]
        position = end
    return [Passage(text.count(b"\n", 0, spans[0][0]) + 1, b"".join(parts), True)]


def of_source_file(text: bytes) -> list[Passage]:
    """Notices without the code around them, so that files with one header share one scan."""
    passages, line, position = [], 1, 0
    for start, end, strongest, grants in _clusters(text):
        line += text.count(b"\n", position, start)
        position = start
        if line <= HEADER_LINES or grants:
            notice = text[start : _sentence_end(text, start, end)]
            passages.append(Passage(line, notice, strongest < len(_RESTRICTIVE)))
    return passages


def _sentence_end(text: bytes, start: int, end: int) -> int:
    """Follow an unfinished sentence onto the next lines of the same comment."""
    for _ in range(_CONTEXT_LINES):
        line = text[max(start, text.rfind(b"\n", start, end) + 1) : end]
        _, stop = line_around(text, end + 1, end + 1, _LINE_REACH_BYTES)
        following = text[end + 1 : stop]
        if (
            _SENTENCE_END.search(line[-16:])
            or _comment_mark(line) != _comment_mark(following)
            or not re.search(rb"[A-Za-z0-9]", following)
        ):
            break
        end = stop
    return end


def _comment_mark(line: bytes) -> bytes:
    return _COMMENT_MARK.findall(line)[0][-1:]  # type: ignore[no-any-return]


def of_manifest(text: bytes) -> list[Passage]:
    """The package's own licence field, as a statement that ScanCode understands."""
    if not (field := _LICENSE_FIELD.search(text)):
        return []
    opening = b"SPDX-License-Identifier: " if b" OR " in field["value"] else b"License: "
    return [Passage(text.count(b"\n", 0, field.start("value")) + 1, opening + field["value"], True)]


def find(text: bytes, role: str) -> list[Passage]:
    """`role` is `license` (such as COPYING), `license_like` (README), `manifest` or `source`."""
    if role == "manifest":
        return of_manifest(text)
    return of_source_file(text) if role == "source" else of_license_file(text, role == "license")


def _measure(text: bytes, role: str) -> tuple[list[dict[str, object]]]:
    found = find(text, role)
    return (
        [{"digest": p.digest, "line": p.first_line, "restrictive": p.restrictive} for p in found],
    )


_PASSAGE = pl.Struct({"digest": pl.String, "line": pl.Int64, "restrictive": pl.Boolean})
PASSAGES = Signal(
    "license_passages", (4, _PATTERNS), _measure, {"passages": pl.List(_PASSAGE)}, ("role",)
)
