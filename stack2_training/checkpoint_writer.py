"""Makes Megatron write a checkpoint from threads of the rank itself.

Megatron forks its writers and waits for ever if one is killed, as when memory runs out. It also
starts a manager process, which a SIGTERM to the process group kills just when it matters most.
"""

import queue
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from megatron.core.dist_checkpointing.strategies import filesystem_async

from stack2_training.checkpoint_io import root_cause

_Writer = filesystem_async.FileSystemWriterAsync


def install() -> None:
    filesystem_async._results_queue = queue.Queue()
    _Writer.write_preloaded_data_multiproc = staticmethod(_write_files)


def _write_files(
    transforms: list[Any], _use_msc: bool, _rank: int, files: list[Any], outcome: queue.Queue[Any]
) -> None:
    """Puts each file's results by its number, or an error, which Megatron tells every rank."""

    def write(number: int) -> Any:
        results: queue.Queue[Any] = queue.Queue()
        pending: queue.Queue[int] = queue.Queue()
        pending.put(number)
        _Writer.write_preloaded_data(transforms, number, files[number], results, pending, True)
        return results.get_nowait()

    with ThreadPoolExecutor(len(files)) as pool:
        written = dict(pool.map(write, range(len(files))))
    # An error loses its causes on its way to rank 0.
    errors = [root_cause(result) for result in written.values() if isinstance(result, Exception)]
    outcome.put(errors[0] if errors else written)
