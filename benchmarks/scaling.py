"""Times near-deduplication and redaction on their worst inputs, at one size and at ten times it."""

import base64
import random
import tempfile
from pathlib import Path

import polars as pl

from benchmarks import corpus
from benchmarks.processes import OURS, Run, run

_WORDS_PER_FILE = 600
# How many words of each file are its own. The rest is the same in all files.
_OWN_WORDS = {"near-identical": 10, "boilerplate": 150}
_LINES = {
    "base64": base64.b64encode(random.Random(0).randbytes(30_000)).decode(),
    "emoji": "\U0001f600",
    "dotted numbers": "10.0.0.1.",
    "at signs": "a@b.c",
    "assignments": "password=",
}


def _run(job: str, texts: list[str]) -> Run:
    table = pl.DataFrame({"blob": map(str, range(len(texts))), "content": texts})
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch) / "files.parquet"
        corpus.write_table(table.with_columns(language=pl.lit("Python")), source)
        return run(OURS, job, source, Path(), Path(scratch) / "out")


def _similar_files(count: int, own_words: int) -> list[str]:
    shared = " ".join(f"shared{word}" for word in range(_WORDS_PER_FILE - own_words))
    return [
        " ".join([shared, *(f"file{file}_{word}" for word in range(own_words))])
        for file in range(count)
    ]


def main() -> None:
    _run("near_dedup", _similar_files(2, 1))  # compiles the kernels
    for shape, own_words in _OWN_WORDS.items():
        for count in (5_000, 50_000):
            result = _run("near_dedup", _similar_files(count, own_words))
            print(
                f"near_dedup, {count:,} {shape} files: {len(result.answer):,} removed, "
                f"{result.process_seconds:.1f} s, {result.peak_megabytes:,} MB",
                flush=True,
            )
    for shape, unit in _LINES.items():
        for megabytes in (1, 10):
            result = _run("redaction", [unit * (megabytes * 10**6 // len(unit.encode()))])
            print(f"redaction, {megabytes} MB of {shape}: {result.work_seconds:.3f} s", flush=True)


if __name__ == "__main__":
    main()
