"""Guards around the tensor files of a checkpoint: a failure to write or read them is one line."""

import contextlib
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path

from torch.distributed.checkpoint.api import CheckpointException
from torch.distributed.checkpoint.filesystem import FileSystemReader

from stack2_training.checkpoints import TOKENIZER_FILE, damaged, last_good
from stack2_training.config import TrainingError


def check_whole(checkpoint: Path) -> None:
    """Finds a missing or shortened file, as an interrupted copy leaves, and reads no tensor."""
    try:
        parts = FileSystemReader(checkpoint).read_metadata().storage_data.values()
        ends: dict[str, int] = {}
        for part in parts:
            ends[part.relative_path] = max(
                ends.get(part.relative_path, 0), part.offset + part.length
            )
        short = [name for name, end in ends.items() if (checkpoint / name).stat().st_size < end]
        zipfile.ZipFile(checkpoint / "common.pt").close()
        for name in ("metadata.json", TOKENIZER_FILE):
            json.loads((checkpoint / name).read_bytes())
    except Exception as error:  # A broken pickle can raise anything.
        raise damaged(checkpoint, _first_line(error)) from error
    if short:
        raise damaged(checkpoint, f"{min(short)} is cut short")


@contextlib.contextmanager
def reading(checkpoint: Path) -> Iterator[None]:
    try:
        yield
    except CheckpointException as error:  # Not an `Exception`.
        raise damaged(checkpoint, _cause(error)) from error


@contextlib.contextmanager
def writing(run_folder: Path) -> Iterator[None]:
    try:
        yield
    except (CheckpointException, OSError, RuntimeError) as error:
        cause = root_cause(error)
        # torch.save reports a failed write as a RuntimeError, from its container's source file.
        if isinstance(cause, RuntimeError) and "inline_container" not in str(cause):
            raise
        if isinstance(cause, ConnectionError | FileNotFoundError):  # No matter of room.
            raise
        raise TrainingError(
            f"Cannot write to {run_folder} ({_cause(error)}): make room there, and run again. "
            f"{last_good(run_folder)}."
        ) from error


def root_cause(error: BaseException) -> BaseException:
    """The system's own error, if there is one behind torch's."""
    behind: BaseException | None = error
    while behind and not isinstance(behind, OSError):
        behind = behind.__cause__ or behind.__context__
    return behind or error


def _cause(error: BaseException) -> str:
    if isinstance(error, CheckpointException):
        if not error.failures:  # Only rank 0 is told.
            return "a rank's write failed"
        error = next(iter(error.failures.values()))[0]
    return _first_line(root_cause(error)).removeprefix("Worker failure: ")


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0][:200] or type(error).__name__
