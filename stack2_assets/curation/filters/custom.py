"""The user's own rules: SQL over the signals, or Python functions over the text."""

import inspect
import runpy
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import cache, partial
from pathlib import Path

import polars as pl

from stack2_assets.config import Filters
from stack2_assets.errors import UserError
from stack2_assets.hashing import fingerprint_files
from stack2_assets.storage import ledger, schemas, tables
from stack2_assets.storage.signals import MeasurementError, Signal, Signals


def _sql_verdicts(signals: pl.DataFrame, reason: str, expression: str) -> pl.Series:
    import duckdb

    connection = duckdb.connect(config={"enable_external_access": False})
    try:
        rows = connection.from_arrow(signals.to_arrow())
        verdicts: pl.Series = rows.select(duckdb.SQLExpression(expression)).pl().to_series()
    except duckdb.Error as error:
        raise UserError(f"filters.sql.{reason}: {str(error).split('LINE')[0]}") from error
    if verdicts.dtype != pl.Boolean or len(verdicts) != signals.height:
        raise UserError(f"filters.sql.{reason} must be true or false for each file")
    return verdicts


def _parts(reference: str) -> tuple[Path, str]:
    file, _, function = reference.rpartition(":")
    if not file:
        raise UserError(f"filters.python needs FILE.py:FUNCTION, not {reference}")
    return Path(file), function


@cache
def _load(reference: str, _version: str) -> Callable[..., object]:
    file, name = _parts(reference)
    try:
        function = runpy.run_path(str(file)).get(name)
    except Exception as error:
        raise UserError(f"filters.python: loading {file} raised {error!r}") from error
    if not callable(function):
        raise UserError(f"filters.python: {file} has no function {name}")
    return function  # type: ignore[no-any-return]


def _call(
    reference: str, version: str, text: bytes, path: str, language: str | None
) -> tuple[bool]:
    function = _load(reference, version)
    try:
        with redirect_stdout(sys.stderr):  # standard output may be JSON
            return (bool(function(text.decode(), path, language)),)
    except Exception as error:
        # Its message may quote the unredacted text.
        raise MeasurementError(f"{_parts(reference)[1]} raised {type(error).__name__}") from error


def versions(settings: Filters) -> list[str]:
    return [fingerprint_files([_parts(reference)[0]]) for reference in settings.python]


def check(settings: Filters) -> None:
    for reason, expression in settings.sql.items():
        _sql_verdicts(pl.DataFrame(schema=schemas.FILE_SIGNALS), reason, expression)
    for reference, version in zip(settings.python, versions(settings), strict=True):
        try:
            inspect.signature(_load(reference, version)).bind("text", "path", "language")
        except TypeError as error:
            raise UserError(
                f"filters.python: {reference} must take (text, path, language)"
            ) from error


def apply(signals: Signals, records: pl.DataFrame, settings: Filters) -> pl.DataFrame:
    for reason, expression in settings.sql.items():
        alive = tables.conform(records.filter(ledger.ALIVE), schemas.FILE_SIGNALS)
        hits = alive["record_id"].filter(_sql_verdicts(alive, reason, expression))
        is_hit = pl.col("record_id").is_in(hits.implode())
        records = ledger.drop(records, is_hit, "filter", reason, pl.lit(expression))
    for reference, version in zip(settings.python, versions(settings), strict=True):
        name, call = _parts(reference)[1], partial(_call, reference, version)
        rule = Signal(
            "own_rule", (name, version), call, {"hit": pl.Boolean()}, ("path", "language")
        )
        records = signals.attach(rule, records, "filter")
        records = ledger.drop(records, pl.col("hit"), "filter", name).drop("hit")
    return records
