"""Stable hashes: names for inputs, ids for records, and the only source of randomness."""

import json
from collections.abc import Iterable
from pathlib import Path

import xxhash
from pydantic_core import to_jsonable_python

from stack2_assets.errors import UserError


def fingerprint(*parts: object) -> str:
    """A name for any JSON-like values, settings models included."""
    return xxhash.xxh3_128_hexdigest(json.dumps(to_jsonable_python(parts), sort_keys=True).encode())


def fingerprint_files(paths: Iterable[Path]) -> str:
    """A name for the contents of files and folders that the settings refer to."""
    digest = xxhash.xxh3_128()
    for path in paths:
        for file in filter(Path.is_file, sorted(path.rglob("*"))) if path.is_dir() else [path]:
            try:
                digest.update(xxhash.xxh3_128_digest(file.read_bytes()))
            except OSError as error:
                raise UserError(f"cannot read {file}: {error.strerror}") from error
    return digest.hexdigest()


def record_id(subset: str, form: str, host: str, repo: str, path: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(f"{subset}\0{form}\0{host}\0{repo.lower()}\0".encode() + path)


def draw(seed: int, purpose: str, identity: str) -> float:
    """A uniform number in [0, 1) that depends on nothing but its arguments."""
    return (xxhash.xxh3_64_intdigest(f"{seed}\0{purpose}\0{identity}".encode()) >> 11) / 2**53
