import random
import re

import numpy as np
import pytest
from datasketch import MinHash

from stack2_assets.curation.dedup import lsh, minhash
from tests.support import PERMISSIVE, Stack, write


def grams(text):
    words = re.findall(r"\w+", text.lower())
    return {tuple(words[at : at + 5]) for at in range(len(words) - 4)}


def similarity(left, right):
    return len(left & right) / len(left | right)


def lines(name, start, end):
    """Two such texts are as similar as their ranges overlap."""
    return "".join(f"{name}_{number}()\n" for number in range(start, end))


def duplicates(texts, threshold=0.7):
    encoded = [text.encode() for text in texts]
    sketches = lsh.sketch(np.stack([minhash.signature(text) for text in encoded]), threshold)
    return list(lsh.duplicates(sketches, encoded.__getitem__, threshold))


def removals(stack):
    """For each duplicate: the kept file that stands for it, the stage and the detail."""
    rows = stack.sql(
        "select gone.path, kept.path as survivor, gone.stage, gone.detail from ledger gone"
        " left join ledger kept on kept.record_id = gone.duplicate_of and kept.kept"
        " where gone.stage like '%dedup'"
    )
    return {row["path"]: (row["survivor"], row["stage"], row["detail"]) for row in rows}


def awkward_text(seed):
    pick = random.Random(seed)
    words = ["a", "A", "b_1", "9", "Été", "été", "ДОМ", "дом", "名前", "𐐀", "𐐨", "x" * 70]
    gaps = [" ", "\n", "\r\n", "(", ", ", "\u00a0", "\U0001f600", "—", " " * 70]
    count = pick.choice([5, 6, 40, 300, 3_000])
    text = "".join(pick.choice(words) + pick.choice(gaps) for _ in range(count))
    return pick.choice(["", "#"]) + text + pick.choice(["", "end"])


@pytest.mark.parametrize("seed", range(20))
def test_shingles_are_the_5_grams_of_lower_cased_words(seed):
    text = awkward_text(seed)
    other = text[: len(text) * 2 // 3].upper() + awkward_text(seed + 100)
    left, right = (minhash.shingle_set(each.encode()) for each in (text, other))
    assert (len(left), len(right)) == (len(grams(text)), len(grams(other)))
    assert minhash.jaccard(left, right) == similarity(grams(text), grams(other))


@pytest.mark.parametrize("seed", range(20))
def test_signatures_equal_those_of_datasketch(seed):
    text = awkward_text(seed).encode()
    oracle = MinHash(256, seed=1, hashfunc=int, scheme="affine32")
    oracle.update_batch((minhash.shingles(text) >> 32).tolist())
    assert minhash.signature(text).tolist() == oracle.hashvalues.tolist()


@pytest.mark.parametrize("threshold", [0.5, 0.7, 0.9])
def test_removals_agree_with_brute_force(threshold):
    pick, texts = random.Random(threshold), []
    for family in range(40):
        relatives = [[f"w{family}_{number}" for number in range(pick.randint(20, 300))]]
        for _ in range(11):
            words = list(pick.choice(relatives))
            for _ in range(pick.randint(0, len(words) // 20)):
                words[pick.randrange(len(words))] = f"new{pick.getrandbits(30)}"
            relatives.append(words)
        texts += map(" ".join, relatives)
    pick.shuffle(texts)
    sets, kept = [grams(text) for text in texts], []
    for row, own in enumerate(sets):
        if all(similarity(own, sets[other]) < threshold for other in kept):
            kept.append(row)
    expected = set(range(len(texts))) - set(kept)

    found = duplicates(texts, threshold)
    removed = {each.row for each in found}
    for row, survivor, value in found:
        assert survivor < row and survivor not in removed
        assert value == similarity(sets[row], sets[survivor]) >= threshold
    assert len(removed & expected) >= 0.99 * len(expected) > 50


def test_a_chain_of_small_edits_removes_only_what_is_like_a_kept_text():
    chain = [lines("step", 12 * link, 12 * link + 104) for link in range(6)]
    assert [each[:2] for each in duplicates(chain)] == [(1, 0), (3, 2), (5, 4)]


def test_a_pair_exactly_at_the_threshold_is_a_duplicate():
    texts = [lines("call", 0, end) for end in (104, 74, 73)]
    assert duplicates(texts) == [(1, 0, 0.7)]


def test_shared_boilerplate_removes_nothing_and_hides_no_duplicate():
    texts = [lines("header", 0, 150) + lines(f"own{file}", 0, 40) for file in range(1_500)]
    copied = range(0, len(texts), 100)
    found = duplicates([*texts, *(texts[row] + "one_more()" for row in copied)])
    assert [each.kept_row for each in found] == list(copied)


def test_files_under_five_words_are_compared_exactly(stack):
    files = {f"{name}.py": f"{name * 50} = (\n    {name * 50}_too\n)\n" for name in "abc"}
    files |= {"spaced.py": files["a.py"] + "\n", "vendor/copy.py": files["b.py"]}
    stack.run(write("project", files))
    assert removals(stack) == {"vendor/copy.py": ("b.py", "exact_dedup", None)}
    assert len(stack.sql("select path from source_code")) == 4


def test_the_ledger_names_the_kept_file_and_the_similarity(stack):
    best, near = lines("call", 0, 104), lines("call", 0, 84)
    files = {"licensed/LICENSE": PERMISSIVE, "licensed/best.py": best, "near.py": near}
    stack.run(write("project", files | {"vendor/copy.py": near, "other_language.rb": best + "\n"}))
    assert removals(stack) == {
        "near.py": ("licensed/best.py", "near_dedup", "Jaccard 0.8"),
        "vendor/copy.py": (
            "licensed/best.py",
            "exact_dedup",
            "copy of a near-duplicate, Jaccard 0.8",
        ),
    }
    stack.run(settings={"dedup.threshold": 0.85})
    assert removals(stack) == {"vendor/copy.py": ("near.py", "exact_dedup", None)}


def test_shards_and_the_order_of_arrival_change_no_survivor(stack, tmp_path):
    files = {
        f"{family}/{member}.py": lines(f"family{family}", member, member + 300)
        for family in range(8)
        for member in range(5)
    }
    pieces = Stack(tmp_path / "pieces")
    folder = write("project", dict(list(files.items())[::2]))
    pieces.run(folder, settings={"shard_megabytes": 0.01})
    write(folder, files)
    pieces.run()
    stack.run(folder)
    assert removals(pieces) == removals(stack)
    assert len(removals(stack)) == 32
