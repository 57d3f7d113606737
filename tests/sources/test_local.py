"""Git repositories and plain folders on this machine."""

import os
import shutil

import pytest

from tests.support import code, git, repository, write


def listed_by_git(folder):
    lines = git(folder, "-c", "core.quotePath=false", "ls-tree", "-r", "HEAD").splitlines()
    return {line.split("\t")[1]: f"swh:1:cnt:{line.split()[2]}" for line in lines}


def swhids(stack, repo):
    rows = stack.sql(f"select path, swhid from ledger where repo = '{repo}'")
    return {row["path"]: row["swhid"] for row in rows}


def repositories(stack):
    query = "select host, repo, branch, revision_swhid, directory_swhid from repositories"
    return {row["repo"]: row for row in stack.sql(query)}


def remove_object(folder, name):
    object_id = git(folder, "rev-parse", name)
    (folder / ".git/objects" / object_id[:2] / object_id[2:]).unlink()


def test_swhids_equal_gits_hashes(stack, tmp_path):
    # Git sorts the folder `a` between `a.py` and `a0.py`.
    files = {"a.py": code(1), "a/b.py": code(2), "a0.py": code(3), "é/ü.py": code(4), "run": "x"}
    plain = write(tmp_path / "plain", files)
    (plain / "run").chmod(0o755)
    (plain / "link").symlink_to("./a//b.py")
    (plain / "hollow").mkdir()
    tracked = repository(shutil.copytree(plain, tmp_path / "tracked", symlinks=True), {})
    git(tmp_path, "clone", "--bare", tracked, "bare.git")

    stack.run(plain, tracked, tmp_path / "bare.git")

    found = repositories(stack)
    tree, commit = git(tracked, "rev-parse", "HEAD^{tree}", "HEAD").split()
    for name in ("plain", "tracked", "bare"):
        assert swhids(stack, name) == listed_by_git(tracked)
        assert found[name]["directory_swhid"] == f"swh:1:dir:{tree}"
        assert found[name]["revision_swhid"] == (None if name == "plain" else f"swh:1:rev:{commit}")


@pytest.mark.parametrize("kind", ["git", "folder"])
def test_each_awkward_file_is_a_ledger_row(stack, tmp_path, kind):
    outside = write(tmp_path / "outside", {"secret.py": code(99)})
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12\n"
    files = {
        "good.py": code(1),
        "image.py": b"\x89PNG\r\n\0\0\0",
        "huge.py": b"x" * (10 * 2**20 + 1),
        "model.py": pointer,
        os.fsdecode(b"caf\xe9.py"): code(2),
        "two\nlines.py": code(3),
        "d/" * 64 + "deep.py": code(4),
        "d/" * 65 + "deeper.py": code(5),
    }
    folder = write(tmp_path / "r", files)
    (folder / "file_link.py").symlink_to(outside / "secret.py")
    (folder / "folder_link").symlink_to(outside)
    if kind == "git":
        repository(folder, {})
        git(folder, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},module")
        git(folder, "commit", "--message=test")
    else:
        os.mkfifo(folder / "pipe")

    stack.run(folder)

    assert stack.verdicts() == {
        "r/good.py": "kept",
        "r/image.py": "binary",
        "r/huge.py": "too_large",
        "r/model.py": "lfs_pointer",
        "r/caf\\xe9.py": "path_not_utf8",
        "r/two\nlines.py": "control_character_in_path",
        "r/" + "d/" * 64 + "deep.py": "kept",
        "r/" + "d/" * 64 + "d": "too_deep",
        "r/file_link.py": "symlink",
        "r/folder_link": "symlink",
        **({"r/module": "submodule"} if kind == "git" else {"r/pipe": "special_file"}),
    }


