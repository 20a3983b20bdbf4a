"""The command that goes on with a crawl."""

from __future__ import annotations

import argparse
import shlex
import shutil
import sys
from pathlib import Path

from scrapy.crawler import Crawler

from webcrawl.components.internals import launch
from webcrawl.components.startup import saved_settings, scrapyd_job
from webcrawl.components.startup.opening import Configurable, without_passwords


def carry_on(crawler: Crawler, folder: Path) -> str:
    """It leaves out the seeds and the settings that the folder holds, as they can be secret."""
    place = f"CRAWL_DIR={folder}"
    if launch.command_name() not in ("crawl", "runspider") or scrapyd_job.is_running():
        return f"run it again with {place}"
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-a", action="append", default=[])
    parser.add_argument("-s", "--set", action="append", default=[])
    program, typed = _command_line()
    given, others = parser.parse_known_args(typed)
    words = [*program, *others]
    for argument in given.a:
        if not (argument.startswith("seeds=") and isinstance(crawler.spider, Configurable)):
            words += "-a", without_passwords(argument)
    for setting in given.set:
        name, _, value = setting.partition("=")
        if name != "CRAWL_DIR" and not saved_settings.can_save(name, value):
            shown = "***" if saved_settings.is_secret(name) else without_passwords(value, "//***@")
            words += "-s", f"{name}={shown}"
    return shlex.join([*words, "-s", place])


def _command_line() -> tuple[list[str], list[str]]:
    """The program as its user would name it, and its words. Scrapy has taken one out of argv."""
    words = sys.orig_argv
    start = words.index(launch.command_name() or "")
    script = Path(words[start - 1])
    if start == 2 and script.name in ("webcrawl", "scrapy"):
        return [script.name if shutil.which(script.name) == str(script) else str(script)], words[2:]
    return words[:start], words[start:]
