"""A folder of repositories as the Parquet tables that single jobs read."""

from itertools import islice
from pathlib import Path

import enry
import polars as pl

from benchmarks.side import ROWS_PER_GROUP, File, text_files
from stack2_assets.curation.licenses.scopes import IS_LICENSE_LIKE


def write_table(rows: pl.DataFrame, path: Path) -> None:
    rows.write_parquet(path, row_group_size=ROWS_PER_GROUP)


def write_tables(corpus: Path, folder: Path) -> dict[str, Path]:
    """`files` has every text file, and `distinct` one of each blob."""
    found, parts = text_files(corpus), []
    while files := list(islice(found, ROWS_PER_GROUP)):
        languages = [enry.get_language(file.path, file.content.encode()) or None for file in files]
        part = pl.DataFrame(files, File._fields, orient="row")
        parts.append(part.with_columns(language=pl.Series(languages, dtype=pl.String)))
    if not parts:
        raise SystemExit(f"{corpus} holds no git repository with a text file")
    table = pl.concat(parts)
    tables = {
        "files": table,
        "distinct": table.unique("blob", keep="first", maintain_order=True),
        "license_like": table.filter(IS_LICENSE_LIKE),
        # datatrove's redaction is quadratic in such runs, and would take many minutes over them.
        "without_base64": table.filter(~pl.col("content").str.contains("[A-Za-z0-9+/]{1000}")),
    }
    for name, rows in tables.items():
        write_table(rows, folder / f"{name}.parquet")
        megabytes = int(rows["content"].str.len_bytes().sum()) / 1e6
        print(f"{name}: {rows.height:,} files, {megabytes:,.1f} MB")
    return {name: folder / f"{name}.parquet" for name in tables}
