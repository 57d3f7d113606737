"""Keeps what traces a checkpoint to its files. Needs none of the data dependencies.

A checkpoint names its shards, and token ranges name each shard's records. The ranges are listed
before a run starts: it may be killed at any time, and the next curation sweeps its shards away.
"""

from pathlib import Path

from stack2_assets.storage.workspace import Entry, Workspace
from stack2_training.shards import ShardManifest

_GROUP = "trained_on"


def keep_ranges(workspace: Workspace, prefixes: set[str]) -> None:
    """If any of these are among the workspace's shards, their token ranges outlive them."""
    entries = workspace.manifest.entries
    if (shards := entries.get("token_shards")) and _holds(workspace, shards, "manifest", prefixes):
        files = {
            "trained_ranges": shards.files["token_ranges"],
            "trained_manifest": shards.files["manifest"],
            "trained_tokenizer": entries["tokenizer"].files["tokenizer"],
        }
        workspace.commit({f"{_GROUP}/{shards.fingerprint}": Entry(files=files)})


def shard_folder(workspace: Workspace, prefixes: set[str]) -> Path | None:
    """Where in the workspace these shards are or were. None if they came from elsewhere."""
    for kept in workspace.group(_GROUP).values():
        if _holds(workspace, kept, "trained_manifest", prefixes):
            return Path(kept.files["trained_manifest"][0]).parent
    return None


def _holds(workspace: Workspace, entry: Entry, table: str, prefixes: set[str]) -> bool:
    path = workspace.root / entry.files[table][0]
    return path.exists() and bool(ShardManifest.read(path).training_prefixes & prefixes)
