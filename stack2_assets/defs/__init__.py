"""Dagster assets, checks, jobs and sensors: thin wrappers around plain steps."""
