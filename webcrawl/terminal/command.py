"""The base of the commands whose output is an answer, and not a crawl's log."""

from __future__ import annotations

import argparse
import io
import os
import sys
from abc import abstractmethod
from typing import Any, ClassVar

from scrapy.commands import ScrapyCommand
from scrapy.exceptions import UsageError

from webcrawl.display import printable
from webcrawl.errors import UserError


class QuietCommand(ScrapyCommand):
    """It ends without a traceback on a user's mistake, a closed pipe or Ctrl-C.

    A subclass's docstring is its help. The list of commands shows the first sentence.
    """

    usage: ClassVar[str]
    #: How many words it takes.
    words: ClassVar[range] = range(1, sys.maxsize)
    requires_crawler_process = False
    default_settings: ClassVar[dict[str, Any]] = {"LOG_ENABLED": False}
    error_status: ClassVar[int] = 2
    #: How to write a letter that the terminal lacks.
    encoding_errors: ClassVar[str] = "replace"

    @abstractmethod
    def perform(self, args: list[str], opts: argparse.Namespace) -> int:
        """Gives the exit status."""

    def syntax(self) -> str:
        return self.usage

    def short_desc(self) -> str:
        return self.long_desc().partition(". ")[0].rstrip(".")

    def long_desc(self) -> str:
        return " ".join((self.__doc__ or "").split())

    def run(self, args: list[str], opts: argparse.Namespace) -> None:
        if len(args) not in self.words:
            raise UsageError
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
