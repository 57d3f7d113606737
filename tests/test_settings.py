import re
from pathlib import Path

import pytest

from stack2_assets.config import Config
from stack2_assets.errors import UserError
from stack2_assets.settings import Settings, template


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "conf").mkdir()
    return tmp_path / "conf" / "mine.yaml"


def read(file, text, settings=None, named=True):
    file.write_bytes(text if isinstance(text, bytes) else text.encode())
    settings = Settings.model_validate_json((settings or Settings()).model_dump_json())
    settings.read_file(file if named else None)
    return settings


def test_the_template_gives_the_defaults_commented_or_not(file):
    uncommented = re.sub(r"(?m)^( *)# (\w+:)", r"\1\2", template())
    assert uncommented != template()
    assert read(file, template()).config() == read(file, uncommented).config() == Config()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows(file, encoding):
    text = "# réglages de l'équipe données\r\nlicenses:\r\n  own: acme\r\ndedup.threshold: 0.8\r\n"
    config = read(file, text.encode(encoding)).config()
    assert (config.licenses.own, config.dedup.threshold) == (("acme",), 0.8)


def test_paths_start_from_the_file_that_names_them(file):
    settings = read(file, "sources: {repositories: [../a, ~/b]}")
    settings.add_sources(["c", "./a/"])
    expected = [Path.cwd() / "a", Path.home() / "b", Path.cwd() / "c"]
    assert settings.config().sources.repositories == tuple(map(str, expected))


def test_set_outlasts_the_file_until_that_line_is_edited(file):
    settings = read(file, "seed: 1\ndedup: {threshold: 0.8}")
    settings.assign("seed=2")
    settings = read(file, "seed: 1", settings, named=False)
    assert (settings.config().seed, settings.config().dedup.threshold) == (2, 0.7)
    assert read(file, "seed: 3", settings, named=False).config().seed == 3
    assert read(file, "seed: 1", settings, named=True).config().seed == 1


def test_a_source_stays_until_it_is_removed(file):
    settings = read(file, "sources: {repositories: [/a]}")
    settings.add_sources(["/b"])
    settings.remove_source("/a")
    settings = read(file, "sources: {repositories: [/a]}", settings, named=False)
    assert settings.config().sources.repositories == ("/b",)
    settings.assign("sources.repositories=[/c]")
    assert settings.config().sources.repositories == ("/c",)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: [1\nb: 2", "line 2"),
        ("- 1", "key: value"),
        ("licences: {policy: any}", "did you mean licenses"),
        ("licenses: {policy: all}", "licenses.policy"),
        ("licenses: {policy: any}\nlicenses: {own: me}", "licenses appears twice"),
    ],
)
def test_a_bad_file_names_its_fault(file, text, cause):
    with pytest.raises(UserError, match=cause):
        read(file, text).config()
