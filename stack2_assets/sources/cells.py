"""The values in a table's cells, however they were typed or exported."""

import ast
import math
import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from stack2_assets.sources import names
from stack2_assets.sources.records import Row

_BLANK = {"", "-", "–", "—", "n/a", "#n/a", "na", "nan", "none", "null", "\\n"}  # noqa: RUF001
_GROUPED = re.compile(r"\d{1,3}(?:[,.' \u00a0\u202f\u2019]\d{3})+")
_SCALES = {"k": 1_000, "m": 1_000_000}


def first(row: Row, columns: tuple[str, ...]) -> Any:
    """The value in the first of these columns that has one."""
    for column in columns:
        if (value := row.get(column)) is not None:
            return value
    return None


def text(value: object) -> str | None:
    if value is None or (written := str(value).strip()).lower() in _BLANK:
        return None
    return written.encode(errors="backslashreplace").decode()


def count(value: object) -> int | None:
    """Raises ValueError for what is no count, or could be two."""
    written = (text(value) or "").lower()
    if not written:
        return None
    if re.fullmatch(r"[1-9]\d{0,2}\.000", written):
        raise ValueError(f"could be {written[:-4]} or {written[:-4]}000")
    if _GROUPED.fullmatch(written) and not written.startswith("0"):
        written = re.sub(r"\D", "", written)
    scale, number = _SCALES.get(written[-1]), math.nan
    with suppress(ValueError):
        number = float((written[:-1] if scale else written).replace(",", ".")) * (scale or 1)
    if not 0 <= number < 2**53 or not (scale or number.is_integer()):
        raise ValueError("is not a count")
    return round(number)


def ids(value: object) -> list[str] | None:
    """A list, a list written out, or a single item."""
    if isinstance(value, str) and value.startswith("[") and len(value) < 10_000:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            value = ast.literal_eval(value)
    items = value if isinstance(value, list) else [value]
    return None if value is None else [item for item in map(text, items) if item]


def seconds(value: object) -> int | None:
    """A time without a zone is in UTC."""
    if isinstance(value, str):
        with suppress(ValueError):
            # Early GH Archive hours write 2012/03/11 12:00:00 -0700.
            value = datetime.fromisoformat(re.sub(r" (?=[+-])", "", value).replace("/", "-"))
    if not isinstance(value, datetime):
        return None
    return int(value.replace(tzinfo=value.tzinfo or UTC).timestamp())


def sha1(value: object) -> str | None:
    return (
        value.lower()
        if isinstance(value, str) and re.fullmatch(r"[0-9a-fA-F]{40}", value)
        else None
    )


def repository(written: str, host: str = "") -> names.Name:
    """From a URL, or from a name on `host`."""
    return names.from_address(written) or names.Name(host, written.strip("/").removesuffix(".git"))
