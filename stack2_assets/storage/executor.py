"""Runs a function over shards, in this process or on a pool of spawned ones."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from typing import TypeVar

from rich.progress import Progress

Shard = TypeVar("Shard")
Result = TypeVar("Result")


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _start_worker() -> None:
    # The pool is the parallelism. Ctrl-C is the parent's to handle.
    os.environ.update(POLARS_MAX_THREADS="1", RAYON_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


class Executor:
    """Starts its processes on first need. `isolated` keeps even small jobs out of this one."""

    def __init__(self, workers: int, progress: Progress, isolated: bool = False) -> None:
        self.workers = workers
        self._progress = progress
        self._isolated = isolated
        self._pool: ProcessPoolExecutor | None = None

    def map(
        self, description: str, function: Callable[[Shard], Result], shards: Sequence[Shard]
    ) -> list[Result]:
        if not shards:
            return []
        if not self._isolated and (self.workers == 1 or len(shards) == 1):
            results = map(function, shards)
        else:
            # Not the pool's own map: it cancels futures on an error, and Python 3.11 then hangs
            # at exit once the workers are killed.
            futures = [self._started().submit(function, shard) for shard in shards]
            results = map(Future.result, futures)
        return list(self._progress.track(results, total=len(shards), description=description))

    def _started(self) -> ProcessPoolExecutor:
        if self._pool is None:
            # go-enry hangs in a forked child.
            context = multiprocessing.get_context("spawn")
            self._pool = ProcessPoolExecutor(self.workers, context, initializer=_start_worker)
        return self._pool

    def close(self) -> None:
        if self._pool is not None:
            # Workers hold nothing to save, and a polite exit spends seconds freeing memory.
            for process in list(self._pool._processes.values()):
                process.kill()
            self._pool.shutdown()
            self._pool = None
