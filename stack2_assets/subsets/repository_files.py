"""The steps before source code splits by language. Each carries one row for every file."""

import polars as pl

from stack2_assets.curation import language, malware, opt_out
from stack2_assets.curation.decontamination import screen as decontamination
from stack2_assets.curation.dedup import exact
from stack2_assets.curation.filters import rules as filters
from stack2_assets.curation.licenses import policy, scopes
from stack2_assets.sources import ingest
from stack2_assets.storage import ledger, tables
from stack2_assets.storage.runtime import Runtime, Step
from stack2_assets.storage.workspace import Entry


def _counts(files: pl.DataFrame) -> dict[str, int]:
    return {"files": files.height, "still_kept": files["stage"].null_count()}


def _repositories_inputs(runtime: Runtime) -> object:
    listed = opt_out.read(runtime.workspace)
    sources = runtime.config.sources
    seed = runtime.config.seed if sources.sample < 1 else None
    return 2, language.LANGUAGE.fingerprint, sources, seed, listed


def _ingest(runtime: Runtime) -> Entry:
    listed = opt_out.read(runtime.workspace)
    repositories, files = ingest.ingest(runtime, listed, opt_out.drop_listed)
    files = runtime.signals.attach(language.LANGUAGE, files, "ingest")
    stored = runtime.store(repositories=repositories, ingested_files=files)
    return Entry(files=stored, summary={"repositories": repositories.height, **_counts(files)})


def _licensed_inputs(runtime: Runtime) -> object:
    return 2, scopes.VERSION, runtime.config.licenses, REPOSITORIES.current(runtime).fingerprint


def _license(runtime: Runtime) -> Entry:
    files = scopes.label(runtime, runtime.read(REPOSITORIES.current(runtime), "ingested_files"))
    files = opt_out.drop_copies(runtime.signals, files)
    files = policy.apply(runtime.signals, files, runtime.config.licenses.policy)
    retry = bool((files["license_type"] == "unknown").any())
    return Entry(files=runtime.store(licensed_files=files), summary=_counts(files), retry=retry)


def _unique_inputs(runtime: Runtime) -> object:
    return (
        2,
        filters.inputs(runtime.config.filters),
        malware.inputs(runtime),
        decontamination.inputs(runtime.config.decontamination),
        LICENSED_FILES.current(runtime).fingerprint,
    )


def _screen(runtime: Runtime) -> Entry:
    config, signals = runtime.config, runtime.signals
    filters.check(config.filters)
    files = runtime.read(LICENSED_FILES.current(runtime), "licensed_files")
    files, measured = filters.apply(signals, files, config.filters)
    files = malware.apply(runtime, files)
    files = decontamination.apply(signals, files, config.decontamination)
    files = exact.drop_duplicates(files)
    # A copy goes with its survivor, whatever its own extension: near-dedup may replace that one.
    keys = files.select(survivor="record_id", partition=language.partition_keys(files["language"]))
    survivor = pl.coalesce("duplicate_of", "record_id")
    files = files.join(keys, left_on=survivor, right_on="survivor", maintain_order="left")
    partitions = files.drop("survivor").partition_by("partition", as_dict=True)
    stored = {
        f"unique_files/{key}": [tables.store_table(runtime.workspace.root, "unique_files", rows)]
        for (key,), rows in sorted(partitions.items())
    }
    stored |= runtime.store(file_signals=measured)
    summary = {**_counts(files), "languages": len(partitions)}
    return Entry(files=stored, summary=summary, retry=ledger.has_failures(files, "filter"))


REPOSITORIES = Step("repositories", _repositories_inputs, _ingest, always=True)
LICENSED_FILES = Step("licensed_files", _licensed_inputs, _license)
UNIQUE_FILES = Step("unique_files", _unique_inputs, _screen)
