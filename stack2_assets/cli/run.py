"""`stack2 run`"""

import shlex
import sys
from argparse import Namespace
from typing import Any

from rich.console import Console
from rich.filesize import decimal
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

from stack2_assets.cli.output import escape, print_json, print_table
from stack2_assets.config import Config
from stack2_assets.curation.filters import rules
from stack2_assets.errors import UserError
from stack2_assets.governance.funnel import funnel
from stack2_assets.settings import Settings
from stack2_assets.sources import names, plan
from stack2_assets.storage import tables
from stack2_assets.storage.runtime import Runtime, open_runtime
from stack2_assets.storage.workspace import Workspace
from stack2_assets.tokens import models
from stack2_assets.tokens.shards import NothingToTrainOnError
from stack2_training.config import TrainingError

_REASONS_SHOWN = 3


def _resolve(workspace: Workspace, arguments: Namespace) -> tuple[Settings, Config]:
    """Mistakes that can be seen at once are refused before anything is saved."""
    settings = workspace.settings()
    settings.read_file(arguments.config)
    for assignment in arguments.set:
        settings.assign(assignment)
    for path in arguments.remove:
        settings.remove_source(path)
    saved = settings.config().sources.repositories
    settings.add_sources(arguments.paths)
    config = settings.config()
    plan.make(config.sources, removable=saved if workspace.exists() else ())
    rules.check(config.filters)
    for name in config.licenses.own:
        names.normalize(name)
    return settings, config


def _progress() -> Progress:
    console = Console(stderr=True)
    columns = ["{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn()]
    return Progress(*columns, console=console, disable=not console.is_terminal)  # type: ignore[arg-type]


def _outcome(runtime: Runtime, until: str) -> dict[str, Any]:
    workspace = runtime.workspace
    entries, model = workspace.manifest.entries, None
    if until == "model":
        model = entries[f"model/{models.plan(runtime).id}"].summary
        model = model | {"checkpoint": str(workspace.root / model["checkpoint"])}
    return {
        "workspace": str(workspace.root),
        "recomputed": runtime.built,
        "funnel": [row._asdict() for row in funnel(workspace)],
        "tokens": entries["token_shards"].summary if until != "curated" else None,
        "model": model,
    }


def _print_outcome(outcome: dict[str, Any]) -> None:
    rows = []
    for row in outcome["funnel"]:
        reasons = [f"{reason} {count:,}" for reason, count in row["reasons"].items()]
        shown = ", ".join(reasons[:_REASONS_SHOWN] + ["..."] * (len(reasons) > _REASONS_SHOWN))
        dropped = f"{row['dropped']:,}" if reasons else ""
        rows.append(
            (row["stage"], dropped, f"{row['files_left']:,}", decimal(row["bytes_left"]), shown)
        )
    print_table(
        ["stage", "dropped", "files left", "size", "reasons"],
        rows,
        [False, True, True, True, False],
    )
    print()
    if not outcome["recomputed"]:
        print("Nothing had changed, so nothing was recomputed.")
    if tokens := outcome["tokens"]:
        print(
            "Tokens: {train_tokens:,} to train on, {validation_tokens:,} held out.".format(**tokens)
        )
    if model := outcome["model"]:
        print(
            "Model: {parameters:,} parameters, {steps:,} steps, "
            "{loss_kind} loss {first_loss:.2f} -> {last_loss:.2f}.\n"
            "Checkpoint: {checkpoint}".format(**model)
        )


def _print_suggestions(workspace: Workspace, arguments: Namespace) -> None:
    out = f" --out {shlex.quote(str(arguments.out))}" if arguments.out else ""
    repositories = tables.scan(workspace.table_files("repositories")).sort("files", descending=True)
    largest = repositories.select("repo").head(1).collect().item()
    query = "select language, count(*) as files from source_code group by all order by files desc"
    print(f"\nTry next:\n  stack2 why{out} {escape(shlex.quote(largest))}")
    print(f"  stack2 sql{out} '{query}'\n  stack2 dev{out}")


def execute(arguments: Namespace) -> None:
    workspace = Workspace(arguments.out)
    settings, config = _resolve(workspace, arguments)
    until = arguments.until or "model"
    lacks_extra = until == "model" and not models.can_train()
    until = "tokens" if lacks_extra else until
    with workspace.locked(wait_seconds=0):
        from stack2_assets.defs.launch import materialize  # slow, so only after the quick refusals

        workspace.save_settings(settings)
        with (
            _progress() as progress,
            open_runtime(workspace, config, arguments.workers, progress) as runtime,
        ):
            try:
                materialize(runtime, until)
            except TrainingError as error:
                raise UserError(str(error)) from error
            except NothingToTrainOnError as error:
                reasons = [item for row in funnel(workspace) for item in row.reasons.items()]
                commonest = sorted(reasons, key=lambda item: -item[1])[:_REASONS_SHOWN]
                listed = ", ".join(f"{reason} {count:,}" for reason, count in commonest)
                raise UserError(
                    f"{error} (dropped: {listed}); `stack2 why REPO` has the details"
                ) from error
        outcome = _outcome(runtime, until)
    if arguments.json:
        print_json(outcome)
    else:
        _print_outcome(outcome)
        _print_suggestions(workspace, arguments)
    if lacks_extra:
        print(
            f"Stopped after tokens. To train, {models.INSTALL_HINT}, and run again.",
            file=sys.stderr,
        )
