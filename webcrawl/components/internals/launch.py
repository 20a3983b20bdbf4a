"""How a crawler was started: by which command, and with which spider arguments.

Scrapy links a crawler to neither, and an add-on in a spider's `custom_settings` is imported only
after both have been used. So the command is looked up among the objects that are alive.
"""

from __future__ import annotations

import gc
from argparse import Namespace
from collections.abc import Callable
from functools import cache
from importlib.metadata import entry_points
from secrets import token_hex
from typing import Any

from scrapy import Spider
from scrapy.commands import ScrapyCommand
from scrapy.crawler import Crawler

_ARGUMENTS = "webcrawl_spider_arguments"
#: These give the spider their -a options and nothing else.
_STOCK_COMMANDS = ("scrapy.commands.", "webcrawl.commands.")
_create_spider = Crawler._create_spider


def _record_arguments(self: Crawler, *args: Any, **kwargs: Any) -> Spider:
    vars(self)[_ARGUMENTS] = {str(n): value for n, value in enumerate(args)} | kwargs
    return _create_spider(self, *args, **kwargs)


Crawler._create_spider = _record_arguments  # type: ignore[method-assign]


def _live_instance(kind: type, attribute: str) -> Any:
    """An instance of `kind` that has `attribute` set, or None."""
    kinds = [kind]
    for known in kinds:
        kinds += known.__subclasses__()
    instances = (found for found in gc.get_referrers(*kinds) if type(found) in kinds)
    return next((one for one in instances if getattr(one, attribute, None) is not None), None)


@cache
def command() -> Any:
    """The running command, whose `exitcode` is the exit status. None in a script."""
    return _live_instance(ScrapyCommand, "settings")  # Scrapy gives them to no other command


@cache
def command_name() -> str | None:
    """As typed after `scrapy`. None in a script."""
    if command() is None:
        return None
    kind = type(command())
    plugins = (
        entry.name for entry in entry_points(group="scrapy.commands") if entry.load() is kind
    )
    return next(plugins, kind.__module__.rpartition(".")[2])


def on_stop_signal(callback: Callable[[int], None]) -> None:
    """Tell of the signal that stops a command. Scrapy gives its number only to its log."""
    if process := getattr(command(), "crawler_process", None):
        log = process._log_shutdown

        def log_shutdown(number: int) -> None:
            callback(number)
            log(number)

        process._log_shutdown = log_shutdown


def spider_arguments(crawler: Crawler) -> dict[str, Any]:
    """What `crawl` passed to the spider, with positional arguments under their numbers.

    If that cannot be known, a random value stands in, so that no earlier crawl matches this one.
    """
    if _ARGUMENTS not in vars(crawler) and crawler._started:  # before this module was imported
        is_stock = type(command()).__module__.startswith(_STOCK_COMMANDS)
        is_typed = is_stock and command().crawler_process._reactor_crawler is crawler
        options = _live_instance(Namespace, "spargs") if is_typed else None
        vars(crawler)[_ARGUMENTS] = options.spargs if options else {"unknown": token_hex()}
    return dict(vars(crawler).get(_ARGUMENTS, {}))
