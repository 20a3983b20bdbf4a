"""How a command that reads a crawl ends, without a traceback."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable

from webcrawl.errors import UserError
from webcrawl.terminal.summary import printable


def exit_status(work: Callable[[], int]) -> int:
    try:
        status = work()
        sys.stdout.flush()
    except BrokenPipeError:  # as with `| head`; Python would complain again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (UserError, OSError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return status
