"""Streams the tables of a Software Heritage graph export, from ORC or Parquet."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stack2_assets.errors import UserError
from stack2_assets.sources import compression

_BATCH_ROWS = 2**20
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


@dataclass(frozen=True)
class Export:
    folder: Path

    def parts(self, table: str) -> list[Path]:
        for folder in (self.folder, self.folder / "orc", self.folder / "parquet"):
            found = (folder / table).rglob("[!.]*")
            if parts := sorted(path for path in found if path.suffix in (".orc", ".parquet")):
                return parts
        raise UserError(f"{self.folder} is no graph export: it has no {table}/*.orc or *.parquet")

    def rows(
        self, table: str, columns: list[str], wanted: Collection[str] | None = None
    ) -> Iterator[tuple[Any, ...]]:
        """All rows, or those whose first column is `wanted`. Times come as seconds."""
        import pyarrow
        from pyarrow import compute

        keys = pyarrow.array(wanted or (), pyarrow.string())
        for path in self.parts(table) if wanted is None or wanted else ():
            try:
                for batch in _batches(path, columns):
                    if wanted is not None:
                        batch = batch.filter(compute.is_in(batch[columns[0]], keys))
                    yield from zip(*(_values(batch[name]) for name in columns), strict=True)
            except (pyarrow.ArrowException, OSError, KeyError, ValueError) as error:
                raise UserError(f"cannot read {path}: {compression.explain(error)}") from error


def _batches(path: Path, columns: list[str]) -> Iterator[Any]:
    import pyarrow
    from pyarrow import orc, parquet

    if path.suffix == ".parquet":
        with parquet.ParquetFile(path) as file:
            yield from file.iter_batches(_BATCH_ROWS, columns=columns)
        return
    file = orc.ORCFile(path)
    for stripe in range(file.nstripes):
        try:
            yield file.read_stripe(stripe, columns)
        except pyarrow.ArrowInvalid:
            if "committer_date" not in columns:
                raise
            # Commits carry any date, and Arrow refuses a stripe that has one past the year 2262.
            batch = file.read_stripe(stripe, [name for name in columns if name != "committer_date"])
            yield batch.append_column("committer_date", pyarrow.nulls(len(batch)))


def _values(column: Any) -> list[Any]:
    import pyarrow
    from pyarrow import compute

    if pyarrow.types.is_struct(column.type):  # how the Parquet export holds a commit's date
        column = compute.struct_field(column, "seconds")
    elif pyarrow.types.is_timestamp(column.type):
        column = compute.divide(column.cast("int64"), _TICKS_PER_SECOND[column.type.unit])
    return list(column.to_pylist())
