"""Token shards for Megatron, the manifest that training reads, and each record's token range."""

import os
from functools import partial
from pathlib import Path

import polars as pl

from stack2_assets.errors import UserError
from stack2_assets.hashing import fingerprint
from stack2_assets.storage import schemas, tables
from stack2_assets.storage.runtime import Runtime, Step
from stack2_assets.storage.workspace import Entry
from stack2_assets.subsets.repository_documents import DOCUMENTS
from stack2_assets.tokens import encoder, megatron
from stack2_assets.tokens.tokenizer import TOKENIZER
from stack2_training.shards import ShardManifest, TokenShard

_VERSION = 1
_FOLDER = "data/tokens"


class NothingToTrainOnError(UserError):
    """Every file was dropped. The empty result is committed first, so no old shard stays listed."""


def _inputs(runtime: Runtime) -> object:
    return _VERSION, DOCUMENTS.current(runtime).fingerprint, TOKENIZER.current(runtime).fingerprint


def _ranges_path(name: str) -> str:
    return f"data/token_ranges/{name}.parquet"


def _write_shard(root: Path, tokenizer: str, vocab_size: int, shard: tuple[str, str]) -> None:
    name, documents_path = shard
    encode = encoder.load(root / tokenizer).encode
    documents = tables.read(root, [documents_path])
    documents = documents.with_columns(pl.col("content").cast(pl.Binary))
    ranges = []
    for (split,), rows in documents.sort("split", maintain_order=True).group_by(
        "split", maintain_order=True
    ):
        prefix, encoded = f"{_FOLDER}/{name}-{split}", []
        for number, row in enumerate(rows.iter_rows(named=True)):
            ids, positions = encode(row["content"], row["sentinel_offsets"])
            position_of = dict(zip(row["sentinel_offsets"], positions, strict=True))
            starts = [position_of[offset] for offset in row["record_offsets"]]
            # The last record ends before the document's end token.
            spans = zip(row["record_ids"], starts, [*starts[1:], len(ids) - 1], strict=True)
            ranges += [(record, prefix, split, number, start, end) for record, start, end in spans]
            encoded.append(ids)
        megatron.write(root / prefix, encoded, vocab_size)
    # Written last: it marks the shard as whole.
    table = pl.DataFrame(ranges, schemas.TOKEN_RANGES, orient="row")
    tables.write_parquet(root / _ranges_path(name), table)


def _describe(root: Path, names: list[str]) -> pl.DataFrame:
    """One row for each pair of Megatron files, from the token ranges."""
    paths = [root / _ranges_path(name) for name in names]
    ranges = tables.scan(paths) if paths else pl.LazyFrame(schema=schemas.TOKEN_RANGES)
    return (
        ranges.group_by("prefix", "split", "document")
        .agg(tokens=pl.col("end").max() + 1)
        .group_by("prefix", "split")
        .agg(documents=pl.len(), tokens=pl.col("tokens").sum())
        .with_columns(subset=pl.lit("source_code"))
        .sort("prefix")
        .collect()
    )


def _build(runtime: Runtime) -> Entry:
    root, tokenizer = runtime.workspace.root, TOKENIZER.current(runtime)
    [tokenizer_path], vocab_size = tokenizer.files["tokenizer"], tokenizer.summary["vocab_size"]
    documents = DOCUMENTS.current(runtime).files["repository_documents"]
    shards = {fingerprint(_VERSION, path, tokenizer_path): path for path in documents}

    def is_whole(name: str) -> bool:
        if not (root / _ranges_path(name)).exists():
            return False
        return all((root / path).exists() for path in _megatron_files(_describe(root, [name])))

    missing = [(name, path) for name, path in shards.items() if not is_whole(name)]
    runtime.executor.map(
        "Tokenizing", partial(_write_shard, root, tokenizer_path, vocab_size), missing
    )
    table = _describe(root, list(shards)).with_columns(tokenizer=pl.lit(tokenizer_path))
    manifest = ShardManifest(
        tokenizer=os.path.relpath(tokenizer_path, _FOLDER),
        tokenizer_fingerprint=Path(tokenizer_path).stem,
        vocab_size=vocab_size,
        end_of_document_id=tokenizer.summary["end_of_document_id"],
        shards=[
            TokenShard(**{**row, "prefix": Path(row["prefix"]).name})
            for row in table.drop("tokenizer").iter_rows(named=True)
        ],
    )
    files = runtime.store(token_shards=tables.conform(table, schemas.TOKEN_SHARDS))
    files["token_ranges"] = [_ranges_path(name) for name in shards]
    files["megatron"] = _megatron_files(table)
    serialized = manifest.model_dump_json(indent=1).encode()
    files["manifest"] = [tables.store_bytes(root, "tokens", serialized, ".json")]
    tokens = {
        f"{split}_tokens": table.filter(split=split)["tokens"].sum()
        for split in ("train", "validation")
    }
    return Entry(files=files, summary={"shards": table.height, **tokens})


def _megatron_files(table: pl.DataFrame) -> list[str]:
    return [f"{prefix}{suffix}" for prefix in table["prefix"] for suffix in (".bin", ".idx")]


def require_tokens(entry: Entry) -> None:
    if not entry.summary["train_tokens"]:
        raise NothingToTrainOnError("nothing is left to train on")


TOKEN_SHARDS = Step("token_shards", _inputs, _build)
