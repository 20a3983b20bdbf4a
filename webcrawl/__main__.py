"""`webcrawl`: Scrapy's command line with this project's settings, from any folder."""

from __future__ import annotations

import argparse
import os
from contextlib import suppress

from scrapy.cmdline import execute

from webcrawl.components.startup.setting_checks import check_assignments


def main() -> None:
    os.environ["SCRAPY_SETTINGS_MODULE"] = "webcrawl.settings"
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("-s", "--set", action="append", default=[])
    with suppress(argparse.ArgumentError):  # the command's own parser will explain it
        check_assignments(parser.parse_known_args()[0].set)
    execute()


if __name__ == "__main__":
    main()
