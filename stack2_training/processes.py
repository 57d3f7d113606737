"""Ranks as processes: joining them in a group, starting them on one machine, stopping them."""

import contextlib
import multiprocessing
import os
import signal
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from datetime import timedelta
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

import torch

from stack2_training.config import TrainingError, TrainingStopped
from stack2_training.torchrun import torchrun_world_size

# Takes this rank's device, and a function that hands a value to the caller.
RankFunction = Callable[[torch.device, Callable[[Any], object]], None]

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_TIMEOUT = timedelta(hours=1)  # The others wait while rank 0 indexes trillions of tokens.

# Megatron overlaps tensor-parallel traffic with compute only if launches keep their order.
# CUDA reads this when it starts, so it cannot wait for a call.
os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "1")


@contextlib.contextmanager
def on_stop_signals(handle: Callable[[int], object]) -> Iterator[None]:
    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = _STOP_SIGNALS if on_main_thread else ()
    earlier = {n: signal.signal(n, lambda number, _: handle(number)) for n in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def run_ranks(function: RankFunction, world_size: int, report: Callable[[Any], object]) -> None:
    """Run `function` as this process's rank under torchrun, else as all of them."""
    if torchrun_world_size():
        on_one_machine = os.environ.get("LOCAL_WORLD_SIZE") == str(world_size)
        with process_group(int(os.environ.get("LOCAL_RANK", 0)), on_one_machine) as device:
            function(device, report)
    elif world_size == 1:
        with lone_process_group() as device:
            function(device, report)
    else:
        _check_gpus(world_size)
        _start_local_ranks(function, world_size, report)


def lone_process_group() -> contextlib.AbstractContextManager[torch.device]:
    store = torch.distributed.HashStore()  # type: ignore[attr-defined]
    return process_group(0, True, store=store, rank=0, world_size=1)


@contextlib.contextmanager
def process_group(local_rank: int, on_one_machine: bool, **group: Any) -> Iterator[torch.device]:
    if on_one_machine:  # Nothing needs to listen beyond loopback, which is the first interface.
        for library in ("GLOO", "NCCL"):
            os.environ.setdefault(f"{library}_SOCKET_IFNAME", socket.if_indextoname(1))
    device, backend = torch.device("cpu"), "gloo"
    if torch.cuda.is_available():
        _check_gpus(local_rank + 1)
        device, backend = torch.device("cuda", local_rank), "nccl"
        torch.cuda.set_device(device)
    torch.distributed.init_process_group(backend, timeout=_TIMEOUT, **group)
    try:
        yield device
    finally:
        torch.distributed.destroy_process_group()


def _check_gpus(needed: int) -> None:
    if 0 < (found := torch.cuda.device_count()) < needed:
        raise TrainingError(f"The layout needs {needed} GPUs on this machine, which has {found}.")


def _start_local_ranks(
    function: RankFunction, world_size: int, report: Callable[[Any], object]
) -> None:
    """Unlike torchrun, this opens no port and brings reports and errors back to the caller."""
    # Ranks forked from a server import Megatron once between them. CUDA does not survive a fork.
    context: Any = multiprocessing.get_context(
        "spawn" if torch.cuda.is_available() else "forkserver"
    )
    context.set_forkserver_preload(["stack2_training.loop"])
    threads = max(1, torch.get_num_threads() // world_size)
    ranks: dict[Connection, BaseProcess] = {}
    signals: list[int] = []

    def forward(number: int) -> None:
        signals.append(number)
        for process in ranks.values():
            process.terminate()

    with tempfile.TemporaryDirectory() as folder:
        try:
            for rank in range(world_size):
                reader, writer = context.Pipe(duplex=False)
                group = {"init_method": f"file://{folder}/ranks", "world_size": world_size}
                arguments = (function, rank, group, threads, writer)
                process = context.Process(target=_local_rank, args=arguments)
                process.start()
                ranks[reader] = process
                writer.close()
            with on_stop_signals(forward):
                _relay(ranks, report, signals)
        finally:
            for process in ranks.values():
                process.kill()
                process.join()


def _relay(
    ranks: dict[Connection, BaseProcess], report: Callable[[Any], object], signals: list[int]
) -> None:
    running = dict(ranks)
    while running:
        ready = wait(running)
        for reader in [reader for reader in running if reader in ready]:
            try:
                message = reader.recv()
            except EOFError:
                process = running.pop(reader)
                process.join()
                if process.exitcode and signals:
                    raise TrainingStopped("Stopped before the next step.") from None
                if process.exitcode == -signal.SIGKILL:
                    raise TrainingError(
                        "A rank was killed, most likely for lack of memory. "
                        "Run again to resume from the last checkpoint."
                    ) from None
                if process.exitcode:
                    raise RuntimeError(f"A rank exited with code {process.exitcode}.") from None
                continue
            if isinstance(message, Exception):
                # Rank 0's reports may still be queued behind another rank's last word.
                first = next(iter(ranks))
                with contextlib.suppress(EOFError):
                    while first.poll() and not isinstance(late := first.recv(), Exception):
                        report(late)
                raise message
            report(message)


def _local_rank(
    function: RankFunction, rank: int, group: dict[str, Any], threads: int, caller: Connection
) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The caller passes Ctrl-C on as SIGTERM.
    torch.set_num_threads(threads)
    with process_group(rank, True, rank=rank, **group) as device:
        try:
            function(device, caller.send)
        except (TrainingError, TrainingStopped) as error:
            caller.send(error)
            # The caller ends every rank. Leaving first would show the others' broken connections.
            threading.Event().wait()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
