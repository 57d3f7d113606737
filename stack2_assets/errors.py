"""The one error that is the user's to fix."""


class UserError(Exception):
    """A mistake in the input or the settings. The command prints it as one line and exits 2."""
