import json

from tests.support import PERMISSIVE, code, repository, write

THEIRS = {"a.py": code("a"), "b.py": code("b"), "c.py": code("c")}
OTHERS = {f"other{n}.py": code(n) for n in range(4)}


def test_copies_go_too_unless_an_unrelated_repository_licenses_them(stack):
    repository("in/leaver/tool", THEIRS)
    repository("in/fan/tool", {"a.py": THEIRS["a.py"], "LICENSE": PERMISSIVE, **OTHERS})
    repository("in/fan/renamed", {**THEIRS, "LICENSE": PERMISSIVE})
    repository("in/stranger/unlicensed", {"b.py": THEIRS["b.py"].replace("\n", "\r\n"), **OTHERS})
    repository("in/stranger/licensed", {"c.py": THEIRS["c.py"], "LICENSE": PERMISSIVE, **OTHERS})
    repository("in/leavers/tool2", {"d.py": code("d")})
    stack("opt-out", "add", "Leaver")
    stack.run("in")
    verdicts = {name: v for name, v in stack.verdicts().items() if name[-5:-4] == "/"}
    assert verdicts == {
        **{f"leaver/tool/{path}": "opted_out" for path in THEIRS},
        **{f"fan/renamed/{path}": "copy_of_opted_out" for path in THEIRS},
        "fan/tool/a.py": "copy_of_opted_out",
        "stranger/unlicensed/b.py": "copy_of_opted_out",
        "stranger/licensed/c.py": "kept",
        "leavers/tool2/d.py": "kept",
    }


def test_a_list_typed_by_hand_is_understood_and_keeps_its_comments(stack):
    stack("opt-out", "add", "first")
    typed = "\ufeff# asked by mail\r\n\r\n @First \r\nhttps://github.com/Second/Tool.git # May\r\n"
    write(stack.root, {"opt-out.txt": typed})
    assert stack.json("opt-out", "list") == ["first", "second/tool"]
    stack("opt-out", "remove", "FIRST")
    assert (stack.root / "opt-out.txt").read_text().splitlines() == [
        "# asked by mail",
        "",
        "https://github.com/Second/Tool.git # May",
    ]


def test_an_opt_out_follows_a_repository_through_renames(stack):
    history = [("gone/first", 1), ("old/name", 1), ("new/name", 1), ("gone/first", 2)]
    events = [
        {"id": day, "type": "PushEvent", "created_at": f"2020-01-0{day}T00:00:00Z"}
        | {"repo": {"name": name, "id": number}}
        for day, (name, number) in enumerate(history, 1)
    ]
    write(".", {"events.json": json.dumps(events)})
    for name in ("new/name", "gone/first"):
        repository(f"in/{name}", {"a.py": code(name)})
    stack("opt-out", "add", "old")
    stack.run("in", settings={"sources.github_events": "events.json"})
    assert stack.verdicts() == {"new/name/a.py": "opted_out", "gone/first/a.py": "kept"}


def test_copied_binaries_count_towards_being_a_fork(stack):
    files = {"a.py": code("a"), **{f"{n}.png": bytes([0, n]) * 100 for n in range(4)}}
    repository("in/leaver/tool", files)
    repository("in/fan/renamed", {**files, "LICENSE": PERMISSIVE})
    stack("opt-out", "add", "leaver")
    stack.run("in")
    assert stack.verdicts()["fan/renamed/a.py"] == "copy_of_opted_out"
