import gzip
import json
import re
import textwrap

import polars as pl
import pytest

from stack2_assets.config import Decontamination
from stack2_assets.curation.decontamination import benchmarks, fingerprints
from tests.support import code, write

PUBLISHED = {
    "HumanEval": "humaneval/HumanEval.jsonl.gz",
    "MBPP": "mbpp/mbpp.jsonl",
    "GSM8K": "gsm8k/test.jsonl",
    "DS-1000": "ds1000/ds1000.jsonl",
    "APPS": "apps/selected150.jsonl",
}
QUESTION = "Écrivez a function that merges two sorted queues and keeps the order of ties."


def reformatted(text):
    return textwrap.indent(text.replace("    ", "\t"), "  ").replace("\n", "\r\n").upper()


def commented_out(text):
    return textwrap.indent(text.replace("'", '"'), "# ")


def in_json(text):
    return json.dumps(text, ensure_ascii=False)


@pytest.fixture(scope="module")
def matcher():
    return fingerprints.Matcher(pl.read_parquet(benchmarks.BUILT_IN))


@pytest.mark.parametrize(
    ("name", "caught", "trivial"),
    [
        ("HumanEval", 309, 19),
        ("MBPP", 993, 7),
        ("GSM8K", 1319, 0),
        ("DS-1000", 1000, 0),
        ("APPS", 150, 0),
    ],
)
@pytest.mark.parametrize("change", [reformatted, commented_out, in_json])
def test_every_item_is_caught(samples, matcher, name, caught, trivial, change):
    path = samples / "benchmarks" / PUBLISHED[name]
    texts = [text for _, text in benchmarks.strings(name, path, Decontamination().fields)]
    hits = [matcher.first_hit(f"{code(1)}{change(text)}{code(2)}".encode()) for text in texts]
    missed = [text for text, hit in zip(texts, hits, strict=True) if not hit]
    assert all(len(re.sub(r"[\s'\"#/\\]", "", text)) < fingerprints.WINDOW for text in missed)
    assert (sum(map(bool, hits)), len(missed)) == (caught, trivial)


def test_the_ledger_names_the_hit_and_idioms_stay(stack, samples):
    with gzip.open(samples / "benchmarks" / PUBLISHED["HumanEval"]) as lines:
        problem = json.loads(next(lines))
    files = {
        "answer.py": code(1) + reformatted(problem["canonical_solution"]),
        "almost.py": code(2) + problem["canonical_solution"].replace("return True", "return 1"),
        "idioms.py": code(3) + "return x + y\nreturn len(string)\nreturn ''.join(strings)\n",
    }
    stack.run(write("p", files))
    assert stack.sql("select path, stage, detail from ledger where not kept") == [
        {"path": "answer.py", "stage": "decontamination", "detail": "HumanEval/0 solution"}
    ]


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("own.jsonl", json.dumps({"id": 7, "question": QUESTION}) + "\n"),
        ("own.json", json.dumps([{"id": 7, "Prompt": QUESTION}])),
        ("own.csv", f"\ufeffid;Question\r\n\r\n7;{QUESTION}\r\n"),
        ("own/0007/question.txt", QUESTION),
    ],
)
def test_a_users_benchmark(stack, path, content):
    write(".", {path: content})
    files = {"leak.py": f'{code(1)}"""{textwrap.fill(QUESTION.upper(), 20)}"""\n', "b.py": code(2)}
    stack.run(write("p", files), settings={"decontamination.benchmarks": path.split("/")[0]})
    [dropped] = stack.sql("select path, detail from ledger where not kept")
    assert dropped["path"] == "leak.py" and re.match("own/0*7", dropped["detail"])


@pytest.mark.parametrize("content", ["", '{"question": "short"}', json.dumps({"other": QUESTION})])
def test_a_benchmark_that_would_match_nothing_is_refused(stack, content):
    write(".", {"own.jsonl": content, "p/a.py": code(1)})
    outcome = stack("run", "p", "--set", "decontamination.benchmarks=own.jsonl")
    assert outcome.code == 2 and "own.jsonl" in outcome.err
