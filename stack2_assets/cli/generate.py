"""`stack2 generate`"""

from argparse import Namespace
from pathlib import Path

from stack2_assets.cli.model_side import chosen_checkpoint, default_export, plain_errors
from stack2_assets.storage.workspace import Workspace
from stack2_training.cli import run_generate


def _latest_export(workspace: Workspace) -> Path:
    checkpoint = chosen_checkpoint(workspace)
    folder = default_export(checkpoint)
    if not folder.exists():
        from stack2_training.export import export

        export(checkpoint, folder)
    return folder


@plain_errors()
def execute(arguments: Namespace) -> None:
    run_generate(arguments, arguments.model or str(_latest_export(Workspace(arguments.out))))
