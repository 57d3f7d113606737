"""The one resource that every asset uses."""

from collections.abc import Iterator

import dagster as dg

from stack2_assets.storage.runtime import Runtime, open_runtime
from stack2_assets.storage.workspace import Workspace

RuntimeResource = dg.ResourceParam[Runtime]


@dg.resource(description="The workspace named by STACK2_WORKSPACE, its settings and its workers.")
def workspace_runtime() -> Iterator[Runtime]:
    workspace = Workspace()
    # Nobody watches a terminal here, so a launch waits for its turn.
    with workspace.locked(wait_seconds=-1):
        settings = workspace.settings()
        settings.read_file(None)
        config = settings.config()
        workspace.save_settings(settings)
        with open_runtime(workspace, config) as runtime:
            yield runtime
