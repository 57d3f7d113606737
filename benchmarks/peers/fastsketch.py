"""Near-deduplication by FastSketchLSH, with shingles hashed by Polars."""

import numpy as np
import polars as pl
from FastSketchLSH import LSH, FastSimilaritySketch

from benchmarks.side import Task, serve

# The library's own example. Half the pairs at Jaccard 0.68 share a band.
_SKETCH_SIZE, _BANDS = 128, 16
_ODD = np.uint64(0x9E3779B97F4A7C15)


def _sketch(sketcher: FastSimilaritySketch, texts: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """The sketches of the texts that have five words, and which texts those are."""
    words = texts.str.to_lowercase().str.extract_all(r"\w+")
    long_enough = words.list.len() >= 5
    words = words.filter(long_enough)
    counts = words.list.len().to_numpy().astype(np.int64)
    hashes = words.explode(empty_as_null=False).hash().to_numpy()
    shingles = hashes.copy()
    for offset in range(1, 5):
        shingles *= _ODD
        shingles[:-offset] += hashes[offset:]
    within_one_text = np.ones(len(shingles), np.bool_)
    within_one_text[np.cumsum(counts)[:, None] - np.arange(1, 5)] = False
    starts = np.concatenate([[0], np.cumsum(counts - 4)]).astype(np.uint64)
    sketches = sketcher.batch_csr(shingles[within_one_text], starts, prehashed=True, num_threads=1)
    return sketches, long_enough.to_numpy()


def near_dedup(task: Task) -> list[list[int]]:
    sketcher = FastSimilaritySketch(size=_SKETCH_SIZE, seed=42)
    batches = pl.scan_parquet(task.source).select("content").collect_batches(chunk_size=1_000)
    parts = [_sketch(sketcher, batch["content"]) for batch in batches]
    sketches, sketched = map(np.concatenate, zip(*parts, strict=True))
    rows = np.flatnonzero(sketched)
    index = LSH(num_perm=_SKETCH_SIZE, num_bands=_BANDS, num_threads=1)
    removed = []
    # The library flags every member of a bucket. The first of them stays.
    for flagged in np.flatnonzero(index.insert_and_query_duplicates(sketches)):
        matches = [other for other in index.query(sketches[flagged]) if other != flagged]
        if min(matches, default=flagged) < flagged:
            removed.append(rows[[flagged, *matches]].tolist())
    gone = pl.row_index().is_in([row for row, *_ in removed])
    kept = pl.scan_parquet(task.source).filter(~gone)
    kept.sink_parquet(task.out / "kept.parquet", compression_level=1)
    return removed


if __name__ == "__main__":
    serve(near_dedup)
