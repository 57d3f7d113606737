"""From repositories to one row per file, with every new text put into the private store."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from stack2_assets.hashing import record_id
from stack2_assets.sources.discovery import Repository, printable
from stack2_assets.sources.snapshot import Listed, RepositoryError, Snapshot, git_hash
from stack2_assets.storage import ledger, schemas, tables
from stack2_assets.storage.blobs import Blob, BlobStore
from stack2_assets.storage.runtime import Runtime
from stack2_assets.storage.sharding import batches, shard_key
from stack2_assets.text import decode

MAX_FILE_BYTES = 10 * 2**20
_REPOSITORIES_PER_SHARD = 32
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")
_WIDE_MARKS = (b"\xff\xfe", b"\xfe\xff", b"\x00\x00\xfe\xff")
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"

_FILES = pl.Schema(
    {
        "source": pl.Int64(),
        "record_id": pl.String(),
        "shard_key": pl.UInt64(),
        "path": pl.String(),
        "swhid": pl.String(),
        "bytes": pl.Int64(),
        "reason": pl.String(),
        "detail": pl.String(),
    }
)
_SNAPSHOTS = pl.Schema({"source": pl.Int64(), **schemas.REPOSITORIES})
_UNREADABLE = pl.Schema({"source": pl.Int64(), "blob": pl.String(), "error": pl.String()})


def list_files(runtime: Runtime, found: Sequence[Repository]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The repositories, and their files. A file's `source` is its repository's place in `found`."""
    numbered = list(enumerate(found))
    step = _REPOSITORIES_PER_SHARD
    shards = [numbered[start : start + step] for start in range(0, len(numbered), step)]
    listed = runtime.executor.map("Listing repositories", _list_shard, shards)
    snapshots = pl.concat([pl.DataFrame(schema=_SNAPSHOTS), *(each[0] for each in listed)])
    files = pl.concat([pl.DataFrame(schema=_FILES), *(each[1] for each in listed)])
    snapshots, files = _keep_newest_clones(found, snapshots, files)
    files = files.join(snapshots.select("source", "host", "repo", "committed_at"), on="source")
    is_content = pl.col("swhid").str.starts_with("swh:1:cnt:")
    files = files.with_columns(
        blob=pl.when(is_content).then(pl.col("swhid").str.slice(10)),
        stage=pl.when(pl.col("reason").is_not_null()).then(pl.lit("ingest")),
    )
    too_large = pl.format(f"{{}} bytes; the limit is {MAX_FILE_BYTES}", "bytes")
    files = ledger.drop(files, pl.col("bytes") > MAX_FILE_BYTES, "ingest", "too_large", too_large)
    repositories = tables.conform(snapshots, schemas.REPOSITORIES).sort("host", "repo", "location")
    return repositories, files.sort("shard_key", "record_id")


def _list_shard(shard: list[tuple[int, Repository]]) -> tuple[pl.DataFrame, pl.DataFrame]:
    snapshots, files = [], []
    for source, repository in shard:
        try:
            snapshot = repository.reader.snapshot()
            listed = snapshot.files or [Listed(b"", None, 0, "empty_repository", "it has no file")]
        except RepositoryError as error:
            snapshot, listed = Snapshot(), [Listed(b"", None, 0, error.reason, error.detail)]
        # A damaged tree can name one path twice.
        listed = list({file.path: file for file in listed}.values())
        files += [_file_row(source, repository, file) for file in listed]
        snapshots.append(
            (
                source,
                repository.host,
                repository.name,
                printable(repository.location),
                snapshot.branch,
                snapshot.revision and f"swh:1:rev:{snapshot.revision}",
                snapshot.directory and f"swh:1:dir:{snapshot.directory}",
                snapshot.committed_at and snapshot.committed_at * 1000,
                len(listed) if snapshot.files else 0,
            )
        )
    return pl.DataFrame(snapshots, _SNAPSHOTS, orient="row"), pl.DataFrame(
        files, _FILES, orient="row"
    )


def _file_row(
    source: int, repository: Repository, file: Listed, form: str = ""
) -> tuple[object, ...]:
    identity = record_id("source_code", form, repository.host, repository.name, file.path)
    path, problem, detail = file.path.decode(errors="backslashreplace"), file.problem, file.detail
    if path.encode() != file.path:
        problem, detail = "path_not_utf8", None
    elif _CONTROL_CHARACTER.search(path):
        # A line break would end the path early in a training document.
        problem, detail = "control_character_in_path", None
    key = shard_key(repository.host, repository.name, identity)
    return source, identity, key, path or None, file.swhid, file.size, problem, detail


