"""The base of the commands whose output is an answer, and not a crawl's log."""

from __future__ import annotations

import argparse
import io
import os
import sys
from abc import abstractmethod
from typing import Any, ClassVar

from scrapy.commands import ScrapyCommand

from webcrawl.display import printable
from webcrawl.errors import UserError


class QuietCommand(ScrapyCommand):
    """It ends without a traceback on a user's mistake, a closed pipe or Ctrl-C."""

    requires_crawler_process = False
    default_settings: ClassVar[dict[str, Any]] = {"LOG_ENABLED": False}
    error_status: ClassVar[int] = 2
    #: How to write a letter that the terminal lacks.
    encoding_errors: ClassVar[str] = "replace"

    @abstractmethod
    def perform(self, args: list[str], opts: argparse.Namespace) -> int:
        """Gives the exit status."""

    def run(self, args: list[str], opts: argparse.Namespace) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors=self.encoding_errors)
        try:
            self.exitcode = self.perform(args, opts)
            sys.stdout.flush()
        except BrokenPipeError:  # as with `| head`; Python would complain again at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            self.exitcode = 0
        except (UserError, OSError) as error:
            print(f"error: {printable(str(error))}", file=sys.stderr)
            self.exitcode = self.error_status
        except KeyboardInterrupt:
            self.exitcode = 130
