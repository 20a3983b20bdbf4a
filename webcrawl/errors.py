"""Errors that cost a command or one page, and are reported without a traceback."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import ParamSpec, TypeVar


class UserError(Exception):
    """An argument, a setting or a file cannot be used. The message names the cause."""


def require(extra: str, *modules: str) -> None:
    """For libraries that only some commands need."""
    if missing := [name for name in modules if find_spec(name) is None]:
        raise UserError(f"This needs {' and '.join(missing)}: pip install 'webcrawl[{extra}]'")


_P = ParamSpec("_P")
_T = TypeVar("_T")


class ParserError(Exception):
    """A native parser gave up on a page."""


def guarded(function: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
    """Call `function`. A panic, which `except Exception` would miss, becomes a ParserError."""
    try:
        return function(*args, **kwargs)
    except BaseException as error:
        # Each extension has a PanicException class of its own, and none can be imported.
        if type(error).__name__ == "PanicException":
            raise ParserError(str(error)) from error
        raise
