"""Errors that end a command with a message and no traceback."""

from importlib.util import find_spec


class UserError(Exception):
    """An argument, a setting or a file cannot be used. The message names the cause."""


def require(extra: str, *modules: str) -> None:
    """For libraries that only some commands need."""
    if missing := [name for name in modules if find_spec(name) is None]:
        raise UserError(f"This needs {' and '.join(missing)}: pip install 'webcrawl[{extra}]'")
