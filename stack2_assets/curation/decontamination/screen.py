"""Drops the records that hold a benchmark string."""

import io
from functools import cache, partial
from pathlib import Path

import polars as pl

from stack2_assets.config import Decontamination
from stack2_assets.curation.decontamination import benchmarks
from stack2_assets.curation.decontamination.fingerprints import Matcher
from stack2_assets.hashing import fingerprint_files
from stack2_assets.storage import ledger
from stack2_assets.storage.signals import Signal, Signals


def inputs(settings: Decontamination) -> object:
    return 2, settings, fingerprint_files([benchmarks.BUILT_IN, *map(Path, settings.benchmarks)])


@cache
def _matcher(table: bytes) -> Matcher:
    return Matcher(pl.read_parquet(table))


def _first_hit(table: bytes, text: bytes) -> tuple[str | None]:
    return (_matcher(table).first_hit(text),)


def _signal(settings: Decontamination) -> Signal:
    paths = [Path(path) for path in settings.benchmarks]
    own = [benchmarks.fingerprint_file(p.name.split(".")[0], p, settings.fields) for p in paths]
    table = io.BytesIO()
    pl.concat([pl.read_parquet(benchmarks.BUILT_IN.read_bytes()), *own]).write_parquet(table)
    measure = partial(_first_hit, table.getvalue())
    return Signal("benchmark_hits", inputs(settings), measure, {"benchmark": pl.String()})


def apply(signals: Signals, records: pl.DataFrame, settings: Decontamination) -> pl.DataFrame:
    if not settings.enabled:
        return records
    records = signals.attach(_signal(settings), records, "decontamination")
    hit = pl.col("benchmark")
    dropped = ledger.drop(records, hit.is_not_null(), "decontamination", "benchmark", hit)
    return dropped.drop("benchmark")
