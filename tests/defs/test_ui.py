"""The Dagster UI in a real browser, from an empty workspace to a model."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import dagster as dg
import pytest

from stack2_assets.defs.instance import open_instance
from stack2_assets.storage.workspace import Workspace
from tests.support import C_CODE, code, write

PATIENCE_SECONDS = 240


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.5)
    return result


@pytest.fixture
def address(stack):
    """`stack2 dev` on a workspace that does not exist yet."""
    pytest.importorskip("megatron.core")
    files = {f"m{n}.py": code(n, 30) for n in range(9)}
    write("project", {**files, "b.c": f"// by dev@example.org\n{C_CODE}", "tiny.py": "x = 1\n"})
    settings = {"sources.repositories": "project", "tokenizer.vocab_size": 400, "training.steps": 5}
    Path("stack2.yaml").write_text(json.dumps(settings))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_listening():
        assert server.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = [sys.executable, "-m", "stack2_assets.cli", "dev", f"--out={stack.root}"]
    with subprocess.Popen([*command, f"--port={port}"], start_new_session=True) as server:
        try:
            wait_for(is_listening)
            yield f"http://127.0.0.1:{port}"
        finally:
            os.killpg(server.pid, signal.SIGKILL)


@pytest.fixture
def page(program):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=[offline])
        page = browser.new_page(viewport={"width": 1600, "height": 1000})
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        yield page


def test_one_launch_reaches_the_model_and_one_language_runs_alone(page, address, stack, tmp_path):
    def made(asset):
        records = instance.fetch_materializations(dg.AssetKey(asset), limit=99, ascending=True)
        return [record.partition_key for record in records.records]

    def is_done(asset, count):
        runs = instance.get_runs()
        assert not any(run.is_failure for run in runs)
        is_idle = all(run.is_finished for run in runs)
        return len(made(asset)) >= count and is_idle

    with open_instance(Workspace(stack.root)) as instance:
        page.goto(f"{address}/asset-groups")
        page.get_by_role("button", name="Materialize all").click()
        dialog = page.get_by_role("dialog")
        dialog.get_by_role("button", name="All", exact=True).click()
        dialog.get_by_role("button", name="Launch").click()
        wait_for(lambda: is_done("base_model", 1))
        first = made("source_code")
        assert sorted(first) == ["c", "other", "python"]

        page.goto(f"{address}/assets/source_code?view=partitions&partition=python")
        page.get_by_text("too_small").wait_for()
        page.screenshot(path=tmp_path / "partition.png")
        page.get_by_role("button", name="Materialize").click()
        dialog.get_by_role("button", name="Launch").click()
        wait_for(lambda: is_done("source_code", len(first) + 1))
        assert made("source_code") == [*first, "python"] and len(made("repositories")) == 1

    page.goto(f"{address}/assets/source_code?view=partitions&partition=c")
    link = page.locator("a[href*='previews']").first.get_attribute("href")
    assert "// by <EMAIL>" in page.request.get(address + link).text()
    page.goto(f"{address}/assets/base_model?view=events")
    page.get_by_alt_text("Loss by step").scroll_into_view_if_needed()
    page.screenshot(path=tmp_path / "loss.png")
