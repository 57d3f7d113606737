"""Parquet and JSON Lines that hold the files' contents."""

import gzip
import json

import pyarrow
import pytest
from pyarrow import parquet

from stack2_assets.errors import UserError
from stack2_assets.sources import datasets
from tests.support import code


def jsonl(path, rows):
    lines = [row if isinstance(row, bytes) else json.dumps(row).encode() for row in rows]
    path.write_bytes(b"\n".join(lines) + b"\n")
    return path


def stack_v1(repo, content, path="a.py", licenses=("MIT",), stars=None, lang="Python"):
    return {
        "max_stars_repo_name": repo,
        "max_stars_repo_path": path,
        "max_stars_repo_licenses": list(licenses),
        "max_stars_count": stars,
        "lang": lang,
        "content": content,
    }


def test_real_rows_of_the_stack_keep_their_hashes(ingested, samples):
    path = samples / "text/the-stack-v1/default.jsonl"
    rows = [json.loads(line) for line in path.read_bytes().splitlines()]

    found = ingested(path)

    assert {name: (row["swhid"], row["stars"]) for name, row in found.files.items()} == {
        "{max_stars_repo_name}/{max_stars_repo_path}".format(**row): (
            f"swh:1:cnt:{row['hexsha']}",
            float(row["max_stars_count"] or 0),
        )
        for row in rows
    }
    assert set(found.verdicts.values()) == {"read"}


def test_tables_are_curated_by_their_stars_and_licences(stack, tmp_path):
    rows = [
        stack_v1("a/obscure", code(1), stars=2),
        stack_v1("b/mixed", code(2), licenses=["MIT", "GPL-2.0-only"]),
        stack_v1("c/labelled", code(3), licenses=[]) | {"license_type": "non_permissive"},
    ]
    jsonl(tmp_path / "part-0.jsonl", rows)
    famous = pyarrow.Table.from_pylist([stack_v1("d/famous", code(1), stars=90)])
    parquet.write_table(famous, tmp_path / "part-1.parquet")

    stack.run(workers=2, settings={"sources.tables": "part-*"})

    assert stack.verdicts() == {
        "a/obscure/a.py": "exact_duplicate",
        "b/mixed/a.py": "non_permissive",
        "c/labelled/a.py": "non_permissive",
        "d/famous/a.py": "kept",
    }
    assert stack.sql("select host, licenses, content from source_code") == [
        {"host": "github.com", "licenses": ["MIT"], "content": code(1)}
    ]


def test_columns_can_be_named(ingested, tmp_path):
    row = {"Body": code(1), "Project": "https://example.com/a/b", "File": "/x/y.py", "Terms": "MIT"}
    path = jsonl(tmp_path / "own.jsonl", [row])
    with pytest.raises(UserError, match=r"set sources\.content_column to one of: body, file, proj"):
        ingested(path)
    named = {"content_column": "Body", "repo_column": "project", "path_column": "File"}
    with pytest.raises(UserError, match="has no column term;"):
        ingested(path, **named, licenses_column="term")

    found = ingested(path, **named, licenses_column="Terms").files["a/b/x/y.py"]

    assert (found["host"], found["declared_licenses"]) == ("example.com", ["MIT"])
    assert found["text_bytes"] == len(code(1))


def test_each_bad_line_is_one_row(ingested, tmp_path, capsys):
    bad = [
        b'{"content": "cut sho',
        b"[1, 2]",
        b'{"content": "\xff"}',
        b"\0" * 50,
        b'{"a":' * 5000,
        stack_v1("a/b", None, "null.py"),
        stack_v1("a/b", 7, "number.py"),
        stack_v1("a/b", "\ud800", "surrogate.py"),
    ]
    rows = [
        stack_v1("a/b", code(1), "first.py", stars="many"),
        *bad,
        b"",
        stack_v1("a/b", code(2), "first.py"),
        stack_v1("a/\nb", code(3)),
        stack_v1("a/b", code(4), "last.py"),
    ]

    found = ingested(jsonl(tmp_path / "rows.jsonl", rows))

    reasons = sorted(row["reason"] or row["path"] for row in found.rows)
    expected = ["control_character_in_path", "duplicate_path", "first.py", "last.py"]
    assert reasons == expected + ["malformed_record"] * len(bad)
    assert len({row["record_id"] for row in found.rows}) == len(found.rows)
    assert f"malformed records: {len(bad)}, such as: row 2 of" in capsys.readouterr().err


