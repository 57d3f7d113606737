"""Language detection by go-enry, and the partition key of each language."""

import re
from importlib.metadata import version

import polars as pl

from stack2_assets.storage.signals import Signal

# For unknown languages and for prose. It exists before any language has been seen.
OTHER_PARTITION = "other"


def _detect(text: bytes, path: str) -> tuple[str | None]:
    import enry  # starts a Go runtime, so only in a process that needs it

    return (enry.get_language(path, text) or None,)


def _origin(text: bytes, path: str) -> tuple[bool, bool]:
    import enry

    return enry.is_generated(path, text), enry.is_vendor(path)


_VERSION = (1, version("enry-python"))
LANGUAGE = Signal("language", _VERSION, _detect, {"language": pl.String()}, ("path",))
ORIGIN = Signal(
    "origin", _VERSION, _origin, {"generated": pl.Boolean(), "vendored": pl.Boolean()}, ("path",)
)


def is_known(name: str) -> bool:
    """Whether Linguist has this language, in any case."""
    import enry

    # The bindings have no look-up by name, but a modeline's mode is one.
    modeline = f"-*- mode: {name.replace(' ', '_')} -*-".encode()
    found: str = enry.get_language_by_emacs_modeline(modeline).language
    return found.lower() == name.lower()


def partition_key(language: str | None) -> str:
    if language is None:
        return OTHER_PARTITION
    spelled = language.lower().replace("+", " plus ").replace("#", " sharp ").replace("*", " star ")
    return "-".join(re.findall("[a-z0-9]+", spelled))


def partition_keys(languages: pl.Series) -> pl.Series:
    keys = {language: partition_key(language) for language in languages.drop_nulls().unique()}
    return languages.replace_strict(keys, default=OTHER_PARTITION, return_dtype=pl.String)
