"""Finds the repositories that the configured paths and globs stand for, and names them."""

import glob
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from stack2_assets.errors import UserError
from stack2_assets.sources import folders, git
from stack2_assets.sources.snapshot import MAX_DEPTH, Reader


@dataclass(frozen=True)
class Repository:
    host: str
    name: str
    location: Path
    reader: Reader


def printable(text: str | Path) -> str:
    return os.fsencode(text).decode(errors="backslashreplace")


def _in_workspace(path: Path) -> bool:
    real = path.resolve()
    return any(map(folders.is_workspace, (real, *real.parents)))


def expand(source: str) -> tuple[list[Path], Path | None]:
    """The folders that a source names, and for a glob the folder that names start below."""
    path = Path(source)
    if path.is_dir():
        if _in_workspace(path):
            raise UserError(f"{source} is part of a workspace, which is never ingested")
        return [path], None
    if path.exists():
        raise UserError(f"{source} is a file; name a repository or a folder")
    matches = [Path(match) for match in sorted(glob.glob(source))]  # noqa: PTH207
    found = [match for match in matches if match.is_dir() and not _in_workspace(match)]
    if not found and any(map(_in_workspace, matches)):
        raise UserError(f"{source} is part of a workspace, which is never ingested")
    if not found:
        raise UserError(f"{source} does not exist")
    return found, Path(*takewhile(lambda part: not glob.has_magic(part), path.parts))


def discover(sources: Sequence[str]) -> list[Repository]:
    found: dict[Path, Repository] = {}
    for source in sources:
        roots, base = expand(source)
        for root in roots:
            root = root.parent if root.name == ".git" else root
            for folder in _repositories_in(root):
                below = folder.relative_to(base or (root.parent if folder == root else root))
                found.setdefault(folder.resolve(), _name(folder, printable(below)))
    return _disambiguate(list(found.values()))


def _name(folder: Path, path_below_source: str) -> Repository:
    if not git.is_repository(folder):
        return Repository("", path_below_source, folder, folders.FolderReader(folder))
    reader = git.GitReader(folder)
    host, name = reader.origin() or ("", path_below_source.removesuffix(".git"))
    return Repository(host, name, folder, reader)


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


def _disambiguate(repositories: list[Repository]) -> list[Repository]:
    """Different folders that have no origin and the same name take their parent's name too."""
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
    return replace(repository, name=printable("/".join(repository.location.parts[1:][-depth:])))
