"""Tables that users supply, in whichever format they have them."""

import csv
import gzip
import io
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from stack2_assets.errors import UserError
from stack2_assets.storage import tables
from stack2_assets.text import decode

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")
_TITLE_ROWS = 20

csv.field_size_limit(2**30)


def format_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def column_name(written: str) -> str:
    return "_".join(written.lower().replace("-", " ").split())


def read(path: Path, expected: set[str]) -> list[dict[str, Any]]:
    """The rows, with column names in lower case. A CSV's header is the row that has `expected`."""
    try:
        if format_of(path) == ".parquet":
            rows = tables.scan([path]).collect().to_dicts()
        elif format_of(path) in (".csv", ".tsv"):
            rows = _delimited(path, _text(path), expected)
        else:
            rows = list(_json_objects(path, _text(path)))
    except (OSError, EOFError, zlib.error, csv.Error, pl.exceptions.PolarsError) as error:
        raise UserError(
            f"cannot read {path}: {getattr(error, 'strerror', None) or error}"
        ) from error
    return [{column_name(name): value for name, value in row.items()} for row in rows]


def _text(path: Path) -> str:
    content = path.read_bytes()
    decoded = decode(gzip.decompress(content) if path.suffix.lower() == ".gz" else content)
    if decoded is None:
        raise UserError(f"{path} is not a text file")
    return decoded[0]


def _json_objects(path: Path, text: str) -> Iterator[dict[str, Any]]:
    """One object a line, or arrays of objects."""
    decoder, position = json.JSONDecoder(), 0
    while (position := json.decoder.WHITESPACE.match(text, position).end()) < len(text):  # type: ignore[attr-defined]
        start = position
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise UserError(f"{path}, line {error.lineno}: {error.msg}") from error
        except RecursionError as error:
            raise UserError(f"{path} is nested too deeply") from error
        for item in value if isinstance(value, list) else [value]:
            if not isinstance(item, dict):
                line = text.count("\n", 0, start) + 1
                raise UserError(f"{path}, line {line}: expected JSON objects")
            yield item


def _delimited(path: Path, text: str, expected: set[str]) -> list[dict[str, Any]]:
    found = []
    for delimiter in ",;\t|":
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        for _, header in zip(range(_TITLE_ROWS), rows, strict=False):
            if expected & {column_name(cell) for cell in header}:
                found.append((header, rows))
                break
    if not found:
        raise UserError(f"{path} needs a column called {' or '.join(sorted(expected))}")
    header, rows = max(found, key=lambda candidate: len(candidate[0]))
    return [dict(zip(header, row, strict=False)) for row in rows if any(map(str.strip, row))]
