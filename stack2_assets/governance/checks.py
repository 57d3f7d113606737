"""Audits of what was really written, independent of the steps that decided it."""

import polars as pl

from stack2_assets.curation import opt_out
from stack2_assets.curation.licenses.policy import refused_types
from stack2_assets.sources import names
from stack2_assets.storage import schemas, tables
from stack2_assets.storage.runtime import Runtime
from stack2_assets.subsets import source_code
from stack2_assets.subsets.repository_files import REPOSITORIES, UNIQUE_FILES


def _scan(runtime: Runtime, paths: list[str], schema: pl.Schema) -> pl.LazyFrame:
    files = [runtime.workspace.root / path for path in paths]
    return tables.scan(files) if files else pl.LazyFrame(schema=schema)


def _written(runtime: Runtime, table: str) -> pl.LazyFrame:
    entries = filter(None, source_code.up_to_date(runtime).values())
    paths = [path for entry in entries for path in entry.files[table]]
    return _scan(runtime, paths, schemas.VIEWS[table])


def _mismatches(expected: pl.LazyFrame, found: list[pl.LazyFrame]) -> int:
    """How many records are not found exactly as often as expected."""
    signed = [
        expected.select("record_id", sign=1),
        *(f.select("record_id", sign=-1) for f in found),
    ]
    balance = pl.concat(signed).group_by("record_id").agg(pl.sum("sign"))
    return int(balance.filter(pl.col("sign") != 0).select(pl.len()).collect().item())


def unaccounted(runtime: Runtime) -> dict[str, int]:
    """Each input has one ledger row, or waits in a language that is not built yet."""
    inputs = _scan(runtime, REPOSITORIES.current(runtime).files["ingested_files"], schemas.LEDGER)
    unique = UNIQUE_FILES.current(runtime).files
    pending = [key for key, entry in source_code.up_to_date(runtime).items() if entry is None]
    waiting = _scan(runtime, [unique[f"unique_files/{key}"][0] for key in pending], schemas.LEDGER)
    ledger = _written(runtime, "ledger")
    kept = ledger.filter("kept")
    duplicates = ledger.select(record_id="duplicate_of").drop_nulls()
    orphans = duplicates.join(kept, on="record_id", how="anti").select(pl.len()).collect().item()
    return {
        "inputs_without_one_ledger_row": _mismatches(inputs, [ledger, waiting]),
        "kept_without_one_stored_row": _mismatches(kept, [_written(runtime, "source_code")]),
        "duplicates_without_a_survivor": orphans,
    }


def refused_but_kept(runtime: Runtime) -> dict[str, int]:
    kept = _written(runtime, "source_code").select("repo", "license_type").collect()
    counts = kept.select(
        opted_out=names.covering_name(opt_out.read(runtime.workspace)).count(),
        refused_license=pl.col("license_type")
        .is_in(refused_types(runtime.config.licenses.policy))
        .sum(),
    )
    return counts.row(0, named=True)
