"""The Dagster instance inside a workspace."""

import os

import dagster as dg

from stack2_assets.defs import partitions
from stack2_assets.storage.files import publish
from stack2_assets.storage.workspace import Workspace

_SETTINGS = b"""\
telemetry:
  enabled: false
nux:
  enabled: false
"""


def open_instance(workspace: Workspace) -> dg.DagsterInstance:
    """The user may edit its dagster.yaml, so an existing one is left alone."""
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    settings = workspace.dagster_home / "dagster.yaml"
    if not settings.exists():
        publish(settings, _SETTINGS)
    instance = dg.DagsterInstance.from_config(str(workspace.dagster_home))
    partitions.register(instance)
    return instance
