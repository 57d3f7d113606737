"""Near-deduplication of records, within each language."""

from functools import partial

import numpy as np
import polars as pl

from stack2_assets.curation.dedup import exact, lsh
from stack2_assets.curation.dedup.minhash import MINHASH, PERMUTATIONS
from stack2_assets.storage import ledger
from stack2_assets.storage.blobs import ADDRESS, BlobStore
from stack2_assets.storage.signals import Signals

VERSION = (1, MINHASH.fingerprint)
_SIGNATURES_PER_BATCH = 50_000
_FOUND = pl.Schema({"record_id": pl.String(), "survivor": pl.String(), "jaccard": pl.Float64()})


def drop_duplicates(signals: Signals, records: pl.DataFrame, threshold: float) -> pl.DataFrame:
    ranked = exact.by_rank(records.filter(ledger.ALIVE)).select("record_id", "blob", "partition")
    ranked, sketches = _sketch(signals, ranked, threshold)
    rows = signals.blobs.locate(ranked).with_row_index("row")
    rows = rows.with_columns(group=lsh.groups(sketches))
    rows = rows.filter(pl.len().over("group", "partition") > 1).sort("partition", "group", "row")
    # Cuts fall between groups and between languages, so shards are independent of each other.
    before = pl.col("text_bytes").cum_sum() - pl.col("text_bytes")
    rows = rows.with_columns(shard=before // signals.shard_bytes)
    rows = rows.with_columns(pl.col("shard").min().over("partition", "group"))
    shards = [
        (shard.select("record_id", *ADDRESS), sketches.take(shard["row"].to_numpy()))
        for shard in rows.partition_by("partition", "shard")
    ]
    verify = partial(_verify, signals.blobs, threshold)
    found = signals.executor.map("Comparing near-duplicates", verify, shards)
    return _mark(records, pl.concat([pl.DataFrame(schema=_FOUND), *found]))


def _sketch(
    signals: Signals, ranked: pl.DataFrame, threshold: float
) -> tuple[pl.DataFrame, lsh.Sketches]:
    """The rows that have a signature, and their sketches. Full signatures are only streamed."""
    signatures, _ = signals.measure(MINHASH, ranked)
    bands = PERMUTATIONS // lsh.rows_per_band(threshold)
    sketches = lsh.Sketches(
        np.empty((ranked.height, bands), np.uint32),
        np.empty((ranked.height, PERMUTATIONS), np.uint8),
    )
    filled = np.zeros(ranked.height, np.bool_)
    numbered = signatures.drop_nulls().join(
        ranked.lazy().select("blob").with_row_index(), on="blob"
    )
    for batch in numbered.collect_batches(chunk_size=_SIGNATURES_PER_BATCH):
        values = np.frombuffer(b"".join(batch["signature"]), np.uint32).reshape(-1, PERMUTATIONS)
        rows = batch["index"].to_numpy()
        sketches.bands[rows], sketches.low_bytes[rows] = lsh.sketch(values, threshold)
        filled[rows] = True
    return ranked.filter(pl.Series(filled)), sketches.take(np.flatnonzero(filled))


def _verify(
    blobs: BlobStore, threshold: float, shard: tuple[pl.DataFrame, lsh.Sketches]
) -> pl.DataFrame:
    rows, sketches = shard
    ids, addresses = rows["record_id"].to_list(), rows.select(ADDRESS).rows()
    found = lsh.duplicates(sketches, lambda row: blobs.read(*addresses[row]), threshold)
    return pl.DataFrame([(ids[row], ids[kept], j) for row, kept, j in found], _FOUND, orient="row")


def _mark(records: pl.DataFrame, found: pl.DataFrame) -> pl.DataFrame:
    """Drop the duplicates, and point their exact copies at the record that is really kept."""
    records = records.with_columns(original=pl.coalesce("duplicate_of", "record_id"))
    records = records.join(
        found, left_on="original", right_on="record_id", how="left", maintain_order="left"
    )
    replaced, similarity = pl.col("survivor").is_not_null(), pl.col("jaccard").round(4)
    copy_detail = pl.format("copy of a near-duplicate, Jaccard {}", similarity)
    records = records.with_columns(
        duplicate_of=pl.coalesce("survivor", "duplicate_of"),
        detail=pl.when(replaced).then(copy_detail).otherwise("detail"),
    )
    detail = pl.format("Jaccard {}", similarity)
    records = ledger.drop(records, replaced, "near_dedup", "near_duplicate", detail)
    return records.drop("original", "survivor", "jaccard")
