"""Finds copies of given contents, also where a checkout has changed the line endings."""

import polars as pl

from stack2_assets.sources.snapshot import git_hash
from stack2_assets.storage import ledger
from stack2_assets.storage.signals import Signal, Signals


def _twin(text: bytes) -> tuple[str]:
    other = text.replace(b"\r\n", b"\n") if b"\r\n" in text else text.replace(b"\n", b"\r\n")
    return (git_hash(b"blob", other),)


# The hash that the text would have with the other line endings. An opted-out text is never read,
# so its hash is all there is to compare with.
_TWIN = Signal("line_ending_twins", 1, _twin, {"twin": pl.String()})


def find(
    signals: Signals, records: pl.DataFrame, originals: pl.DataFrame, where: pl.Expr
) -> pl.DataFrame:
    """Give each record that meets `where` the `original` of its `blob`, if it has one."""
    if originals.is_empty():
        return records.with_columns(original=pl.lit(None, pl.String))
    names = originals.group_by("blob").agg(pl.min("original"))
    found = (
        pl.col(column).replace_strict(names["blob"], names["original"], default=None)
        for column in ("blob", "twin")
    )
    records = signals.join(_TWIN, records, ledger.ALIVE & where)
    return records.with_columns(original=pl.when(where).then(pl.coalesce(found))).drop(
        "twin", "failure"
    )
