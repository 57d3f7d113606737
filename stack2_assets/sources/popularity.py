"""What GitHub's events say of repositories: stars, forks, licence labels and other names."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import polars as pl

from stack2_assets.errors import UserError
from stack2_assets.sources import cells, events
from stack2_assets.sources.caching import cached
from stack2_assets.sources.records import Damaged
from stack2_assets.sources.reporting import warn
from stack2_assets.storage import tables
from stack2_assets.storage.runtime import Runtime

VERSION = 2
# A few damaged places never stop a run, however small its input.
_ALWAYS_TOLERATED = 10
_DIGEST = pl.Schema(
    {
        "id": pl.String(),
        "type": pl.String(),
        "created_at": pl.Int64(),
        "name": pl.String(),
        "repo_id": pl.Int64(),
        "license": pl.String(),
        "damage": pl.String(),
    }
)
_COUNTED = {"stars": "WatchEvent", "forks": "ForkEvent"}
# Where an event describes its own repository. A fork starts out with its parent's licence.
_DESCRIPTIONS = (("pull_request", "base", "repo"), ("forkee",))


def _digest_rows(path: Path) -> Iterator[tuple[object, ...]]:
    for event in events.read(path):
        if isinstance(event, Damaged):
            yield (*[None] * 6, cells.text(event.explanation))
            continue
        labels = (
            events.field(event.raw, "payload", *keys, "license", "spdx_id")
            for keys in _DESCRIPTIONS
        )
        label = cells.text(next(filter(None, labels), None))
        name = event.repo and event.repo.lower()
        yield event.id, event.type, event.created_at, name, event.repo_id, label, None


def _digest(cache: Path, path: Path) -> Path:
    def build() -> pl.DataFrame:
        return pl.DataFrame(list(_digest_rows(path)), _DIGEST, orient="row")

    return cached(cache, path, [path], VERSION, build)


def _seen(runtime: Runtime, paths: Sequence[Path]) -> pl.LazyFrame:
    digest = partial(_digest, runtime.workspace.cache / "events")
    return tables.scan(runtime.executor.map("Reading GitHub events", digest, paths))


def other_names(runtime: Runtime, paths: Sequence[Path], listed: list[str]) -> list[str]:
    """What the listed repositories were called before or after a rename, by their ids."""
    if not (paths and listed):
        return []
    named = _seen(runtime, paths).drop_nulls(["name", "repo_id"])
    is_listed = pl.col("name").is_in(listed) | pl.col("name").str.extract("^([^/]*)").is_in(listed)
    ids = named.filter(is_listed).select("repo_id").unique()
    candidates = named.join(ids, on="repo_id", how="semi").select("name").unique()
    # A name that another repository has taken over since is no longer theirs.
    holders = (
        named.join(candidates, on="name", how="semi")
        .group_by("name")
        .agg(pl.col("repo_id").sort_by("created_at", "id").last())
    )
    return sorted(holders.join(ids, on="repo_id", how="semi").collect()["name"])


def count(runtime: Runtime, paths: Sequence[Path], names: pl.Series) -> pl.DataFrame:
    """Labels for those of the lower-case `names` that the events know."""
    seen = _seen(runtime, paths)
    damaged = seen.select("damage").drop_nulls().collect().to_series().to_list()
    _report(runtime, paths, seen.select(pl.count("id")).collect().item(), damaged)
    # Any event of ours ties its name to an id. Stars under a former name count towards that id.
    ours = pl.col("name").is_in(names.implode())
    ids = seen.filter(ours).select("repo_id").drop_nulls().unique().collect().to_series()
    related = seen.filter(ours | pl.col("repo_id").is_in(ids.implode())).drop_nulls("name")
    rows = related.collect().sort("created_at", "id")
    rows = rows.unique("id", keep="first", maintain_order=True)
    # A name belongs to the repository that had it last. Early events have only the name.
    latest_id = pl.col("repo_id").drop_nulls().last().over("name")
    rows = rows.with_columns(
        repository=pl.coalesce(pl.coalesce("repo_id", latest_id).cast(pl.String), "name"),
        holder=pl.coalesce(latest_id.cast(pl.String), "name"),
    )
    totals = rows.group_by("repository").agg(
        **{label: (pl.col("type") == kind).sum() for label, kind in _COUNTED.items()},
        repository_license=pl.col("license").drop_nulls().last(),
    )
    holders = rows.select("name", repository="holder").unique()
    return holders.join(totals, on="repository").drop("repository")


def _report(runtime: Runtime, paths: Sequence[Path], total: int, damaged: list[str]) -> None:
    budget = runtime.config.sources.event_error_budget
    if damaged:
        problem = f"{len(damaged):,} damaged places among {total:,} events, first {damaged[0]}"
        if not total or len(damaged) > max(_ALWAYS_TOLERATED, budget * (total + len(damaged))):
            raise UserError(f"{problem}; replace the files, or raise sources.event_error_budget")
        warn(problem)
    if gaps := events.missing_hours(paths):
        warn(f"{len(gaps):,} GH Archive hours are missing, first {gaps[0]}")
