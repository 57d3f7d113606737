"""Lists with one item a line. All but two are from the StarCoder2 paper and its official code:
`email-domain-endings` and `words-not-in-names` are our own. Languages have their current Linguist
names: the paper's Mathematica is Wolfram Language.
"""

from pathlib import Path


def load(name: str) -> list[str]:
    return (Path(__file__).parent / f"{name}.txt").read_text(encoding="utf-8").splitlines()