def test_each_bad_parquet_row_is_one_row(ingested, tmp_path):
    columns = {
        "path": ["a.py", "bytes.py", "date.py", "z.py"],
        "content": pyarrow.array([b"a", b"\xff", b"c", b"z"]).view(pyarrow.string()),
        "committer_date": pyarrow.array([0, 0, 2**62, 0], pyarrow.timestamp("us")),
        "revision_date": pyarrow.array([1, 2, 3, 4], pyarrow.timestamp("ns")),
    }
    parquet.write_table(pyarrow.table(columns), tmp_path / "t.parquet")

    rows = ingested(tmp_path / "t.parquet").rows

    verdicts = sorted(row["reason"] or row["path"] for row in rows)
    assert verdicts == ["a.py", "malformed_record", "malformed_record", "z.py"]


def test_a_table_that_is_cut_short_keeps_its_start(ingested, tmp_path, capsys):
    rows = [stack_v1("a/b", code(number), f"{number}.py") for number in range(400)]
    packed = gzip.compress(jsonl(tmp_path / "whole", rows).read_bytes())
    (tmp_path / "cut.jsonl.gz").write_bytes(packed[: len(packed) // 2])
    (tmp_path / "page.parquet").write_text("<html>Access denied</html>")

    verdicts = ingested(tmp_path / "cut.jsonl.gz", tmp_path / "page.parquet").verdicts

    assert (verdicts.pop("cut"), verdicts.pop("page")) == ("corrupt_table",) * 2
    assert len(verdicts) > 100
    assert verdicts == {f"a/b/{number}.py": "read" for number in range(len(verdicts))}
    assert capsys.readouterr().err.count("corrupt_table") == 2


@pytest.mark.parametrize(
    "spell",
    [
        lambda rows: ("\n" + json.dumps(rows, indent=2)).encode(),
        lambda rows: "\r\n".join(map(json.dumps, rows)).encode("utf-16"),
        lambda rows: ("\r\n" + "\r\n".join(map(json.dumps, rows))).encode("utf-8-sig"),
    ],
)
def test_json_is_read_however_it_was_saved(ingested, tmp_path, spell):
    (tmp_path / "t.json").write_bytes(spell([stack_v1("a/b", code(1)), stack_v1("c/d", code(2))]))
    assert ingested(tmp_path / "t.json").verdicts == {"a/b/a.py": "read", "c/d/a.py": "read"}


def test_a_slice_takes_whole_repositories_and_grows_by_adding(ingested, tmp_path):
    rows = [
        stack_v1(f"owner/r{number}", f"{number} {path}", path, lang=lang)
        for number in range(200)
        for path, lang in [("a.py", "Python"), ("b.py", "Python"), ("c.cs", "C#")]
    ]
    path = jsonl(tmp_path / "t.jsonl", rows)

    small, large = (ingested(path, languages="python", sample=share) for share in (0.2, 0.6))

    assert 25 < len(small.repositories) < 55 < 100 < len(large.repositories) < 140
    assert small.files.keys() < large.files.keys()
    assert set(small.files) == {f"{repo}/{name}.py" for repo in small.repositories for name in "ab"}
    with pytest.raises(UserError, match=r"none in sources\.languages"):
        ingested(path, languages="Pyhton")


def test_a_table_is_read_again_only_when_it_changes(ingested, stack, tmp_path, monkeypatch):
    path = jsonl(tmp_path / "t.jsonl", [stack_v1("a/b", code(1))])
    first = ingested(path).rows
    with monkeypatch.context() as patch:
        patch.delattr(datasets.Dataset, "_rows")
        assert ingested(path).rows == first

    jsonl(path, [stack_v1("a/b", code(2), "new.py")])
    assert ingested(path).verdicts == {"a/b/new.py": "read"}
    assert len(list(stack.root.glob("cache/listings/*/*"))) == 1


def test_csv_is_refused_as_a_table_of_contents(stack, tmp_path):
    (tmp_path / "t.csv").write_text("path,content\na.py,x\n")
    assert "use Parquet or JSON Lines" in stack.refusal("run", "--set=sources.tables=t.csv")
