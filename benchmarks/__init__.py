"""Times stack2 beside its peers. `python -m benchmarks --help` says how; see docs/speed.md."""
