import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def samples():
    """The folder of real sample inputs. A newcomer may lack it; CI may not."""
    folder = os.environ.get("STACK2_SAMPLES")
    if not folder:
        pytest.skip("set STACK2_SAMPLES to the folder of sample data")
    return Path(folder).resolve(strict=True)
