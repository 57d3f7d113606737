import os
import shutil
from pathlib import Path

import pytest

from tests.support import Stack

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


def _missing(what):
    """A newcomer may lack what a test needs. CI may not."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(what)


@pytest.fixture(scope="session")
def samples():
    """The folder of real sample inputs."""
    folder = os.environ.get("STACK2_SAMPLES")
    if not folder:
        _missing("set STACK2_SAMPLES to the folder of sample data")
    return Path(folder).resolve(strict=True)


@pytest.fixture(scope="session")
def program():
    """Finds an optional program on PATH."""
    return lambda name: shutil.which(name) or _missing(f"{name} is not installed")


@pytest.fixture
def stack(tmp_path, monkeypatch):
    """The command line on a new workspace, in an empty working directory."""
    monkeypatch.chdir(tmp_path)
    return Stack(tmp_path / "workspace")


@pytest.fixture(scope="session")
def hub():
    """For tests that download a model."""
    if not os.environ.get("STACK2_TEST_HUB"):
        _missing("set STACK2_TEST_HUB=1 to let tests download models")
