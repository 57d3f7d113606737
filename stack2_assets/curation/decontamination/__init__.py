"""Removal of text that holds a benchmark's questions or answers."""
