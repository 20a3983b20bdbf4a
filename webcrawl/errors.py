"""Errors that end a command with a message and no traceback."""


class UserError(Exception):
    """An argument, a setting or a file cannot be used. The message names the cause."""
