"""Says whether the two sides of a job gave the answers that they should."""

from pathlib import Path
from typing import Any

import polars as pl

from benchmarks import jaccard
from benchmarks.side import THRESHOLD
from stack2_assets.curation.licenses.policy import Finding, judge

_NAMES_SHOWN = 5


def side_by_side(_source: Path, ours: object, peer: object) -> str:
    """For jobs whose answers differ by design."""
    return f"ours: {ours}; peer: {peer}"


def file_by_file(source: Path, ours: list[Any], peer: list[Any]) -> str:
    names = pl.scan_parquet(source).select(pl.format("{}/{}", "repo", "path")).collect().to_series()
    different = [name for name, a, b in zip(names, ours, peer, strict=True) if a != b]
    summary = f"equal for {len(names) - len(different):,} of {len(names):,} files"
    return ", not ".join([summary, *different[:_NAMES_SHOWN]])


def licenses(source: Path, ours: list[list[str]], peer: list[list[str]]) -> str:
    """Each answer holds the licence expressions of each file."""
    mine, theirs = (
        [judge([Finding(expression, (), "", 0, 0) for expression in file]) for file in answer]
        for answer in (ours, peer)
    )
    types = file_by_file(source, [v.license_type for v in mine], [v.license_type for v in theirs])
    ids = file_by_file(source, [v.licenses for v in mine], [v.licenses for v in theirs])
    return f"verdicts {types}\n  licence ids {ids}"


def removals(source: Path, ours: list[list[int]], peer: list[list[int]]) -> str:
    """Each item is a removed row and then the rows that it was matched with."""
    texts = pl.read_parquet(source, columns=["content"])["content"]

    def count(removed: list[list[int]]) -> str:
        wrong = 0
        for row, *matches in removed:
            own = jaccard.shingles(texts[row])
            others = (jaccard.shingles(texts[other]) for other in matches)
            wrong += not any(jaccard.similarity(own, other) >= THRESHOLD for other in others)
        return f"{len(removed):,} removed, {wrong:,} of them with no match at {THRESHOLD}"

    return side_by_side(source, count(ours), count(peer))
