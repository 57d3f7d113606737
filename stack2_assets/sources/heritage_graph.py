"""Software Heritage's graph export: from each origin to the files of its main branch."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from stack2_assets.config import Sources
from stack2_assets.errors import UserError
from stack2_assets.sources import cells, compression, listing
from stack2_assets.sources.datasets import is_sampled
from stack2_assets.sources.discovery import printable
from stack2_assets.sources.snapshot import (
    MAX_DEPTH,
    MAX_ENTRIES,
    Labels,
    Listed,
    RepositoryError,
    Snapshot,
    too_deep,
    too_many_entries,
)

VERSION = 1
_TABLES = ("origin_visit_status", "snapshot_branch", "revision", "directory_entry", "content")
_MAIN_BRANCHES = (b"refs/heads/main", b"refs/heads/master", b"HEAD")
_SYMLINK_MODE = 0o120000
_EMPTY_DIRECTORY = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"


class _Child(NamedTuple):
    name: bytes
    kind: str
    target: str
    mode: int


@dataclass(frozen=True)
class Graph:
    """A folder with one folder of ORC or Parquet files for each table."""

    folder: Path
    sources: Sources
    seed: int

    def files(self, cache: Path) -> pl.DataFrame:
        inputs = [path for table in _TABLES for path in self._parts(table)]
        settings = (VERSION, self.sources.sample, self.seed)
        return listing.cached(cache, inputs, settings, lambda: listing.frame(self._entries()))

    def _parts(self, table: str) -> list[Path]:
        for folder in (self.folder, self.folder / "orc", self.folder / "parquet"):
            found = (folder / table).rglob("*")
            if parts := sorted(path for path in found if path.suffix in (".orc", ".parquet")):
                return parts
        raise UserError(f"{self.folder} is no graph export: it has no {table}/*.orc or *.parquet")

    def _query(self, table: str, query: str, wanted: Iterable[str] = ()) -> list[tuple[Any, ...]]:
        """One streaming pass over `rows`, the table. `wanted` is a table with the column `id`."""
        import duckdb
        import pyarrow
        from pyarrow import dataset

        parts = self._parts(table)
        try:
            with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
                connection.register("rows", dataset.dataset(parts, format=parts[0].suffix[1:]))
                connection.register("wanted", pl.DataFrame({"id": list(wanted)}, {"id": pl.String}))
                return connection.sql(query).fetchall()
        except (duckdb.Error, pyarrow.ArrowException, OSError) as error:
            problem = compression.explain(error)
            raise UserError(f"cannot read {table} in {self.folder}: {problem}") from error

    def _snapshots(self) -> dict[str, str | None]:
        """Each origin's latest complete visit, else its latest that left a snapshot."""
        latest = "arg_max(snapshot, (status = 'full', visit, date))"
        rows = self._query("origin_visit_status", f"select origin, {latest} from rows group by all")
        return {
            origin: snapshot
            for origin, snapshot in sorted(row for row in rows if row[0])
            if is_sampled(self.sources, self.seed, cells.repository(origin).repo)
        }

    def _main_branches(self, snapshots: Iterable[str]) -> dict[str, tuple[str, str]]:
        """The name and revision by snapshot. An alias's target is the other name, in hex."""
        query = """select snapshot_id, name::blob, target, target_type from rows
            semi join wanted on snapshot_id = wanted.id
            where starts_with(hex(name), hex('refs/heads/')) or hex(name) = hex('HEAD')"""
        branches: dict[str, dict[bytes, tuple[str, str]]] = {}
        for snapshot, name, target, kind in self._query("snapshot_branch", query, snapshots):
            branches.setdefault(snapshot, {})[name] = (target, kind)
        chosen = {}
        for snapshot, known in branches.items():
            head, kind = known.get(b"HEAD", ("", ""))
            default = [name for name in known if kind == "alias" and name.hex() == head]
            for name in (*default, *_MAIN_BRANCHES):
                if name in known and known[name][1] == "revision":
                    short = name.removeprefix(b"refs/heads/").decode(errors="backslashreplace")
                    chosen[snapshot] = (short, known[name][0])
                    break
        return chosen

    def _directories(self, roots: set[str]) -> dict[str, list[_Child]]:
        """All the origins go down together, with one pass over the table for each level."""
        query = """select distinct directory_id, name::blob, type, target, perms from rows
            semi join wanted on directory_id = wanted.id order by all"""
        children: dict[str, list[_Child]] = {_EMPTY_DIRECTORY: []}
        level = roots
        for _ in range(MAX_DEPTH + 1):
            rows = self._query("directory_entry", query, level) if level else []
            for directory, *child in rows:
                children.setdefault(directory, []).append(_Child(*child))
            level = {row[3] for row in rows if row[2] == "dir" and row[3] not in children}
        return children

    def _entries(self) -> Iterator[listing.Entry]:
        snapshots = self._snapshots()
        branches = self._main_branches(filter(None, snapshots.values()))
        query = """select id, directory, epoch(committer_date)::bigint from rows
            semi join wanted using (id)"""
        heads = {revision for _, revision in branches.values()}
        revisions = {row[0]: row[1:] for row in self._query("revision", query, heads)}
        children = self._directories({directory for directory, _ in revisions.values()})
        blobs = {each.target for held in children.values() for each in held if each.kind == "file"}
        query = "select sha1_git, sha1, length from rows semi join wanted on sha1_git = wanted.id"
        contents = {row[0]: row[1:] for row in self._query("content", query, blobs)}

        def take(snapshot: str | None) -> Snapshot:
            if snapshot not in branches:
                raise RepositoryError("no_main_branch", "no visit found HEAD, main or master")
            branch, revision = branches[snapshot]
            directory, seconds = revisions.get(revision, (None, None))
            if directory not in children:
                raise RepositoryError("corrupt_repository", f"the export lacks {revision}'s files")
            files = list(_walk(directory, children, contents))
            return Snapshot(files, directory, revision, branch, seconds)

        for origin, snapshot in snapshots.items():
            place = (*cells.repository(origin), printable(self.folder))
            for entry in listing.entries(place, partial(take, snapshot), Labels()):
                sha1, _ = contents.get((entry.file.swhid or "")[10:], (None, 0))
                yield entry._replace(key=cells.sha1(sha1))


def _walk(
    root: str, children: dict[str, list[_Child]], contents: dict[str, tuple[Any, ...]]
) -> Iterator[Listed]:
    pending, seen = [(b"", root, 0)], 0
    while pending:
        prefix, directory, depth = pending.pop()
        seen += len(children[directory])
        if seen > MAX_ENTRIES:
            raise too_many_entries()
        for name, kind, target, mode in children[directory]:
            path, swhid = prefix + name, f"swh:1:{'cnt' if kind == 'file' else kind}:{target}"
            if kind == "rev":
                yield Listed(path, swhid, problem="submodule")
            elif kind == "file" and mode == _SYMLINK_MODE:
                yield Listed(path, swhid, 0, "symlink", "its target was not fetched")
            elif kind == "dir" and depth == MAX_DEPTH:
                yield too_deep(path, swhid)
            elif target not in (children if kind == "dir" else contents):
                yield Listed(path, swhid, 0, "unreadable", "the export does not have it")
            elif kind == "dir":
                pending.append((path + b"/", target, depth + 1))
            else:
                yield Listed(path, swhid, contents[target][1])
