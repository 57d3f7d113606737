"""Finds the repositories in a folder, and names them."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from stack2_assets.sources import folders, git
from stack2_assets.sources.snapshot import MAX_DEPTH, Repository


def printable(text: str | Path) -> str:
    return os.fsencode(text).decode(errors="backslashreplace")


def discover(root: Path, base: Path | None = None) -> Iterator[tuple[Path, Repository]]:
    """Each repository with its folder. One without an origin is named by its path below `base`."""
    root = root.parent if root.name == ".git" else root
    for folder in _repositories_in(root):
        below = folder.relative_to(base or (root.parent if folder == root else root))
        yield folder, _name(folder, printable(below))


def _name(folder: Path, path_below_source: str) -> Repository:
    if not git.is_repository(folder):
        return Repository("", path_below_source, printable(folder), folders.FolderReader(folder))
    reader = git.GitReader(folder)
    host, name = reader.origin() or ("", path_below_source.removesuffix(".git"))
    return Repository(host, name, printable(folder), reader)


def _git_repositories(folder: Path, ignores: folders.Ignores, depth: int) -> Iterator[Path]:
    try:
        if git.is_repository(folder):
            yield folder
            return
        entries, ignores = folders.children(str(folder), ignores)
    except OSError:
        return  # listing the folder meets the same error, and records it
    for entry in entries:
        if depth < MAX_DEPTH and entry.is_dir(follow_symlinks=False):
            yield from _git_repositories(Path(entry.path), ignores, depth + 1)


def _repositories_in(root: Path) -> list[Path]:
    nested = set(_git_repositories(root, (), 0))
    holders = {parent for folder in nested for parent in folder.parents}

    def visit(folder: Path) -> Iterator[Path]:
        if folder not in holders:
            yield folder
            return
        entries = [e for e in folders.children(str(folder), ())[0] if not e.name.startswith(".")]
        if all(entry.is_dir(follow_symlinks=False) for entry in entries):
            for entry in entries:
                yield from visit(Path(entry.path))
        else:
            yield folder  # it has files of its own: all that is in no repository makes one

    return sorted(nested.union(visit(root)))


def disambiguate(found: Iterable[Repository]) -> list[Repository]:
    """Different folders that have no origin and the same name take their parent's name too."""
    repositories = list(found)
    while True:
        uses = Counter(each.name.lower() for each in repositories if not each.host)
        renamed = [
            _with_parent(each) if not each.host and uses[each.name.lower()] > 1 else each
            for each in repositories
        ]
        if renamed == repositories:
            return repositories
        repositories = renamed


def _with_parent(repository: Repository) -> Repository:
    depth = repository.name.count("/") + 2
    return replace(repository, name="/".join(Path(repository.location).parts[1:][-depth:]))
