"""Reads a plain folder as git would add it: by .gitignore, and never through a symlink."""

import hashlib
import os
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pathspec import GitIgnoreSpec

from stack2_assets.sources import git
from stack2_assets.sources.snapshot import (
    MAX_DEPTH,
    MAX_ENTRIES,
    Listed,
    RepositoryError,
    Snapshot,
    Wanted,
    git_hash,
    link,
    too_deep,
    too_many_entries,
)
from stack2_assets.storage.workspace import MANIFEST
from stack2_assets.text import decode

# Each folder's patterns with the length of its path, innermost first.
Ignores = tuple[tuple[int, GitIgnoreSpec], ...]
_VERSION_CONTROL = {".git", ".hg", ".svn"}


def is_workspace(folder: Path) -> bool:
    return os.path.exists(folder / MANIFEST)  # noqa: PTH110 (Path.exists raises if unreadable)


def _patterns(file: str) -> GitIgnoreSpec:
    text, _ = decode(_read(file)) or ("", "")
    valid: list[Any] = []
    for line in text.splitlines():
        try:
            valid += GitIgnoreSpec.from_lines([line], backend="simple").patterns
        except ValueError:
            continue  # git passes over a malformed pattern
    return GitIgnoreSpec(valid)


def children(folder: str, ignores: Ignores) -> tuple[list[os.DirEntry[str]], Ignores]:
    """A folder's entries that are not ignored, and the patterns that hold below it."""
    with os.scandir(folder) as scan:
        entries = sorted(scan, key=lambda entry: entry.name)
    for entry in entries:
        if entry.name == ".gitignore" and entry.is_file(follow_symlinks=False):
            ignores = ((len(entry.path) - len(entry.name), _patterns(entry.path)), *ignores)

    def wanted(entry: os.DirEntry[str]) -> bool:
        is_folder = entry.is_dir(follow_symlinks=False)
        if entry.name in _VERSION_CONTROL or (is_folder and is_workspace(Path(entry.path))):
            return False
        for start, patterns in ignores:
            ignored = patterns.check_file(entry.path[start:] + "/" * is_folder).include
            if ignored is not None:
                return not ignored
        return True

    return [entry for entry in entries if wanted(entry)], ignores


def _open(path: str) -> int:
    # The listing may be stale by now: neither follow a new link nor wait on a new pipe.
    return os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)


def _read(path: str) -> bytes:
    with os.fdopen(_open(path), "rb") as file:
        return file.read()


def _hash_file(path: str, size: int) -> str:
    digest = hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False)
    with os.fdopen(_open(path), "rb", buffering=0) as file:
        while chunk := file.read(min(size + 1, 2**20)):
            digest.update(chunk)
    return digest.hexdigest()


@dataclass(frozen=True)
class FolderReader:
    folder: Path

    def snapshot(self) -> Snapshot:
        files: list[Listed] = []
        try:
            directory = _list_tree(str(self.folder), b"", (), files)
        except OSError as error:
            raise RepositoryError("unreadable", str(error.strerror)) from error
        return Snapshot(files, directory)

    def read(self, wanted: Sequence[Wanted]) -> Iterator[bytes | OSError]:
        for file in wanted:
            try:
                yield _read(f"{self.folder}/{file.path}")
            except OSError as error:
                yield error


def _list_tree(folder: str, prefix: bytes, ignores: Ignores, files: list[Listed]) -> str | None:
    """Append the folder's files, and give its git tree hash. Git has none for an empty folder."""
    entries, ignores = children(folder, ignores)
    tree = []
    for entry in entries:
        name = os.fsencode(entry.name)
        try:
            for mode, object_id in _list_entry(entry, prefix + name, ignores, files):
                order = name + b"/" if mode == b"40000" else name
                tree.append((order, b"%s %s\0%s" % (mode, name, bytes.fromhex(object_id))))
        except OSError as error:
            files.append(Listed(prefix + name, None, 0, "unreadable", error.strerror))
    if len(files) > MAX_ENTRIES:
        raise too_many_entries()
    return git_hash(b"tree", b"".join(line for _, line in sorted(tree))) if tree else None


def _list_entry(
    entry: os.DirEntry[str], path: bytes, ignores: Ignores, files: list[Listed]
) -> Iterator[tuple[bytes, str]]:
    """Append what the entry holds. Yields its mode and id if it belongs in a git tree."""
    status = entry.stat(follow_symlinks=False)
    if stat.S_ISREG(status.st_mode):
        blob = _hash_file(entry.path, status.st_size)
        files.append(Listed(path, f"swh:1:cnt:{blob}", status.st_size))
        yield b"100755" if status.st_mode & stat.S_IXUSR else b"100644", blob
    elif stat.S_ISLNK(status.st_mode):
        target = os.readlink(os.fsencode(entry.path))  # noqa: PTH115 (Path would tidy it)
        files.append(link(path, target))
        yield b"120000", git_hash(b"blob", target)
    elif not stat.S_ISDIR(status.st_mode):
        files.append(Listed(path, None, problem="special_file"))
    elif path.count(b"/") == MAX_DEPTH:
        files.append(too_deep(path, None))
    # A repository inside the folder is ingested under its own name.
    elif not git.is_repository(Path(entry.path)) and (
        subtree := _list_tree(entry.path, path + b"/", ignores, files)
    ):
        yield b"40000", subtree
