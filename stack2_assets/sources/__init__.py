"""Outside formats, turned into records."""