def test_damaged_repositories_are_ledger_rows_until_they_are_mended(stack, tmp_path):
    root = tmp_path / "all"
    repository(root / "good", {"a.py": code(1)})
    git(root, "init", "empty")
    (root / "hollow").mkdir()
    remove_object(repository(root / "headless", {"a.py": code(2)}), "HEAD")
    write(root / "junk", {".git/HEAD": "junk", "a.py": code(3)})
    holed = repository(root / "holed", {"a.py": code(4), "b.py": code(5), "c/d.py": code(6)})
    remove_object(holed, "HEAD:a.py")
    remove_object(holed, "HEAD:c")
    swapped = repository(root / "swapped", {"a.py": code(7), "b.py": code(8)})
    a, b = (
        swapped / ".git/objects" / name[:2] / name[2:]
        for name in git(swapped, "rev-parse", "HEAD:a.py", "HEAD:b.py").split()
    )
    a.unlink()
    shutil.copy(b, a)

    stack.run(root)

    assert stack.verdicts() == {
        "good/a.py": "kept",
        "empty": "empty_repository",
        "hollow": "empty_repository",
        "headless": "corrupt_repository",
        "junk": "corrupt_repository",
        "holed/a.py": "unreadable",
        "holed/b.py": "kept",
        "holed/c": "unreadable",
        "swapped/a.py": "unreadable",
        "swapped/b.py": "kept",
    }
    git(holed, "hash-object", "-w", "a.py")
    stack.run()
    assert stack.verdicts()["holed/a.py"] == "kept"


def test_nothing_in_a_repository_is_executed(stack, tmp_path):
    folder = repository(tmp_path / "r", {"a.py": code(1), ".gitattributes": "* filter=x diff=x"})
    marker, script = tmp_path / "ran", tmp_path / "script"
    script.write_text(f"#!/bin/sh\ntouch {marker}\n")
    script.chmod(0o755)
    for key in ("core.fsmonitor", "filter.x.smudge", "filter.x.clean", "diff.x.textconv"):
        git(folder, "config", key, script)
    for hook in ("post-checkout", "post-index-change", "reference-transaction"):
        shutil.copy(script, folder / ".git/hooks" / hook)

    stack.run(folder)

    assert stack.sql("select content from source_code") == [{"content": code(1)}]
    assert not marker.exists()
    git(folder, "status")
    assert marker.exists()


def test_the_default_branch_is_read_whatever_is_checked_out(stack, tmp_path):
    upstream = repository(tmp_path / "upstream", {"main.py": code(1)})
    git(upstream, "switch", "--create", "trunk")
    repository(upstream, {"trunk.py": code(2)})
    root = tmp_path / "all"
    git(tmp_path, "clone", "--bare", upstream, root / "bare.git")
    git(tmp_path, "clone", upstream, root / "clone")
    git(tmp_path, "clone", "--bare", upstream, root / "dangling.git")
    git(root / "dangling.git", "symbolic-ref", "HEAD", "refs/heads/gone")
    repository(root / "local", {"main.py": code(3)})
    for name in ("clone", "local"):
        git(root / name, "switch", "--create", "feature")
        repository(root / name, {"feature.py": code(4)})
        write(root / name, {"uncommitted.py": code(5)})

    stack.run(root)

    branches = {name: row["branch"] for name, row in repositories(stack).items()}
    assert branches == {"bare": "trunk", "clone": "trunk", "dangling": "main", "local": "main"}
    assert set(swhids(stack, "clone")) == {"main.py", "trunk.py"}


def test_repositories_are_named_by_their_origin_without_credentials(stack, tmp_path):
    secret = os.urandom(12).hex()
    origins = [
        f"https://user:{secret}@GitHub.com/Acme/Tool.git",
        f"https://user:12/{secret}@example.com/acme/slash",
        f"https://example.com/acme/query.git?token={secret}",
        "git@gitlab.com:group/sub/name.git",
        "ssh://git@example.com:2222/acme/port/",
        "/srv/git/elsewhere.git",
    ]
    for number, origin in enumerate(origins):
        repository(tmp_path / "all/team" / str(number), {"a.py": code(number)}, origin)

    stack.run(tmp_path / "all")

    assert {(row["host"], name) for name, row in repositories(stack).items()} == {
        ("github.com", "Acme/Tool"),
        ("example.com", "acme/slash"),
        ("example.com", "acme/query"),
        ("gitlab.com", "group/sub/name"),
        ("example.com", "acme/port"),
        ("", "team/5"),
    }


