"""Times each job on a folder of git repositories, ours beside its peer, and prints the ratio."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import agreement, corpus
from benchmarks.processes import OURS, Side, run

FASTSKETCH = Side("benchmarks.peers.fastsketch", ("fastsketchlsh==1.0.1", "numpy", "polars>=2,<3"))
ASSEMBLED = Side(
    "benchmarks.peers.assembled",
    (
        *("datatrove==0.10.1", "nltk", "orjson", "pyarrow", "regex", "xxhash<4"),
        *("scancode-toolkit==32.5.0", "pluggy<1.7", "enry-python", "tokenizers==1.0.1"),
    ),
)


class Job(NamedTuple):
    """`name` is that of a function on each side; `compare` takes the source and both answers."""

    name: str
    source: str
    peer: Side
    target: float
    whole_process: bool
    compare: Callable[[Path, Any, Any], str]


JOBS = [
    Job("pipeline", "repositories", ASSEMBLED, 5, True, agreement.side_by_side),
    Job("near_dedup", "distinct", FASTSKETCH, 3, True, agreement.removals),
    Job("licenses", "license_like", ASSEMBLED, 10, False, agreement.licenses),
    Job("filters", "files", ASSEMBLED, 20, False, agreement.file_by_file),
    Job("redaction", "without_base64", ASSEMBLED, 15, False, agreement.side_by_side),
    Job("tokenizing", "files", ASSEMBLED, 2, False, agreement.file_by_file),
]


def measure(job: Job, source: Path, tokenizer: Path, scratch: Path) -> None:
    run(OURS, job.name, source, tokenizer, scratch / "warm-up")  # compiles the kernels
    ours = run(OURS, job.name, source, tokenizer, scratch / "ours")
    peer = run(job.peer, job.name, source, tokenizer, scratch / "peer")
    timings = [("whole process", ours.process_seconds, peer.process_seconds)]
    if not job.whole_process:
        timings.insert(0, ("work alone", ours.work_seconds, peer.work_seconds))
    _, our_seconds, peer_seconds = timings[0]
    verdict = "met" if peer_seconds >= job.target * our_seconds else "MISSED"
    print(f"\n{job.name}: target {job.target}x, {verdict}")
    for label, mine, theirs in timings:
        print(f"  {label}: ours {mine:.2f} s, peer {theirs:.2f} s, {theirs / mine:.1f}x")
    if job.whole_process and ours.work_seconds:
        print(f"  of ours, the step itself: {ours.work_seconds:.2f} s")
    print(f"  largest process: ours {ours.peak_megabytes:,} MB, peer {peer.peak_megabytes:,} MB")
    print(f"  {job.compare(source, ours.answer, peer.answer)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder that holds git repositories")
    parser.add_argument("tokenizer", type=Path, help="StarCoder2's tokenizer.json")
    names = [job.name for job in JOBS]
    parser.add_argument("--jobs", nargs="+", choices=names, default=names)
    arguments = parser.parse_args()
    if not arguments.tokenizer.is_file():
        parser.error(f"{arguments.tokenizer} is not a file")
    with tempfile.TemporaryDirectory() as scratch:
        sources = {"repositories": arguments.corpus.resolve()}
        sources |= corpus.write_tables(arguments.corpus, Path(scratch))
        for job in JOBS:
            if job.name in arguments.jobs:
                folder = Path(scratch) / job.name
                measure(job, sources[job.source], arguments.tokenizer.resolve(), folder)


if __name__ == "__main__":
    main()
