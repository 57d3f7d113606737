"""The order in which duplicates are preferred, and the removal of exact ones."""

import polars as pl

from stack2_assets.storage import ledger

_LICENSE_ORDER = {"permissive": 0, "own": 0, "no_license": 1}


def by_rank(records: pl.DataFrame) -> pl.DataFrame:
    """Best first: by licence, then not vendored, stars, forks, recency, and lastly by id."""
    license_rank = pl.col("license_type").replace_strict(_LICENSE_ORDER, default=2)
    return records.sort(
        [license_rank, "vendored", "stars", "forks", "committed_at", "record_id"],
        descending=[False, False, True, True, True, False],
        nulls_last=True,
    )


def drop_duplicates(records: pl.DataFrame) -> pl.DataFrame:
    """Keep the best record of each blob. The others get its id as `duplicate_of`."""
    best = by_rank(records.filter(ledger.ALIVE)).unique("blob", keep="first")
    survivors = best.select("blob", duplicate_of="record_id")
    records = records.join(survivors, on="blob", how="left", maintain_order="left")
    survivor = pl.col("duplicate_of")
    is_copy = ledger.ALIVE & (survivor != pl.col("record_id"))
    records = records.with_columns(pl.when(is_copy).then(survivor))
    return ledger.drop(records, survivor.is_not_null(), "exact_dedup", "exact_duplicate")