def test_of_two_clones_of_one_origin_the_newer_is_read(stack, tmp_path):
    repository(tmp_path / "a", {"old.py": code(1)}, "https://example.com/acme/tool")
    later = "2025-01-01T00:00:00Z"
    repository(tmp_path / "b", {"new.py": code(2)}, "git@example.com:Acme/Tool.git", later)

    stack.run(tmp_path / "a", tmp_path / "b", tmp_path / "b/.git")

    assert stack.verdicts() == {"acme/tool": "duplicate_clone", "Acme/Tool/new.py": "kept"}


def test_globs_and_folders_of_the_same_name(stack, tmp_path):
    for number, folder in enumerate(["x/src", "y/src", "team/one/lib", "team/two/lib", "odd[1]"]):
        write(tmp_path / folder, {"a.py": code(number)})

    stack.run("x/src", "y/src", "team/*/lib", "odd[1]")

    assert set(repositories(stack)) == {"x/src", "y/src", "one/lib", "two/lib", "odd[1]"}


def test_a_plain_folder_ignores_what_git_would(stack, tmp_path):
    paths = """a.py a.log keep.log build/b.py build/keep.log top.py sub/top.py sub/a.log sub/x.py
    sub/deep/x.py sub/deep/y.py other/x.py other/build docs/gen/z.py docs/z.py [odd/a.py"""
    files = {path: code(path) for path in paths.split()}
    files[".gitignore"] = "\ufeff*.log\r\n!keep.log\r\nbuild/\r\n/top.py\r\ndocs/**/gen\r\n!\r\n"
    files["sub/.gitignore"] = "x.py\n!a.log\n"
    files["sub/deep/.gitignore"] = "!x.py\n# y.py\n"
    plain = write(tmp_path / "plain", files)
    expected = listed_by_git(repository(tmp_path / "oracle", files))

    stack.run(plain)

    assert swhids(stack, "plain") == expected
    assert len(expected) < len(files)


def test_loose_files_beside_repositories_make_one_more(stack, tmp_path):
    root = write(tmp_path / "all", {"loose.py": code(1), "notes/more.py": code(2)})
    repository(root / "tool", {"a.py": code(3)})

    stack.run(root)

    assert set(stack.verdicts()) == {"all/loose.py", "all/notes/more.py", "tool/a.py"}


def test_a_workspace_is_never_ingested(stack, tmp_path):
    write(tmp_path, {"a.py": code(1)})

    stack.run(".")

    assert stack.run()["recomputed"] == []
    assert stack.verdicts() == {f"{tmp_path.name}/a.py": "kept"}
    (tmp_path / "shortcut").symlink_to(stack.root / "private")
    for source in (stack.root, stack.root / "private", stack.root / "*", "shortcut"):
        assert "never ingested" in stack.refusal("run", source, "--until", "curated")


def test_text_is_decoded_and_its_encoding_recorded(stack, tmp_path):
    notes = {
        "utf-8": "naïve ✓",
        "utf-8-sig": "naïve ✓",
        "utf-16": "naïve ✓",
        "utf-32": "naïve ✓",
        "cp1252": "Größe der Übersicht, déjà vu, 5 €",
        "cp1251": "Эта функция возвращает список всех найденных файлов",
        "cp932": "この関数は見つかったファイルの一覧を返します",
    }
    texts = {name: f"# {note}\r\n{code(name)}" for name, note in notes.items()}
    folder = write(
        tmp_path / "r", {f"{name}.py": text.encode(name) for name, text in texts.items()}
    )

    stack.run(folder)

    rows = stack.sql("select path[:-4] as name, content, encoding from source_code")
    assert {row["name"]: row["content"] for row in rows} == texts
    assert {row["name"]: row["encoding"] for row in rows} == {
        name: name.removesuffix("-sig").replace("-", "_") for name in notes
    }


def test_a_wrong_path_is_refused(stack, tmp_path):
    write(tmp_path, {"a.py": code(1)})

    assert "does not exist" in stack.refusal("run", "missing")
    assert "does not exist" in stack.refusal("run", "missing/*")
    assert "is a file" in stack.refusal("run", "a.py")
    assert "no source" in stack.refusal("run")
    assert not stack.root.exists()
