"""Make a panic in a Rust parser an ordinary error, so that it costs one page."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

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
