"""Language, generated-file and filter verdicts beside go-enry and a plain reading of the paper.

python -m benchmarks.accuracy.filters WORKSPACE
"""

import sys
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path

import enry

from benchmarks.accuracy import ledger, with_texts
from benchmarks.peers import paper_rules

_OUR_OWN_RULES = {
    "too_small",
    "too_large",
    "minified",
    "dependency_folder",
    "unassigned_characters",
}


class _VisibleText(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []

    def handle_data(self, data: str) -> None:
        if self.cdata_elem not in ("script", "style"):
            self.parts.append(data)


def _shows_text(html: str) -> bool:
    parser = _VisibleText()
    parser.feed(html)
    parser.close()
    visible = len(" ".join("".join(parser.parts).split()))
    return visible >= 100 and visible >= 0.2 * len(html)


def _stays(path: str, language: str | None, content: bytes) -> bool:
    text = content.decode().replace("\r\n", "\n").replace("\r", "\n")
    return (
        paper_rules.has_wanted_name(path, language)
        and all(rule(text, language) for rule in paper_rules.TEXT_RULES)
        and not enry.is_generated(path, content)
        and (language != "HTML" or _shows_text(text))
    )


def compare(workspace: Path) -> None:
    counts = Counter[str]()
    for row, content in with_texts(workspace, ledger(workspace)):
        language = enry.get_language(row["path"], content) or None
        counts["files"] += 1
        counts["other language"] += language != row["language"]
        if row["stage"] != "license" and row["reason"] not in _OUR_OWN_RULES:
            differs = _stays(row["path"], language, content) == (row["stage"] == "filter")
            counts["judged by the paper's rules"] += 1
            counts["other verdict"] += differs
            if differs:
                print(row["repo"], row["path"], row["reason"], row["detail"])
    print(dict(counts))


if __name__ == "__main__":
    compare(Path(sys.argv[1]))
