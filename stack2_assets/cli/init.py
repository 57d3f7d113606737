"""`stack2 init`"""

from argparse import Namespace

from stack2_assets import settings
from stack2_assets.errors import UserError


def execute(arguments: Namespace) -> None:
    path = arguments.config or settings.DEFAULT_FILE
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(settings.template())
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from error
    command = f"stack2 run --config {path}" if arguments.config else "stack2 run"
    print(f"Wrote {path}. List your repositories in it, then start `{command}`.")
