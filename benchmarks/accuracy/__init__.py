"""Sets the verdicts in a finished workspace beside slow, plain ways of reaching them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from stack2_assets.storage import tables
from stack2_assets.storage.blobs import BlobStore
from stack2_assets.storage.workspace import Workspace


def ledger(workspace: Path) -> pl.DataFrame:
    """The rows of the files that hold text, with their `blob`."""
    rows = tables.scan(Workspace(workspace).table_files("ledger")).collect()
    readable = rows.filter(~pl.col("stage").is_in(["ingest", "opt_out"]).fill_null(False))
    return readable.with_columns(blob=pl.col("swhid").str.slice(10)).sort("repo", "path")


def with_texts(workspace: Path, rows: pl.DataFrame) -> Iterator[tuple[dict[str, Any], bytes]]:
    blobs = BlobStore(Workspace(workspace).private)
    return zip(rows.iter_rows(named=True), blobs.texts(blobs.locate(rows)), strict=True)
