"""What every kind of repository is read into."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

MAX_DEPTH = 64
MAX_ENTRIES = 1_000_000


class Listed(NamedTuple):
    """A file in a snapshot. `problem` is the ledger's reason if it is not to be read."""

    path: bytes
    swhid: str | None
    size: int = 0
    problem: str | None = None
    detail: str | None = None


@dataclass(frozen=True)
class Snapshot:
    files: list[Listed] = field(default_factory=list)
    directory: str | None = None
    revision: str | None = None
    branch: str | None = None
    committed_at: int | None = None


class RepositoryError(Exception):
    """The whole repository cannot be read. It gets one ledger row."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail


class Reader(Protocol):
    def snapshot(self) -> Snapshot: ...

    def opener(self) -> Callable[[str, str], bytes]:
        """A function from a file's path and blob id to its bytes. It may raise OSError."""


def too_many_entries() -> RepositoryError:
    return RepositoryError("too_many_files", f"more than {MAX_ENTRIES:,} files and folders")


def git_hash(kind: bytes, content: bytes) -> str:
    """Git's object id, which is also the hash in a SWHID."""
    digest = hashlib.sha1(b"%s %d\0" % (kind, len(content)), usedforsecurity=False)
    digest.update(content)
    return digest.hexdigest()


def link(path: bytes, target: bytes) -> Listed:
    swhid = f"swh:1:cnt:{git_hash(b'blob', target)}"
    return Listed(path, swhid, len(target), "symlink", target[:4096].decode(errors="replace"))
