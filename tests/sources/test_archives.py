"""Tar and zip archives, sound and unsound."""

import gzip
import io
import random
import shutil
import stat
import tarfile
import zipfile

import pytest
import zstandard

from stack2_assets.sources import archives
from tests.support import code, git, repository, write

FILES = {"a.py": code(1), "é/b.py": code(2)}


def member(name, kind=tarfile.REGTYPE, target="", content=b""):
    entry = tarfile.TarInfo(name)
    entry.type, entry.linkname, entry.size = kind, str(target), len(content)
    return entry, io.BytesIO(content)


def tar(path, *members):
    with tarfile.open(path, "w:gz") as file:
        for entry, content in members:
            file.addfile(entry, content)
    return path


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in files.items():
            file.writestr(name, content)
    return path


def zip_link(name):
    entry = zipfile.ZipInfo(name)
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


@pytest.fixture
def sound(tmp_path):
    return write(tmp_path / "sound", {"a.py": code(9)})


def test_every_format_reads_as_its_folder_does(ingested, tmp_path):
    folder = write(tmp_path / "folder", FILES)
    packed = [
        shutil.make_archive(tmp_path / kind, kind, tmp_path, "folder")
        for kind in ("zip", "tar", "gztar", "bztar", "xztar")
    ]
    zstd = zstandard.compress((tmp_path / "tar.tar").read_bytes())
    packed.append(write(tmp_path, {"zstd.tar.zst": zstd}) / "zstd.tar.zst")
    packed.append(shutil.make_archive(tmp_path / "loose", "gztar", folder))
    packed.append(zipped(tmp_path / "mac.zip", FILES | {"__MACOSX/._a.py": b"\0"}))

    found = ingested(folder, *packed).repositories

    assert len(found) == 9
    assert {row["directory_swhid"] for row in found.values()} == {
        found["folder"]["directory_swhid"]
    }


def test_archives_are_curated_and_an_unsafe_one_is_a_ledger_row(stack, tmp_path):
    clone = repository(tmp_path / "clone", {"c.py": code(3)}, "https://example.com/acme/tool.git")
    shutil.make_archive(tmp_path / "in/backup", "gztar", clone)
    zipped(tmp_path / "in/release-1.0.zip", {f"top/{name}": text for name, text in FILES.items()})
    zipped(tmp_path / "in/bad.zip", {"fine.py": code(4), "../out.py": code(5)})

    outcome = stack("run", tmp_path / "in/*", "--until=curated", "--workers=1")

    assert stack.verdicts() == {
        "acme/tool/c.py": "kept",
        "release-1.0/a.py": "kept",
        "release-1.0/é/b.py": "kept",
        "bad": "unsafe_archive",
    }
    assert "bad.zip: unsafe_archive: ../out.py lies outside" in outcome.err
    assert not (stack.root / "private/unpacked").exists()


def test_an_archive_is_unpacked_again_only_when_needed(ingested, stack, tmp_path, monkeypatch):
    repository(tmp_path / "all/clone", FILES, "https://example.com/acme/tool.git")
    write(tmp_path / "all/plain", {"c.py": code(3), "image": b"\0"})
    (tmp_path / "all/plain/link").symlink_to("c.py")
    (tmp_path / "all/hollow").mkdir()
    git(tmp_path / "all", "init", "new")
    paths = [shutil.make_archive(tmp_path / "all", "gztar", tmp_path / "all")]
    paths.append(tar(tmp_path / "bad.tgz", member("../out.py")))
    first = ingested(*paths)
    with monkeypatch.context() as patch:
        patch.delattr(archives, "repositories")
        again = ingested(*paths)
    assert (again.rows, again.repositories) == (first.rows, first.repositories)

    shutil.rmtree(stack.root / "private")
    assert ingested(*paths).rows == first.rows
    tar(tmp_path / "bad.tgz", member("mended.py", content=b"x"))
    assert ingested(*paths).verdicts["bad/mended.py"] == "read"


def test_a_lone_unsafe_archive_is_the_users_mistake(stack, tmp_path):
    archive = tar(tmp_path / "bad.tgz", member("../out.py"))
    assert "../out.py lies outside" in stack.refusal("run", archive, "--until=curated")


