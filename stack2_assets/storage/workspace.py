"""A workspace: immutable files, and the one manifest that says which of them count."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel

from stack2_assets.errors import UserError
from stack2_assets.hashing import fingerprint
from stack2_assets.settings import Settings
from stack2_assets.storage.files import publish

FORMAT_VERSION = 1
MANIFEST = "stack2-manifest.json"
WORKSPACE_VARIABLE = "STACK2_WORKSPACE"


class Entry(BaseModel):
    """The output of one step, or of one partition of a step."""

    # Paths relative to the workspace, by table. A table may have files in many entries.
    files: dict[str, list[str]]
    summary: dict[str, Any] = {}
    inputs: str = ""
    # Something could not be read or scanned, so the step runs again even on equal inputs.
    retry: bool = False

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.files)

    @property
    def paths(self) -> list[str]:
        return [path for paths in self.files.values() for path in paths]


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    entries: dict[str, Entry] = {}


class Workspace:
    def __init__(self, root: Path | None = None) -> None:
        chosen = root or Path(os.environ.get(WORKSPACE_VARIABLE, "stack2-out"))
        self.root = chosen.expanduser().resolve()
        self.private = self.root / "private"
        self.cache = self.root / "cache"
        self.models = self.root / "models"
        self.previews = self.root / "previews"
        self.dagster_home = self.root / "dagster"
        self.opt_out_file = self.root / "opt-out.txt"
        self._settings_file = self.root / "settings.json"

    def exists(self) -> bool:
        return (self.root / MANIFEST).is_file()

    def require(self) -> None:
        if not self.exists():
            raise UserError(
                f"{self.root} is no workspace; `stack2 run PATH` makes one, --out names it"
            )

    def create(self) -> None:
        if self.exists():
            return
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            # Unlisted files in a workspace get deleted, so it must not share a folder.
            foreign = {path.name for path in self.root.iterdir() if path.suffix != ".yaml"}
            if foreign - {"lost+found"}:
                raise UserError(f"{self.root} holds other files; give --out a new or empty folder")
            publish(self.root / MANIFEST, Manifest().model_dump_json().encode())
            publish(self.root / ".gitignore", b"*\n")
        except OSError as error:
            raise UserError(f"cannot make a workspace at {self.root}: {error.strerror}") from error

    @contextmanager
    def locked(self, wait_seconds: float) -> Iterator[None]:
        """Hold the right to write. Readers need no lock."""
        self.create()
        lock = FileLock(self.root / ".lock", timeout=wait_seconds, thread_local=False)
        try:
            lock.acquire()
        except Timeout as error:
            raise UserError(f"another run is using {self.root}; try again when it ends") from error
        try:
            self.__dict__.pop("manifest", None)
            yield
        finally:
            lock.release()

    @cached_property
    def manifest(self) -> Manifest:
        if not self.exists():
            return Manifest()
        manifest = Manifest.model_validate_json((self.root / MANIFEST).read_bytes())
        if manifest.format_version > FORMAT_VERSION:
            raise UserError(f"{self.root} was written by a newer stack2; upgrade to open it")
        return manifest

    def commit(self, entries: Mapping[str, Entry], remove: Iterable[str] = ()) -> None:
        gone = set(remove)
        merged = sorted({**self.manifest.entries, **entries}.items())
        manifest = Manifest(entries={name: entry for name, entry in merged if name not in gone})
        if manifest != self.manifest:
            publish(self.root / MANIFEST, manifest.model_dump_json(indent=1).encode())
            self.manifest = manifest

    def intact(self, name: str, inputs: str) -> Entry | None:
        """The entry of that name, if it was made from these inputs and its files are there."""
        entry = self.manifest.entries.get(name)
        if entry and entry.inputs == inputs and all((self.root / p).exists() for p in entry.paths):
            return entry
        return None

    def group(self, name: str) -> dict[str, Entry]:
        """The entries called `name/key`, by key."""
        prefix = f"{name}/"
        entries = self.manifest.entries.items()
        return {key.removeprefix(prefix): entry for key, entry in entries if key.startswith(prefix)}

    def table_files(self, table: str) -> list[Path]:
        entries = self.manifest.entries.values()
        paths = {path for entry in entries for path in entry.files.get(table, [])}
        return [self.root / path for path in sorted(paths)]

    def sweep(self) -> None:
        """Delete the data files that the manifest no longer lists."""
        listed = {self.root / p for entry in self.manifest.entries.values() for p in entry.paths}
        for folder in (self.root / "data", self.previews):
            for path in folder.rglob("*"):
                if path not in listed and path.is_file():
                    path.unlink()

    def settings(self) -> Settings:
        if not self._settings_file.exists():
            return Settings()
        return Settings.model_validate_json(self._settings_file.read_bytes())

    def save_settings(self, settings: Settings) -> None:
        publish(self._settings_file, settings.model_dump_json(indent=1).encode())
