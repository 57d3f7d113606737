"""The stack2 command."""
