"""The strings to look for, read from benchmarks in their published formats.

`python -m stack2_assets.curation.decontamination.benchmarks NAME=FILE...` rebuilds the
fingerprints that the package carries.
"""

import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from stack2_assets.config import Decontamination
from stack2_assets.curation.decontamination import fingerprints
from stack2_assets.errors import UserError
from stack2_assets.sources import records
from stack2_assets.text import read_text

BUILT_IN = Path(__file__).with_name("built-in.parquet")
_DOCSTRING = re.compile(r"(\"\"\"|''')(.*?)\1", re.DOTALL)
_MBPP_TEST_IDS = range(11, 511)


def _of_item(item: dict[str, Any], fields: Sequence[str]) -> dict[str, Any]:
    """The strings of one problem: the paper's choice if the layout is known, else `fields`."""
    if {"prompt", "canonical_solution", "entry_point"} <= item.keys():
        # The last docstring is the task's: an earlier one belongs to a helper.
        docstrings = [body for _, body in _DOCSTRING.findall(item["prompt"])] or [item["prompt"]]
        return {"docstring": docstrings[-1], "solution": item["canonical_solution"]}
    if {"text", "code", "test_list", "task_id"} <= item.keys():
        is_test = item["task_id"] in _MBPP_TEST_IDS
        return {"text": item["text"], "code": item["code"]} if is_test else {}
    if {"prompt", "reference_code", "code_context"} <= item.keys():
        return {"prompt": re.split("SOLUTION START|BEGIN SOLUTION", item["prompt"])[0]}
    return {field: item.get(field) for field in fields}


def strings(name: str, path: Path, fields: Sequence[str]) -> Iterator[tuple[str, str]]:
    if path.is_dir():
        # APPS keeps each problem in a folder, beside solutions and tests that are not matched.
        files = sorted(path.rglob("question.txt")) or sorted(path.rglob("[!.]*"))
        for file in filter(Path.is_file, files):
            yield from strings(f"{name}/{file.relative_to(path)}", file, fields)
    elif records.format_of(path) in records.SUFFIXES:
        columns = [records.column_name(field) for field in fields]
        for number, item in enumerate(records.read(path, set(columns))):
            identity = str(item.get("task_id", item.get("id", number))).rpartition("/")[2]
            for part, text in _of_item(item, columns).items():
                if isinstance(text, str):
                    yield f"{name}/{identity} {part}", text
    else:
        yield name, read_text(path)


def fingerprint_file(name: str, path: Path, fields: Sequence[str]) -> pl.DataFrame:
    built = fingerprints.build(strings(name, path, fields))
    if built.is_empty():
        raise UserError(
            f"{path} would match nothing: no text of {fingerprints.WINDOW} characters or more "
            f"in decontamination.fields ({', '.join(fields)})"
        )
    return built


if __name__ == "__main__":
    named = [argument.split("=", 1) for argument in sys.argv[1:]]
    parts = [fingerprint_file(name, Path(file), Decontamination().fields) for name, file in named]
    pl.concat(parts).write_parquet(BUILT_IN)