def _keep_newest_clones(
    found: Sequence[Repository], snapshots: pl.DataFrame, files: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Of several clones of one origin, read the newest. Each other one gets a single row."""
    origin = ["host", pl.col("repo").str.to_lowercase()]
    ranked = snapshots.sort("committed_at", "location", descending=[True, False], nulls_last=True)
    ranked = ranked.with_columns(newest=pl.col("location").first().over(origin))
    superseded = pl.col("location") != pl.col("newest")
    older = ranked.filter(superseded)
    rows = [
        _file_row(
            source,
            found[source],
            Listed(b"", None, 0, "duplicate_clone", f"{location} is not newer than {newest}"),
            form=location,
        )
        for source, location, newest in older.select("source", "location", "newest").iter_rows()
    ]
    files = pl.concat(
        [files.join(older, "source", "anti"), pl.DataFrame(rows, _FILES, orient="row")]
    )
    return ranked.with_columns(files=pl.when(superseded).then(0).otherwise("files")), files


def store_texts(runtime: Runtime, found: Sequence[Repository], files: pl.DataFrame) -> pl.DataFrame:
    """Read the living files whose content is new, and drop those that hold no text."""
    blobs, failures = runtime.blobs, pl.DataFrame(schema=_UNREADABLE)
    wanted = files.lazy().filter(ledger.ALIVE).select("source", "path", "blob", "bytes")
    # Should one repository fail to give a blob, the next round asks another that lists it.
    while True:
        untried = wanted.join(failures.lazy(), on=["source", "blob"], how="anti")
        new = untried.join(blobs.index(), on="blob", how="anti").sort("source", "path")
        missing = new.unique("blob", keep="first", maintain_order=True).collect()
        shards = [
            (rows, {source: found[source] for source in rows["source"].unique()})
            for rows in batches(missing, "bytes", runtime.config.shard_bytes)
        ]
        failed = runtime.executor.map("Reading files", partial(_store_shard, blobs), shards)
        failures = pl.concat([failures, *failed])
        if not any(each.height for each in failed):
            break
    stored = blobs.index().select("blob", "encoding", "problem", "text_bytes").collect()
    files = files.join(stored, on="blob", how="left", maintain_order="left")
    files = files.join(failures, on=["source", "blob"], how="left", maintain_order="left")
    files = ledger.drop(files, pl.col("problem").is_not_null(), "ingest", pl.col("problem"))
    files = ledger.drop(
        files, pl.col("text_bytes").is_null(), "ingest", "unreadable", pl.col("error")
    )
    # What the store happens to remember of a dropped file must not show in its row.
    remembered = pl.when(ledger.ALIVE).then(pl.col("encoding", "text_bytes"))
    return files.with_columns(remembered).drop("source", "problem", "error")


def _store_shard(
    blobs: BlobStore, shard: tuple[pl.DataFrame, dict[int, Repository]]
) -> pl.DataFrame:
    rows, repositories = shard
    failures = []

    def read_all() -> Iterator[Blob]:
        for (source,), group in rows.group_by("source", maintain_order=True):
            read = repositories[source].reader.opener()
            for path, blob in group.select("path", "blob").iter_rows():
                try:
                    content = read(path, blob)
                    if git_hash(b"blob", content) != blob:
                        raise OSError(0, "its content does not match its hash")
                except OSError as error:
                    failures.append((source, blob, error.strerror))
                else:
                    yield to_blob(blob, content)

    blobs.add(read_all())
    return pl.DataFrame(failures, _UNREADABLE, orient="row")


def to_blob(blob: str, content: bytes) -> Blob:
    if content.startswith(_LFS_POINTER) and len(content) < 1024:
        return Blob(blob, problem="lfs_pointer")
    if b"\0" in content and not content.startswith(_WIDE_MARKS):
        return Blob(blob, problem="binary")
    if content.isascii():
        return Blob(blob, content, "utf_8")
    decoded = decode(content)
    if decoded is None or "\0" in decoded[0]:
        return Blob(blob, problem="binary" if b"\0" in content else "undecodable")
    return Blob(blob, decoded[0].encode(), decoded[1])
