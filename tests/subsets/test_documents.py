import random

import polars as pl

from stack2_assets.config import Documents
from stack2_assets.subsets import fim, sentinels
from stack2_assets.subsets.repository_documents import Format, held_out
from stack2_assets.subsets.sentinels import Segments


def render(repo="a/b", count=1, **settings):
    files = pl.DataFrame(
        {
            "record_id": [f"{repo}{number}" for number in range(count)],
            "path": "x.py",
            "content": "pass\n",
            "sentinel_offsets": [[]] * count,
        }
    )
    return Format(Documents(**settings), 0).render("", repo, files)[0].content.decode()


def test_the_papers_two_formats():
    named = render(count=2, metadata_rate=1, fim_file_rate=0)
    assert named == "<repo_name>a/b<file_sep>x.py\npass\n<file_sep>x.py\npass\n<|endoftext|>"
    assert render(metadata_rate=0, fim_file_rate=0) == "<file_sep>pass\n<|endoftext|>"


def test_fim_takes_the_path_but_never_the_repository_name():
    text = render(metadata_rate=1, fim_repository_rate=1, fim_file_rate=1)
    assert text.startswith("<repo_name>a/b<file_sep><fim_prefix>")


def test_half_the_repositories_are_named_and_a_quarter_of_the_files_transformed():
    texts = [render(f"r{number}", count=10) for number in range(400)]
    assert 170 < sum("<repo_name>" in text for text in texts) < 230
    assert 170 < sum("<fim_prefix>" in text for text in texts) < 230
    assert 850 < sum(text.count("<fim_prefix>") for text in texts) < 1150


def test_fim_is_reversible_and_never_cuts_a_character_or_a_placeholder():
    chance = random.Random(0)
    for _ in range(500):
        chunk, document = Segments(), Segments()
        for piece in chance.choices(
            ["<KEY>", "é", "🙂", "a>", "<fim_suffix>"], k=chance.randrange(8)
        ):
            chunk.add_sentinel(piece) if piece == "<KEY>" else chunk.add_text(piece.encode())
        fim.add_transformed(document, chunk, (chance.random(), chance.random()))
        parts, placeholders = [""], 0
        for text, sentinel in sentinels.split(bytes(document.content), document.offsets):
            parts[-1] += text.decode() + ("<KEY>" if sentinel == "<KEY>" else "")
            placeholders += sentinel == "<KEY>"
            if sentinel and sentinel.startswith("<fim"):
                parts.append("")
        _, prefix, suffix, middle = parts
        assert (prefix + middle + suffix, placeholders) == (
            chunk.content.decode(),
            len(chunk.offsets),
        )


def test_the_validation_split():
    many = {f"r{number}": 10_000 for number in range(5000)}
    chosen = held_out(many, 0.01, seed=0)
    assert 30 < len(chosen) < 70
    assert chosen <= held_out(many | {"new": 10_000}, 0.01, seed=0)
    assert held_out({"large": 900, "small": 50}, 0.01, seed=0) == {"small"}
    assert held_out({"large": 900, "middling": 500}, 0.01, seed=0) == set()
    assert held_out({"only": 900}, 0.01, seed=0) == held_out(many, 0, seed=0) == set()
