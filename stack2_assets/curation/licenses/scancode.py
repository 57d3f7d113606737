"""ScanCode, loaded once in a process of its own: its index takes seconds and 1.4 GB."""

import gc
import re
from functools import cache
from importlib.metadata import version
from typing import Any

import polars as pl

from stack2_assets.curation.licenses import passages, policy
from stack2_assets.storage.signals import MeasurementError, Signal

MAX_SCAN_BYTES = 2**20
# ScanCode's categories that bind even someone who owns the rest of the repository.
_THIRD_PARTY_CATEGORIES = {"Copyleft", "Copyleft Limited", "Source-available", "Non-Commercial"}
_MIN_NOTICE_WORDS = 20
# The last is a copyright line without the word: "# 2017, A. Name, GPLv3".
_COPYRIGHT_MARK = re.compile(r"copyright|\(c\)|©|^[^\w\"']*(19|20)\d\d(-\d{4})?[, ]", re.IGNORECASE)
_CLAIM = re.compile(
    r"(?<![\"'`])\bthis (work|file|document|page|code|script|module) is "
    r"(licen[cs]ed|released|distributed) under|<(a|link) rel=.licen[cs]e. href=",
    re.IGNORECASE,
)
_SPDX_COMMENT = re.compile(r"[^\w\"'`]*(rem |dnl )?spdx", re.IGNORECASE)


@cache
def _load() -> Any:
    gc.disable()  # a collection during the load walks millions of objects that all survive
    from licensedcode.cache import get_cache

    from stack2_assets.curation.licenses import shortlist

    loaded = get_cache()
    shortlist.install(loaded.index)
    gc.freeze()
    gc.enable()
    return loaded


def _matches(text: str, approximate: bool) -> Any:
    from licensedcode.query import Query

    index = _load().index
    # ScanCode uses this threshold for a text file, and a lower, much slower one for a string.
    query = Query(query_string=text, idx=index, line_threshold=15)
    return index.match_query(query, approximate=approximate)


def _finding(expression: str, matches: Any, anywhere: bool = True) -> dict[str, object]:
    loaded = _load()
    parsed = loaded.licensing.parse(expression)
    known = {key: loaded.db[key] for key in loaded.licensing.license_keys(parsed)}
    bound = [known[key] for key in known if known[key].category in _THIRD_PARTY_CATEGORIES]
    return {
        "expression": parsed.render("{symbol.wrapped.spdx_license_key}"),
        "copyleft": [each.spdx_license_key for each in bound],
        "first_line": min(match.start_line for match in matches),
        "last_line": max(match.end_line for match in matches),
        "anywhere": anywhere,
    }


def _in_license_file(text: str) -> list[dict[str, object]]:
    """All that ScanCode detects, as in the paper."""
    from licensedcode.detection import LicenseDetection, group_matches, process_detections

    matches = _matches(text, approximate=True)
    if not matches:
        return []
    grouped = [LicenseDetection.from_matches(matches=group) for group in group_matches(matches)]
    return [
        _finding(detection.license_expression, detection.matches)
        for detection in process_detections(grouped, _load().licensing)
        if detection.license_expression
    ]


def _named_matches(text: str, approximate: bool) -> Any:
    """Short notices differ only in the licence's name, so a fuzzy match can give the wrong one."""
    matches = _matches(text, approximate)
    doubtful = [m for m in matches if m.coverage() < 100 and m.rule.length < 2 * _MIN_NOTICE_WORDS]
    exact = _matches(text, approximate=False) if doubtful and approximate else []
    for match in doubtful:
        named = [each.rule.license_expression for each in exact if each.qspan in match.qregion()]
        if named and all(_is_permissive(expression) for expression in named):
            matches.remove(match)
    return matches


def _is_permissive(expression: str) -> bool:
    known = _load().db.get(expression)
    return bool(known and known.spdx_license_key in policy.PERMISSIVE_IDS)


def _in_source_file(text: str, approximate: bool) -> list[dict[str, object]]:
    """Only what puts the file under a licence, as opposed to mentioning one."""
    lines, findings = text.splitlines(), []
    for match in _named_matches(text, approximate):
        rule, line = match.rule, lines[match.start_line - 1]
        if re.search("unknown|see-license", rule.license_expression) or rule.is_license_clue:
            continue  # "see LICENSE" leaves the matter to the licence files
        if match.coverage() < 50 and match.len() < _MIN_NOTICE_WORDS:
            continue
        is_tag = "spdx" in line.lower()
        if is_tag and not (_SPDX_COMMENT.match(line) or _COPYRIGHT_MARK.search(line)):
            continue  # a string or a sentence about tags
        is_claim = bool(_CLAIM.search(" ".join(lines[: match.end_line][-3:])))
        if rule.is_license_reference and not is_claim:
            other_words = len(re.findall(r"\w+", line)) - match.len()
            stands_alone = other_words <= 2 and not re.search("[\"'`=]", line)
            if not (stands_alone or _COPYRIGHT_MARK.search(line)):
                continue
        anywhere = is_tag or is_claim or match.len() >= _MIN_NOTICE_WORDS
        findings.append(_finding(rule.license_expression, [match], anywhere))
    return findings


def _scan(text: bytes, role: str, digest: str, thorough: bool) -> tuple[list[dict[str, object]]]:
    passage = next(each for each in passages.find(text, role) if each.digest == digest)
    if len(passage.text) > MAX_SCAN_BYTES:
        raise MeasurementError(f"more than {MAX_SCAN_BYTES} bytes of licence text")
    decoded = passage.text.decode(errors="ignore")  # a long line may be cut inside a character
    _load()
    try:
        return (
            _in_source_file(decoded, thorough) if role == "source" else _in_license_file(decoded),
        )
    except Exception as error:
        raise MeasurementError(f"ScanCode raised {type(error).__name__}") from error


_FINDING = pl.Struct(
    {
        "expression": pl.String,
        "copyleft": pl.List(pl.String),
        "first_line": pl.Int64,
        "last_line": pl.Int64,
        # False for a short statement, which counts only in a file's header.
        "anywhere": pl.Boolean,
    }
)
SCAN = Signal(
    "licenses",
    (3, version("scancode-toolkit")),
    _scan,
    {"findings": pl.List(_FINDING)},
    arguments=("role", "digest", "thorough"),
    keys=("role", "digest", "thorough"),
)
