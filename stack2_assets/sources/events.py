"""Reads GitHub's events: GH Archive hours of every era, and saved pages of the Events API."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from stack2_assets.hashing import fingerprint
from stack2_assets.sources import cells, compression, records
from stack2_assets.sources.records import Damaged
from stack2_assets.text import decode

_OBJECT = re.compile(r'\{\s*"')
_BETWEEN_EVENTS = re.compile(r"[\s,\[\]]*")
_HOUR = re.compile(r"(\d{4})-(\d\d)-(\d\d)-(\d\d?)\.json")
# Each failure costs a pass over the text, so a line that is all damage is given up.
_MAX_FAILURES = 200
_DECODER = json.JSONDecoder(strict=False)


class Event(NamedTuple):
    """`raw` is the event as GitHub wrote it. Before 2015 it has no id, so its hash stands in."""

    id: str
    type: str
    created_at: int
    repo: str | None
    repo_id: int | None
    raw: dict[str, Any]


def read(path: Path) -> Iterator[Event | Damaged]:
    """Every event that can be made out, repeats included, and a mark for each damaged place."""
    try:
        if records.is_document(path):
            with compression.open_bytes(path) as file:
                text, _ = decode(file.read()) or ("?", "")
            yield from _events_in(text, path.name)
            return
        for number, line in enumerate(records.lines(path), 1):
            yield from _events_in(line.decode("utf-8-sig", "replace"), f"{path.name}:{number}")
    except compression.ERRORS as error:
        yield Damaged(f"{path.name}: {compression.explain(error)}")


def _events_in(text: str, place: str) -> Iterator[Event | Damaged]:
    """Lines may be cut short, run together or padded with NULs: look for whole objects."""
    position, accounted, failures = 0, 0, 0
    while failures < _MAX_FAILURES and (start := _OBJECT.search(text, position)):
        try:
            value, position = _DECODER.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            position, failures = start.start() + 1, failures + 1
            continue
        if event := _event(value):
            if not _BETWEEN_EVENTS.fullmatch(text, accounted, start.start()):
                yield Damaged(place)
            yield event
            accounted, failures = position, 0
    if not _BETWEEN_EVENTS.fullmatch(text, accounted):
        yield Damaged(place)


def field(value: Any, *keys: str) -> Any:
    """The nested value, or None where the shape is another."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _event(raw: dict[str, Any]) -> Event | None:
    kind, created_at = raw.get("type"), cells.seconds(raw.get("created_at"))
    if not (isinstance(kind, str) and re.fullmatch(r"\w+Event", kind)) or created_at is None:
        return None
    repo = raw.get("repo") or raw.get("repository")
    name, owner, number = (field(repo, key) for key in ("name", "owner", "id"))
    name = cells.text(f"{owner}/{name}" if isinstance(owner, str) else name)
    return Event(
        cells.text(raw.get("id")) or fingerprint(json.dumps(raw, sort_keys=True)),
        kind,
        created_at,
        name if name and name.strip("/") else None,
        number if type(number) is int and 0 <= number < 2**63 else None,
        raw,
    )


def missing_hours(paths: Iterable[Path]) -> list[str]:
    """The GH Archive hours that lie between those given."""
    hours = set()
    for match in filter(None, (_HOUR.match(path.name) for path in paths)):
        with suppress(ValueError):
            hours.add(datetime(int(match[1]), int(match[2]), int(match[3]), int(match[4])))
    if not hours:
        return []
    start, one = min(hours), timedelta(hours=1)
    between = (start + one * step for step in range((max(hours) - start) // one))
    return [f"{hour:%Y-%m-%d}-{hour.hour}" for hour in between if hour not in hours]
