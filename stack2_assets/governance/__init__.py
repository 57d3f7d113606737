"""Answers about a workspace. Nothing here changes its data."""
