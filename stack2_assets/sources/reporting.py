"""Trouble with a source that does not stop the run."""

import sys


def warn(message: str) -> None:
    print(f"stack2: warning: {' '.join(message.split())}", file=sys.stderr)
