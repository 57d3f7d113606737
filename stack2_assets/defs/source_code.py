"""Assets from repositories to curated source code, and the checks that guard what follows."""

import warnings

import dagster as dg

from stack2_assets.defs import metadata, partitions
from stack2_assets.defs.resources import RuntimeResource
from stack2_assets.governance import checks
from stack2_assets.storage import schemas
from stack2_assets.storage.runtime import Step
from stack2_assets.subsets import repository_files
from stack2_assets.subsets import source_code as subset
from stack2_assets.tokens import housekeeping

warnings.filterwarnings("ignore", "Parameter `backfill_policy`", dg.BetaWarning)


def step_asset(
    step: Step, group: str, deps: list[dg.AssetsDefinition], description: str
) -> dg.AssetsDefinition:
    @dg.asset(name=step.name, group_name=group, deps=deps, description=description)
    def run(runtime: RuntimeResource) -> dg.MaterializeResult[None]:
        return metadata.result(runtime, step.name, step.run(runtime))

    return run


repositories = step_asset(
    repository_files.REPOSITORIES,
    "curation",
    [],
    "Each repository's files with their SWHIDs and languages. Opted-out text is never read.",
)
licensed_files = step_asset(
    repository_files.LICENSED_FILES,
    "curation",
    [repositories],
    "Each file's licences, from the licence files above it and its own notices.",
)
unique_files = step_asset(
    repository_files.UNIQUE_FILES,
    "curation",
    [licensed_files],
    "What passes the quality filters and decontamination, with exact duplicates removed.",
)


@dg.asset(
    group_name="curation",
    deps=[unique_files],
    kinds={"parquet"},
    partitions_def=partitions.LANGUAGES,
    backfill_policy=dg.BackfillPolicy.single_run(),
    metadata={"dagster/column_schema": metadata.table_schema(schemas.SOURCE_CODE)},
)
def source_code(context: dg.AssetExecutionContext, runtime: RuntimeResource) -> None:
    """Near-deduplicated, redacted source code and its ledger, by language."""
    requested = set(context.partition_keys)
    # Dagster fixed this run's keys before ingestion could discover any language.
    discovered = (
        subset.partitions(runtime) if partitions.launch_includes(context, repositories.key) else []
    )
    entries = subset.build(runtime, requested.union(discovered))
    housekeeping.unlist_stale(runtime)
    partitions.register(context.instance, subset.partitions(runtime))
    metadata.serve_previews(context.instance, runtime)
    for key, entry in entries.items():
        shown = metadata.partition(runtime, f"{subset.NAME}/{key}", entry, schemas.SOURCE_CODE)
        if key in requested:
            context.add_asset_metadata(shown, partition_key=key)
        else:
            context.log_event(
                dg.AssetMaterialization(context.asset_key, partition=key, metadata=shown)
            )
    for key in requested - entries.keys():
        context.add_asset_metadata({"dagster/partition_row_count": 0}, partition_key=key)


def _passes_if_zero(counts: dict[str, int]) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(passed=not any(counts.values()), metadata=counts)


@dg.asset_check(asset=source_code, blocking=True)
def every_input_is_accounted_for(runtime: RuntimeResource) -> dg.AssetCheckResult:
    """Each input file has exactly one ledger row, and each kept one exactly one stored row."""
    return _passes_if_zero(checks.unaccounted(runtime))


@dg.asset_check(asset=source_code, blocking=True)
def nothing_refused_is_kept(runtime: RuntimeResource) -> dg.AssetCheckResult:
    """No stored file is opted out, or under a licence that the policy refuses."""
    return _passes_if_zero(checks.refused_but_kept(runtime))
