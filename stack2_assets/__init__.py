"""Sources, curation, tokens and their Dagster assets."""
