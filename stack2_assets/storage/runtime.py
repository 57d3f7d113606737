"""What every step works with, and the rule by which a step is skipped."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import TypeVar, cast

import polars as pl
from rich.progress import Progress

from stack2_assets.config import Config
from stack2_assets.errors import UserError
from stack2_assets.hashing import fingerprint
from stack2_assets.storage import tables
from stack2_assets.storage.blobs import BlobStore
from stack2_assets.storage.executor import Executor, available_cores
from stack2_assets.storage.signals import Signals
from stack2_assets.storage.workspace import Entry, Workspace

Setting = TypeVar("Setting")
Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Runtime:
    workspace: Workspace
    config: Config
    executor: Executor
    progress: Progress
    # The entries that this run has built, as opposed to found up to date.
    built: list[str] = field(default_factory=list)
    _answers: dict[object, object] = field(default_factory=dict)

    def once(self, function: Callable[[Setting], Answer], setting: Setting) -> Answer:
        """Ask the outside world once in a run, so that all steps see the same answer."""
        if (function, setting) not in self._answers:
            self._answers[function, setting] = function(setting)
        return cast(Answer, self._answers[function, setting])

    @property
    def blobs(self) -> BlobStore:
        return BlobStore(self.workspace.private)

    @property
    def signals(self) -> Signals:
        return Signals(self.workspace.cache, self.blobs, self.executor, self.config.shard_bytes)

    def read(self, entry: Entry, table: str) -> pl.DataFrame:
        return tables.read(self.workspace.root, entry.files[table])

    def store(self, **frames: pl.DataFrame) -> dict[str, list[str]]:
        """Store one file for each table; the result is an entry's `files`."""
        root = self.workspace.root
        return {table: [tables.store_table(root, table, frame)] for table, frame in frames.items()}


@contextmanager
def open_runtime(
    workspace: Workspace,
    config: Config,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Iterator[Runtime]:
    """The caller holds the workspace's lock."""
    progress = progress or Progress(disable=True)
    with closing(Executor(workers or available_cores(), progress)) as executor:
        yield Runtime(workspace, config, executor, progress)


@dataclass(frozen=True)
class Step:
    """`inputs` lists all that the result depends on: a version, settings, upstream entries."""

    name: str
    inputs: Callable[[Runtime], object]
    build: Callable[[Runtime], Entry]
    # A step that reads the outside world cannot tell from its inputs whether that has changed.
    always: bool = False

    def run(self, runtime: Runtime) -> Entry:
        inputs = fingerprint(self.inputs(runtime))
        before = runtime.workspace.intact(self.name, inputs)
        if before and not (before.retry or self.always):
            return before
        entry = self.build(runtime).model_copy(update={"inputs": inputs})
        if entry != before:
            runtime.workspace.commit({self.name: entry})
            runtime.built.append(self.name)
        return entry

    def current(self, runtime: Runtime) -> Entry:
        """The step's result, provided that it and all before it are up to date."""
        entry = runtime.workspace.intact(self.name, fingerprint(self.inputs(runtime)))
        if entry is None:
            raise UserError(f"{self.name} is missing or out of date; materialize it first")
        return entry
