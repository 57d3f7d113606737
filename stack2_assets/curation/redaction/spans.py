"""What a detector finds, and how it is replaced."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from stack2_assets.curation import lists

SPANS = pl.List(pl.Struct({"start": pl.Int64, "end": pl.Int64, "kind": pl.String}))
_ADDRESSES = lists.load("replacement-addresses")
_REPLACEMENTS = {
    False: [address.encode() for address in _ADDRESSES if ":" not in address],
    True: [address.encode() for address in _ADDRESSES if ":" in address],
}


class Span(NamedTuple):
    """Byte offsets. `kind` is EMAIL, NAME, KEY, PASSWORD or IP."""

    start: int
    end: int
    kind: str


class Window(NamedTuple):
    """The line in which a trigger fired. `syntax` is `config`, `python` or `code`."""

    text: bytes
    start: int
    end: int
    syntax: str


@dataclass(frozen=True)
class Detector:
    """`find` runs only on lines where the hyperscan pattern `trigger` ends."""

    trigger: str
    find: Callable[[Window], Iterable[Span]]


def matching(
    trigger: str,
    pattern: str,
    kind: str,
    accept: Callable[[re.Match[bytes], Window], object] = lambda _match, _window: True,
    beyond_line: int = 0,
) -> Detector:
    """A detector for the group `value` of a regular expression that starts on the line."""
    compiled = re.compile(pattern.encode(), re.MULTILINE)

    def find(window: Window) -> Iterator[Span]:
        for match in compiled.finditer(window.text, window.start, window.end + beyond_line):
            if match.start() < window.end and accept(match, window):
                yield Span(*match.span("value"), kind)

    return Detector(trigger, find)


def before(match: re.Match[bytes], window: Window, reach: int = 120) -> bytes:
    """What stands before the match on its line."""
    return window.text[max(window.start, match.start() - reach) : match.start()]


def _whole_characters(text: bytes, span: Span) -> Span:
    start, end, kind = span
    while text[start] & 0xC0 == 0x80:
        start -= 1
    while end < len(text) and text[end] & 0xC0 == 0x80:
        end += 1
    return Span(start, end, kind)


def merge(text: bytes, spans: Iterable[Span]) -> list[Span]:
    """Join overlapping spans. Of those that start together, the longest gives the kind."""
    merged: list[Span] = []
    whole = {_whole_characters(text, span) for span in spans}
    for span in sorted(whole, key=lambda span: (span.start, -span.end, span.kind)):
        if merged and span.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, span.end))
        else:
            merged.append(span)
    return merged


def replace(text: bytes, spans: Sequence[Span]) -> tuple[bytes, list[int]]:
    """The redacted text, and the offsets of the placeholders in it. No other byte changes."""
    output, offsets, position = bytearray(), [], 0
    addresses: dict[bytes, int] = {}
    for start, end, kind in spans:
        output += text[position:start]
        position = end
        if kind == "IP":
            # Numbered by first appearance: the same within a file, and telling nothing.
            choices = _REPLACEMENTS[b":" in text[start:end]]
            output += choices[addresses.setdefault(text[start:end], len(addresses)) % len(choices)]
        else:
            offsets.append(len(output))
            output += f"<{kind}>".encode()
    return bytes(output + text[position:]), offsets
