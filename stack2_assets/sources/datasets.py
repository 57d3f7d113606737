"""Tables of files: with their content, as The Stack v1 has it, or with ids, as The Stack v2 has."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

from stack2_assets.config import Sources
from stack2_assets.errors import UserError
from stack2_assets.hashing import draw
from stack2_assets.sources import cells, listing, names, records
from stack2_assets.sources.caching import cached
from stack2_assets.sources.discovery import printable
from stack2_assets.sources.listing import Entry
from stack2_assets.sources.records import Damaged, Row
from stack2_assets.sources.snapshot import Labels, Listed, Snapshot, Wanted, git_hash

VERSION = 2
# The columns that may hold each fact, best first.
_COLUMNS = {
    "content": ("content", "code", "text"),
    "repo": ("repo_url", "max_stars_repo_name", "repo_name", "repository_name", "repo"),
    "path": ("max_stars_repo_path", "path", "file_path", "filename"),
    "licenses": ("detected_licenses", "max_stars_repo_licenses", "licenses", "license"),
    "license_type": ("license_type",),
    "repository_license": ("gha_license_id",),
    "language": ("language", "lang"),
    "extension": ("ext", "extension"),
    "stars": ("max_stars_count", "star_events_count", "stars"),
    "forks": ("max_forks_count", "fork_events_count", "forks"),
    "revision": ("max_stars_repo_head_hexsha", "revision_id"),
    "directory": ("directory_id",),
    "branch": ("branch_name",),
    "committed_at": ("committer_date", "revision_date"),
    "blob_id": ("blob_id",),
    "content_id": ("content_id",),
    "bytes": ("length_bytes",),
    "encoding": ("src_encoding",),
    "files": ("files",),
}  # fmt: skip
_ON_GITHUB = {"max_stars_repo_name", "blob_id", "github_id"}
_LICENSE_TYPES = ("permissive", "no_license", "non_permissive")
_ROWS_TO_JUDGE_BY = 100


def is_sampled(sources: Sources, seed: int, repo: str) -> bool:
    """Whole repositories are drawn, so a larger sample holds every smaller one."""
    return sources.sample == 1 or draw(seed, "sources.sample", repo.lower()) < sources.sample


@dataclass(frozen=True)
class Dataset:
    path: Path
    sources: Sources
    seed: int

    @cached_property
    def _named(self) -> dict[str, str]:
        """The columns that the user has named."""
        sources = self.sources
        named = {
            "content": sources.content_column,
            "repo": sources.repo_column,
            "path": sources.path_column,
            "licenses": sources.licenses_column,
        }
        return {fact: records.column_name(name) for fact, name in named.items() if name}

    @cached_property
    def _columns(self) -> dict[str, tuple[str, ...]]:
        return _COLUMNS | {fact: (name,) for fact, name in self._named.items()}

    def _rows(self, *facts: str) -> Iterator[Row | Damaged]:
        columns = {column for fact in facts or self._columns for column in self._columns[fact]}
        return records.stream(self.path, columns, set(self._columns["content"]))

    def _get(self, row: Row, fact: str) -> Any:
        return cells.first(row, self._columns[fact])

    @cached_property
    def has_content(self) -> bool:
        """Otherwise it has ids. A table that has neither is the user's mistake."""
        present: set[str] = set()
        with suppress(records.TableError):  # listing meets it too, and records it
            for row in islice(records.stream(self.path, (), set()), _ROWS_TO_JUDGE_BY):
                present.update(() if isinstance(row, Damaged) else row)
        has_content = not present or not present.isdisjoint(self._columns["content"])
        if not has_content and present & {"blob_id", "files"}:
            return False
        for fact, name in {"content": "content", **self._named}.items():
            if present and present.isdisjoint(self._columns[fact]):
                raise UserError(
                    f"{self.path} has no column {name}; set sources.{fact}_column "
                    f"to one of: {', '.join(sorted(present))}"
                )
        return True

    def listed(self, cache: Path) -> Path:
        sources = self.sources
        settings = (VERSION, self._named, sources.languages, sources.sample, self.seed)
        return cached(
            cache, self.path, [self.path], settings, lambda: listing.frame(self._entries())
        )

    def _entries(self) -> Iterator[Entry]:
        languages, number = {language.lower() for language in self.sources.languages}, 0
        try:
            for number, row in enumerate(self._rows(), 1):
                if isinstance(row, Damaged):
                    yield self._refused(number, "malformed_record", row.explanation)
                    continue
                name = self._name(row)
                if not is_sampled(self.sources, self.seed, name.repo):
                    continue
                nested = row.get("files")
                for file in nested if isinstance(nested, list) and not self.has_content else [{}]:
                    merged = row | file if file and isinstance(file, dict) else row
                    language = cells.text(self._get(merged, "language")) if languages else None
                    if not languages or (language or "").lower() in languages:
                        yield self._entry(number, name, merged)
        except records.TableError as error:
            yield self._refused(number + 1, "corrupt_table", str(error))

    @cached_property
    def _location(self) -> str:
        return printable(self.path)

    def _refused(self, number: int, reason: str, explanation: str) -> Entry:
        name = self._name({})
        file = Listed(
            b"", None, 0, reason, printable(f"row {number} of {self.path}: {explanation}")
        )
        return Entry(*name, self._location, file, form=f"{self._location}:{number}")

    def _name(self, row: Row) -> names.Name:
        """Rows that name no repository are put in one that is named after the table."""
        if written := cells.text(self._get(row, "repo")):
            return cells.repository(written, "" if _ON_GITHUB.isdisjoint(row) else "github.com")
        return names.Name("", Path(self._location).name.partition(".")[0] or "table")

    def _entry(self, number: int, name: names.Name, row: Row) -> Entry:
        get = partial(self._get, row)
        size, problem, detail = _count(get("bytes")) or 0, None, None
        if self.has_content:
            key: str | None = f"{number:012}"
            content = _content(get("content"))
            blob = None if content is None else git_hash(b"blob", content)
            size = len(content or b"")
        else:
            key = cells.sha1(get("blob_id"))
            blob = key and cells.sha1(get("content_id"))
        if not blob:
            lacking = "text that can be encoded" if self.has_content else "blob_id and content_id"
            problem, detail = "malformed_record", f"row {number} of {self._location}: no {lacking}"
        extension = cells.text(get("extension"))
        unnamed = f"{blob or number}{f'.{extension}' if extension else ''}"
        path = str(get("path") or "").lstrip("/") or unnamed
        license_type = get("license_type")
        return Entry(
            *name,
            self._location,
            Listed(
                path.encode(errors="surrogatepass"),
                blob and f"swh:1:cnt:{blob}",
                *(size, problem, detail),
            ),
            Snapshot(
                directory=cells.sha1(get("directory")),
                revision=cells.sha1(get("revision")),
                branch=(cells.text(get("branch")) or "").removeprefix("refs/heads/") or None,
                committed_at=cells.seconds(get("committed_at")),
            ),
            Labels(
                _count(get("stars")), _count(get("forks")), cells.text(get("repository_license"))
            ),
            key,
            None if self.has_content else cells.text(get("encoding")),
            cells.ids(get("licenses")),
            license_type if license_type in _LICENSE_TYPES else None,
        )

    def read(self, wanted: Sequence[Wanted]) -> Iterator[bytes | OSError]:
        """Keys are row numbers, and come in order."""
        rows = enumerate(self._rows("content"), 1)
        for file in wanted:
            content, target = None, int(file.key or 0)
            with suppress(records.TableError):
                row = next((row for number, row in rows if number == target), None)
                content = _content(self._get(row, "content")) if isinstance(row, dict) else None
            yield OSError(0, "the table changed while it was read") if content is None else content


def _content(value: object) -> bytes | None:
    if isinstance(value, str):
        with suppress(UnicodeEncodeError):  # a lone surrogate
            return value.encode()
    return value if isinstance(value, bytes) else None


def _count(value: object) -> int | None:
    """Popularity only ranks duplicates, so a bad value is no reason to lose the file."""
    try:
        return cells.count(value)
    except ValueError:
        return None
