"""`source_code`, by language: near-dedup, redaction, the Parquet shards and the ledger."""

from collections.abc import Collection
from functools import partial
from pathlib import Path

import polars as pl

from stack2_assets.curation.dedup import near
from stack2_assets.curation.malware import NOT_SCANNED
from stack2_assets.curation.redaction import detect, spans
from stack2_assets.errors import UserError
from stack2_assets.hashing import fingerprint
from stack2_assets.storage import ledger, schemas, tables
from stack2_assets.storage.blobs import BlobStore
from stack2_assets.storage.runtime import Runtime
from stack2_assets.storage.sharding import hash_shards, pack
from stack2_assets.storage.workspace import Entry
from stack2_assets.subsets import preview
from stack2_assets.subsets.repository_files import UNIQUE_FILES

NAME = "source_code"
_VERSION = 2
# Small groups let a reader take one range of repositories without the rest of the shard.
_ROWS_PER_GROUP = 256
_REDACTED = pl.Schema(
    {
        "content": pl.Binary(),
        "sentinel_offsets": pl.List(pl.Int64),
        "redactions": pl.List(pl.String),
    }
)
_DESCRIPTIVE = [name for name in schemas.SOURCE_CODE if name not in _REDACTED]


def _input_files(runtime: Runtime) -> dict[str, str]:
    tables_by_key = UNIQUE_FILES.current(runtime).files.items()
    return {table.partition("/")[2]: paths[0] for table, paths in tables_by_key if "/" in table}


def _inputs(runtime: Runtime, input_file: str) -> str:
    config = runtime.config
    return fingerprint(
        text_version(runtime), near.VERSION, config.dedup, config.shard_bytes, input_file
    )


def text_version(runtime: Runtime) -> object:
    """All that a kept file's `content` depends on, besides its blob and its path."""
    return _VERSION, detect.version(runtime)


def up_to_date(runtime: Runtime) -> dict[str, Entry | None]:
    return {
        key: runtime.workspace.intact(f"{NAME}/{key}", _inputs(runtime, path))
        for key, path in _input_files(runtime).items()
    }


def partitions(runtime: Runtime) -> list[str]:
    return list(_input_files(runtime))


def current(runtime: Runtime) -> dict[str, Entry]:
    """Every partition, provided that all are up to date."""
    entries = up_to_date(runtime)
    if stale := [key for key, entry in entries.items() if entry is None]:
        listed = ", ".join(stale[:5]) + (f" and {len(stale) - 5} more" if len(stale) > 5 else "")
        raise UserError(f"{NAME} is missing or out of date for {listed}; materialize that first")
    return {key: entry for key, entry in entries.items() if entry}


def build(runtime: Runtime, keys: Collection[str]) -> dict[str, Entry]:
    """Bring these partitions up to date, in one pass, and forget the languages that are gone."""
    workspace, inputs = runtime.workspace, _input_files(runtime)
    entries = {key: entry for key, entry in up_to_date(runtime).items() if key in keys}
    stale = [key for key, entry in entries.items() if entry is None]
    built = _build(runtime, {key: inputs[key] for key in stale}) if stale else {}
    gone = [f"{NAME}/{key}" for key in workspace.group(NAME) if key not in inputs]
    workspace.commit({f"{NAME}/{key}": entry for key, entry in built.items()}, remove=gone)
    runtime.built.extend(f"{NAME}/{key}" for key in built)
    return {key: entry for key, entry in (entries | built).items() if entry}


def _curate(runtime: Runtime, files: pl.DataFrame) -> pl.DataFrame:
    if runtime.config.dedup.near:
        files = near.drop_duplicates(runtime.signals, files, runtime.config.dedup.threshold)
    return detect.find_spans(runtime, files).with_columns(subset=pl.lit(NAME), kept=ledger.ALIVE)


def _build(runtime: Runtime, inputs: dict[str, str]) -> dict[str, Entry]:
    root, limit = runtime.workspace.root, runtime.config.shard_bytes
    files = _curate(runtime, tables.read(root, list(inputs.values())))
    kept = runtime.blobs.locate(files.filter("kept")).partition_by("partition", as_dict=True)
    shards = {
        key: {_shard_path(key, rows): rows for rows in hash_shards(kept[key,], "text_bytes", limit)}
        for (key,) in kept
    }
    missing = [
        shard
        for each in shards.values()
        for shard in each.items()
        if not (root / shard[0]).exists()
    ]
    work = pack(missing, [int(rows["text_bytes"].sum()) for _, rows in missing], limit)
    runtime.executor.map("Writing source code", partial(_write, root, runtime.blobs), work)
    entries = {}
    for (key,), rows in files.partition_by("partition", as_dict=True).items():
        written = shards.get(key, {})
        stored = runtime.store(ledger=tables.conform(rows, schemas.LEDGER))
        stored |= {NAME: list(written), "preview": [preview.write(root, key, list(written))]}
        entries[key] = Entry(
            files=stored,
            summary=_summary(rows),
            inputs=_inputs(runtime, inputs[key]),
        )
    return entries


def _shard_path(key: str, rows: pl.DataFrame) -> str:
    described = rows.select(*_DESCRIPTIVE, "spans").write_json()
    return f"data/{NAME}/{key}/{fingerprint(_VERSION, described)}.parquet"


def _write(root: Path, blobs: BlobStore, shards: list[tuple[str, pl.DataFrame]]) -> None:
    for path, rows in shards:
        redacted = []
        for text, found in zip(blobs.texts(rows), rows["spans"].to_list(), strict=True):
            merged = spans.merge(text, (spans.Span(**span) for span in found))
            redacted.append((*spans.replace(text, merged), [span.kind for span in merged]))
        segments = pl.DataFrame(redacted, _REDACTED, orient="row")
        table = tables.conform(rows.hstack(segments), schemas.SOURCE_CODE)
        tables.write_parquet(root / path, table, _ROWS_PER_GROUP)


def _summary(rows: pl.DataFrame) -> dict[str, object]:
    kept = rows.filter("kept")
    drops = rows.filter(~pl.col("kept")).group_by("stage", "reason").agg(pl.len(), pl.sum("bytes"))
    return {
        "rows": kept.height,
        "bytes": kept["bytes"].sum(),
        "files_redacted": (kept["spans"].list.len() > 0).sum(),
        "malware_scanned": (kept["malware_scan"] != NOT_SCANNED).sum(),
        "drops": [list(row) for row in drops.sort("stage", "reason").iter_rows()],
    }
