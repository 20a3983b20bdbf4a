"""Scrapy's errors and HTTP's statuses, as outcomes."""

from __future__ import annotations

from scrapy import exceptions

from webcrawl.net.errors import FetchError
from webcrawl.outcome import Group, Outcome
from webcrawl.politeness.delays import strike_for_status

_PASSING = {
    "dns": Outcome.DNS_FAILURE,
    "tls": Outcome.TLS_FAILURE,
    "refused": Outcome.CANNOT_CONNECT,
    "timeout": Outcome.TIMEOUT,
    "proxy": Outcome.PROXY_FAILURE,
    "disconnect": Outcome.CONNECTION_LOST,
    "malformed": Outcome.MALFORMED,
}
_LASTING = _PASSING | {"dns": Outcome.NO_SUCH_HOST, "tls": Outcome.UNTRUSTED_CERTIFICATE}


class OutcomeError(exceptions.IgnoreRequest):
    """Ends a request with this outcome. A `transient` one is worth trying again later."""

    def __init__(self, outcome: Outcome, transient: bool = False) -> None:
        super().__init__(outcome.cause)
        self.outcome, self.transient = outcome, transient or outcome.group is Group.PARKED


def unanswered(error: FetchError) -> Outcome:
    return (_LASTING if error.lasting else _PASSING)[error.cause]


def judge_status(status: int) -> tuple[Outcome, bool]:
    """The outcome, and whether it is transient."""
    if status < 400:
        return (Outcome.PAGE if status < 300 else Outcome.REDIRECT), False
    return Outcome.http_error(status), bool(strike_for_status(status))


def judge_error(error: Exception) -> tuple[Outcome, bool]:
    if isinstance(error, OutcomeError):
        return error.outcome, error.transient
    if isinstance(error.__cause__, FetchError):
        return unanswered(error.__cause__), True
    if isinstance(error, exceptions.IgnoreRequest):
        looping = str(error) == "max redirections reached"
        return (Outcome.TOO_MANY_REDIRECTS if looping else Outcome.BY_MIDDLEWARE), False
    if isinstance(error, exceptions.DownloadCancelledError):
        return Outcome.PAGE_TOO_LARGE, False
    if isinstance(error, exceptions.DownloadTimeoutError):
        return Outcome.TIMEOUT, True
    if isinstance(error, exceptions.ResponseDataLossError):
        return Outcome.CONNECTION_LOST, True
    return Group.FAILED.because(type(error).__name__), False