def test_nothing_is_written_or_read_outside(ingested, sound, tmp_path):
    outside = write(tmp_path / "outside", {"secret.py": code(7)})
    elsewhere = repository(tmp_path / "elsewhere", {"secret.py": code(8)})
    borrower = tmp_path / "borrower"
    git(tmp_path, "clone", "--shared", elsewhere, borrower)
    unsafe = [
        tar(tmp_path / "up.tgz", member("a/../../../../../../outside/new.py")),
        tar(tmp_path / "absolute.tgz", member(f"{outside}/new.py")),
        tar(tmp_path / "through.tgz", member("a", tarfile.SYMTYPE, outside), member("a/new.py")),
        tar(tmp_path / "hard.tgz", member("a.py", tarfile.LNKTYPE, outside / "secret.py")),
        tar(tmp_path / "gitdir.tgz", member(".git", content=f"gitdir: {elsewhere}/.git".encode())),
        zipped(tmp_path / "windows.zip", {"..\\new.py": "x"}),
        zipped(tmp_path / "drive.zip", {"C:/new.py": "x"}),
        zipped(tmp_path / "ziplink.zip", {zip_link("a"): str(outside), "a/new.py": "x"}),
        shutil.make_archive(tmp_path / "alternates", "gztar", borrower),
    ]

    found = ingested(sound, *unsafe)

    reasons = [row["reason"] for row in found.rows if row["repo"] != "sound"]
    assert reasons == ["unsafe_archive"] * len(unsafe)
    assert [path.name for path in outside.iterdir()] == ["secret.py"]


def test_links_and_special_files_are_rows(ingested, sound, tmp_path):
    archive = tar(
        tmp_path / "odd.tgz",
        member("a.py", content=b"old"),
        member("a.py", content=code(1).encode()),
        member("same.py", tarfile.LNKTYPE, "a.py"),
        member("link.py", tarfile.SYMTYPE, sound / "a.py"),
        member("pipe", tarfile.FIFOTYPE),
    )
    found = ingested(archive)
    assert found.verdicts == {
        "odd/a.py": "read",
        "odd/same.py": "read",
        "odd/link.py": "symlink",
        "odd/pipe": "special_file",
    }
    assert found.files["odd/same.py"]["bytes"] == len(code(1))


def test_a_pipe_among_gits_files_does_not_block(ingested, tmp_path):
    clone = repository(tmp_path / "clone", {"a.py": code(1)})
    with tarfile.open(tmp_path / "piped.tar", "w") as file:
        file.add(clone, "clone")
        file.addfile(*member("clone/.git/config", tarfile.FIFOTYPE))
    assert ingested(tmp_path / "piped.tar").verdicts == {"piped/a.py": "read"}


def test_expansion_is_refused_before_it_is_written(ingested, sound, tmp_path, monkeypatch):
    big = bytes(2 * 2**20)
    part = member("a", content=bytes(600_000))
    bombs = [
        zipped(tmp_path / "zip.zip", {"a": big}),
        tar(tmp_path / "tar.tgz", member("a", content=big)),
        tar(tmp_path / "links.tgz", part, member("b", tarfile.LNKTYPE, "a")),
    ]
    written, copy = [], shutil.copyfileobj
    monkeypatch.setattr(shutil, "copyfileobj", lambda *a: (copy(*a), written.append(a[1].tell())))

    found = ingested(sound, *bombs, max_archive_megabytes=1)

    details = [row["detail"] for row in found.rows if row["reason"] == "archive_too_large"]
    assert details == ["it expands past 1,048,576 bytes"] * 3
    assert written == [600_000]

    monkeypatch.setattr(archives, "_ALWAYS_ALLOWED_BYTES", 250_000)
    noise = random.Random(0).randbytes(100_000)
    many = tar(tmp_path / "many.tgz", *(member(str(n), content=noise) for n in range(20)))
    written.clear()
    assert ingested(sound, many, max_archive_megabytes=1).verdicts["many"] == "archive_too_large"
    assert written == [100_000] * 2
    assert len(ingested(many, max_archive_megabytes=2).files) == 20


def test_a_small_archive_may_not_grow_to_the_full_limit(ingested, sound, tmp_path):
    entry, _ = member("zeros")
    entry.size = 2**30
    write(tmp_path, {"small.tgz": gzip.compress(entry.tobuf() + bytes(2**20))})
    row = ingested(sound, tmp_path / "small.tgz").files["small"]
    assert row["detail"] == "it expands past 104,857,600 bytes"


@pytest.mark.parametrize("kind", ["zip", "gztar", "xztar"])
def test_a_damaged_archive_is_refused_or_read_unchanged(tmp_path, kind):
    folder = write(tmp_path / "folder", FILES)
    path = tmp_path / shutil.make_archive(tmp_path / "packed", kind, folder)
    whole, pick = path.read_bytes(), random.Random(0).randrange
    cut = [whole[:length] for length in (0, 30, len(whole) // 2, len(whole) - 5)]
    flipped = [
        whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :]
        for at in (pick(len(whole)) for _ in range(60))
    ]
    originals = {git(folder, "hash-object", name) for name in FILES}
    for number, content in enumerate(cut + flipped):
        path.write_bytes(content)
        (found,) = archives.repositories(path, tmp_path / f"scratch/{number}", 2**20)
        files = found.reader.snapshot().files
        if content in cut or files[0].problem:
            assert files[0].problem in ("corrupt_archive", "archive_too_large")
        else:
            assert {file.swhid[10:] for file in files} == originals
