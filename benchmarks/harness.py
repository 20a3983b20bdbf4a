"""Runs a crawler as a whole process, and reads what that cost."""

import os
import signal
import subprocess
import sys
import threading
import time
from dataclasses import dataclass

NO_DELAYS = {"DOWNLOAD_DELAY": 0, "AUTOTHROTTLE_ENABLED": False}


@dataclass
class Cost:
    #: With the children that it waited for.
    cpu_seconds: float
    seconds: float
    peak_mb: int


def scrapy_options(**values):
    """Upper-case names are settings, and the others are spider arguments."""
    return [f"{'-s' if name.isupper() else '-a'}{name}={value}" for name, value in values.items()]


def webcrawl(*words, **options):
    return [sys.executable, "-m", "webcrawl", *map(str, words), *scrapy_options(**options)]


def start(command, folder, **environment):
    """Its output goes to `folder`/log."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("SCRAPY")}
    with (folder / "log").open("ab") as log:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env={**inherited, **environment},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
    process.began, process.folder = time.monotonic(), folder
    return process


def finish(process, limit=1800, statuses=(0,)):
    watchdog = threading.Timer(limit, os.kill, [process.pid, signal.SIGKILL])
    watchdog.start()
    try:
        _, status, usage = os.wait4(process.pid, 0)
    finally:
        watchdog.cancel()
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in statuses:
        log = (process.folder / "log").read_text(errors="replace")
        sys.exit(f"{process.args} ended with status {process.returncode}:\n{log[-3000:]}")
    seconds = time.monotonic() - process.began
    return Cost(usage.ru_utime + usage.ru_stime, seconds, usage.ru_maxrss // 1024)


def run(command, folder, **environment):
    return finish(start(command, folder, **environment))
