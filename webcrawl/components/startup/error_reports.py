"""A user's mistake is one line, with no traceback."""

from __future__ import annotations

import logging
import sys
from functools import cache
from types import TracebackType

from scrapy.utils.log import get_scrapy_root_handler

from webcrawl.errors import UserError


@cache
def report_user_errors() -> None:
    """From now on, a UserError that nothing catches is one line."""
    # An error that stops a crawl's start ends in one of these loggers.
    for name in "asyncio", "twisted":
        logging.getLogger(name).addFilter(_is_no_user_error)
    usual_hook = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if isinstance(error, UserError):
            _report(error)
        else:
            usual_hook(kind, error, trace)

    sys.excepthook = hook


def _is_no_user_error(record: logging.LogRecord) -> bool:
    if record.exc_info and isinstance(error := record.exc_info[1], UserError):
        _report(error)
        return False
    return True


def _report(error: UserError) -> None:
    print(f"error: {error}", file=sys.stderr)
    if isinstance(get_scrapy_root_handler(), logging.FileHandler):
        logging.getLogger(__name__).error("%s", error)
