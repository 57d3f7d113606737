"""Lays out some installed Python distributions as repositories: real code without a download.

Usage: python examples/installed_packages.py FOLDER
"""

import shutil
import sys
from importlib.metadata import distribution
from pathlib import Path

# pip carries copies of several of the others, and certifi and tqdm are under the MPL.
NAMES = [
    "alembic", "anyio", "attrs", "certifi", "click", "filelock", "jinja2", "markdown-it-py",
    "packaging", "pip", "pydantic", "pyyaml", "requests", "rich", "starlette", "tqdm", "urllib3",
    "uvicorn",
]  # fmt: skip


def copy(name: str, repository: Path) -> None:
    for file in distribution(name).files or []:
        top = file.parts[0]
        is_metadata = top.endswith(".dist-info")
        is_license = "licenses" in file.parts or file.name.upper().startswith(("LICEN", "COPYING"))
        if top == ".." or file.suffix == ".pyc" or (is_metadata and not is_license):
            continue
        # A licence covers the folder that it is in, so it goes back to where the project had it.
        below = [part for part in file.parts[is_metadata:] if not is_metadata or part != "licenses"]
        target = repository.joinpath(*below)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(str(file.locate()), target)


if __name__ == "__main__":
    for name in NAMES:
        copy(name, Path(sys.argv[1]) / name)
