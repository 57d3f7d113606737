"""The paper's quality rules, read plainly. Each is true for a file that may stay."""

import posixpath
import re

from stack2_assets.curation import lists

_LONG_LINE_LANGUAGES = {
    "HTML", "JSON", "Markdown", "Roff", "Roff Manpage", "SMT", "TeX", "Text", "XML",
}  # fmt: skip
_DATA_LANGUAGES = {"Text", "JSON", "YAML", "Web Ontology Language", "Graphviz (DOT)"}
_NOTICE = re.compile(
    "auto-?generated|automatically generated|generated automatically|this file is generated"
)
_ENCODED = [
    re.compile(r"[a-zA-Z0-9+/\n=]{64,}"),
    re.compile(r"(?:\b(?:0x|\\x)?[0-9a-fA-F]{2}(?:,|\b\s*)){8,}"),
    re.compile(r"(?:\\u[0-9a-fA-F]{4}){8,}"),
]
_EXCLUDED = {*lists.load("excluded-languages"), *lists.load("excluded-extensions")}


def has_wanted_name(path: str, language: str | None) -> bool:
    stem, extension = posixpath.splitext(posixpath.basename(path).lower())
    if language == "Text":
        prose = ("readme", "notes", "todo", "description", "cmakelists")
        return "requirement" in stem or stem in prose
    return bool(language) and not {language, f"{language}\t{extension[1:]}"} & _EXCLUDED


def has_ordinary_lines(text: str, language: str | None) -> bool:
    lengths = list(map(len, text.removesuffix("\n").split("\n")))
    if len(lengths) > (512 if language in _DATA_LANGUAGES else 100_000):
        return False
    if language in _LONG_LINE_LANGUAGES:
        return max(lengths) <= 100_000
    return max(lengths) <= 1_000 and sum(lengths) / len(lengths) <= 100


def has_no_generated_notice(text: str, _language: str | None) -> bool:
    return not _NOTICE.search("\n".join(text.split("\n", 5)[:5]).lower())


def has_letters(text: str, language: str | None) -> bool:
    counts = str.isalnum if language in ("Motorola 68K Assembly", "WebAssembly") else str.isalpha
    return sum(map(counts, text)) >= 0.25 * len(text)


def has_little_encoded_data(text: str, _language: str | None) -> bool:
    for pattern in _ENCODED:
        lengths = [len(run) for run in pattern.findall(text)]
        if max(lengths, default=0) > 1_024 or sum(lengths) > 0.5 * len(text):
            return False
    return True


TEXT_RULES = [has_ordinary_lines, has_no_generated_notice, has_letters, has_little_encoded_data]
