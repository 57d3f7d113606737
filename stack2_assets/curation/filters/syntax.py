"""An optional syntax check, by tree-sitter grammars that come as wheels."""

import importlib
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import polars as pl

from stack2_assets.errors import UserError
from stack2_assets.storage.signals import Signal

# Linguist's name: the package tree_sitter_NAME, and its function that gives the grammar.
# C and C++ are absent: without the preprocessor, much correct code does not parse.
_GRAMMARS = {
    "C#": ("c_sharp", "language"),
    "Go": ("go", "language"),
    "Java": ("java", "language"),
    "JavaScript": ("javascript", "language"),
    "PHP": ("php", "language_php"),
    "Python": ("python", "language"),
    "Ruby": ("ruby", "language"),
    "Rust": ("rust", "language"),
    "TSX": ("typescript", "language_tsx"),
    "TypeScript": ("typescript", "language_typescript"),
}


def languages(chosen: tuple[str, ...]) -> list[str]:
    by_lower_case = {name.lower(): [name] for name in _GRAMMARS} | {"all": list(_GRAMMARS)}
    for name in chosen:
        if name.lower() not in by_lower_case:
            raise UserError(
                f"filters.syntax has no grammar for {name}, only {', '.join(_GRAMMARS)}"
            )
    return [language for name in chosen for language in by_lower_case[name.lower()]]


@cache
def _parser(language: str) -> Any:
    import tree_sitter

    package, function = _GRAMMARS[language]
    grammar = getattr(importlib.import_module(f"tree_sitter_{package}"), function)()
    return tree_sitter.Parser(tree_sitter.Language(grammar))


def _first_error_line(text: bytes, language: str) -> tuple[int | None]:
    node = _parser(language).parse(text).root_node
    if not node.has_error:
        return (None,)
    while not node.is_error and (inner := next((c for c in node.children if c.has_error), None)):
        node = inner
    return (text.count(b"\n", 0, node.start_byte) + 1,)


def signal(chosen: tuple[str, ...]) -> Signal:
    try:
        versions = [version(f"tree_sitter_{name}") for name, _ in _GRAMMARS.values() if chosen]
    except PackageNotFoundError as error:
        raise UserError("filters.syntax needs the syntax extra: pip install '.[syntax]'") from error
    columns = {"syntax_error_line": pl.Int64()}
    return Signal("syntax", (1, versions), _first_error_line, columns, ("language",))
