"""Lists from the appendices of the StarCoder2 paper and its official code, one item a line."""

from pathlib import Path


def load(name: str) -> list[str]:
    return (Path(__file__).parent / f"{name}.txt").read_text(encoding="utf-8").splitlines()
