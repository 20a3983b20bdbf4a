"""When a host may next be asked: AutoThrottle by latency, Crawl-delay, back-off and parking."""

from __future__ import annotations

import random
from dataclasses import dataclass

from msgspec import Struct

from webcrawl.exchange import parse_date

#: A strike is the weight of one failure. A host is parked once those in a row add up to this.
STRIKES_TO_PARK = 5.0
#: How long a parked host is left alone, if the crawl runs that long.
PARKING_SECONDS = 3600.0

#: What a failure counts for, if the one before it was in the same part of the site.
_SAME_PART_WEIGHT = 1 / 8
_SLOWING_DECAY, _MOST_SLOWING = 0.95, 16
_OVERLOADED = frozenset({408, 429, 502, 503, 504})
_ERROR_STRIKES = {"timeout": 1.0, "disconnect": 0.5, "malformed": 0.25}


def strike_for_status(status: int) -> float:
    """Other server errors are more often one page's fault than the host's, so they count less."""
    if status in _OVERLOADED:
        return 1.0
    return 0.25 if status >= 500 else 0.0


def strike_for_error(cause: str, *, lasting: bool = False) -> float:
    """A `lasting` error, such as a name that does not exist, will not pass within seconds."""
    return STRIKES_TO_PARK if lasting else _ERROR_STRIKES.get(cause, 2.0)


def retry_after(value: bytes | None, date: bytes | None, now: float) -> float:
    """The seconds that a Retry-After header asks for. A date is read on the server's own clock."""
    if not value:
        return 0.0
    text = value.decode("latin-1").strip()
    if text.replace(".", "", 1).isdecimal():
        return min(float(text), 365 * 86400.0)
    until, sent = parse_date(text), parse_date((date or b"").decode("latin-1"))
    return max(until.timestamp() - (sent.timestamp() if sent else now), 0.0) if until else 0.0


class HostClock(Struct, array_like=True, gc=False):
    """When one host may next be asked, and why. Requests of every kind share it."""

    #: No request may start before this time.
    next_at: float = 0.0
    #: AutoThrottle's interval; negative until the host has answered.
    throttle: float = -1.0
    crawl_delay: float = 0.0
    strikes: float = 0.0
    #: Why it is parked, which means that the crawl does not wait for `next_at`. Empty if it is not.
    parked: str = ""
    #: The end of the wait that the host itself asked for, which outlasts a restart.
    asked_until: float = 0.0
    last_start: float = 0.0
    backed_off_until: float = 0.0
    #: A longer interval, kept after a block. It wears off with each page.
    slowed: float = 0.0


@dataclass(frozen=True, slots=True)
class Politeness:
    """The settings, and the rules by which they move a `HostClock`."""

    delay: float = 1.0
    jitter: float = 0.0
    concurrency: int = 1
    autothrottle: bool = True
    target_concurrency: float = 0.2
    start_delay: float = 1.0
    max_delay: float = 60.0
    backoff: float = 1.0
    max_wait: float = 300.0

    def interval(self, clock: HostClock) -> float:
        """The least time between the starts of two requests."""
        interval = max(self.delay, clock.crawl_delay, clock.slowed)
        if self.autothrottle:
            return max(interval, self.start_delay if clock.throttle < 0 else clock.throttle)
        return interval

    def explain(self, clock: HostClock) -> tuple[float, str]:
        """The time from the host's last request to its next, and what sets it."""
        wait = clock.next_at - clock.last_start
        if clock.parked:
            return wait, "parked"
        if wait > 0 and clock.next_at <= clock.asked_until:
            return wait, "Retry-After"
        if wait > 0 and clock.next_at == clock.backed_off_until:
            return wait, "back-off"
        if (interval := self.interval(clock)) == self.delay:
            return interval, "DOWNLOAD_DELAY"
        if interval == clock.crawl_delay:
            return interval, "Crawl-delay"
        if interval == clock.slowed:
            return interval, "back-off"
        return interval, "start delay" if clock.throttle < 0 else "latency"

    def started(self, clock: HostClock, now: float) -> None:
        clock.last_start, clock.parked = now, ""
        clock.next_at = now + self.interval(clock)

    def answered(self, clock: HostClock, sent_at: float, latency: float, status: int) -> None:
        """`sent_at` is when the request really left, which is after connecting."""
        if self.autothrottle:
            wanted = min(latency / self.target_concurrency, self.max_delay)
            # Slow down at once, speed up by halves, and never because an error came quickly.
            if clock.throttle <= wanted:
                clock.throttle = wanted
            elif status < 400:
                clock.throttle = (clock.throttle + wanted) / 2
        clock.last_start = max(clock.last_start, sent_at)
        if not clock.strikes:  # otherwise a back-off is running, and must not be shortened
            clock.next_at = max(clock.asked_until, clock.backed_off_until)
        if clock.slowed and status < 300:
            clock.slowed = clock.slowed * _SLOWING_DECAY if clock.slowed > 0.01 else 0.0
        self._apply_interval(clock)
        if not strike_for_status(status):
            clock.strikes = 0.0

    def failed(
        self, clock: HostClock, now: float, strike: float, cause: str, *, one_part: bool = False
    ) -> None:
        """For a host that has given no page: the back-off doubles, and it is soon parked."""
        clock.strikes += strike * _SAME_PART_WEIGHT if one_part else strike
        if clock.strikes >= STRIKES_TO_PARK:
            self._park(clock, now, cause)
        else:
            self.back_off(clock, now, min(strike, 1) if one_part else clock.strikes)

    def wait_out(self, clock: HostClock, now: float, since: float, waits: int, cause: str) -> None:
        """For an outage: the back-off doubles, and the last try comes `max_wait` after `since`."""
        if (left := since + self.max_wait - now) > 0:
            self.snooze(clock, now, min(self._back_off_seconds(clock, min(waits, 64)), left))
        else:
            self._park(clock, now, cause)

    def _park(self, clock: HostClock, now: float, cause: str) -> None:
        self._not_before(clock, now, PARKING_SECONDS)
        clock.parked = cause

    def back_off(self, clock: HostClock, now: float, strikes: float) -> None:
        self.snooze(clock, now, self._back_off_seconds(clock, strikes))

    def _back_off_seconds(self, clock: HostClock, strikes: float) -> float:
        first = max(self.backoff, 2 * self.interval(clock))
        return float(min(first * 2 ** (strikes - 1), self.max_delay))

    def snooze(self, clock: HostClock, now: float, seconds: float) -> None:
        clock.backed_off_until = now + seconds
        self._not_before(clock, now, seconds)

    def slow_down(self, clock: HostClock, factor: float) -> None:
        most = min(_MOST_SLOWING * max(self.backoff, self.delay), self.max_delay)
        clock.slowed = min(max(factor * self.interval(clock), self.backoff / 4), most)

    def asked_to_wait(self, clock: HostClock, now: float, seconds: float) -> None:
        clock.asked_until = max(clock.asked_until, now + seconds)
        self._not_before(clock, now, seconds)
        if seconds > self.max_wait:
            clock.parked = "Retry-After"

    def set_crawl_delay(self, clock: HostClock, seconds: float) -> None:
        clock.crawl_delay = seconds
        self._apply_interval(clock)

    def resumed(self, clock: HostClock, now: float) -> None:
        """Give a failing host a new chance. Its last request may have gone unrecorded."""
        clock.strikes, clock.parked, clock.next_at, clock.backed_off_until = 0.0, "", 0.0, 0.0
        clock.slowed = 0.0
        clock.last_start = min(clock.last_start, now)  # the system's clock may have been set back
        if clock.last_start and clock.crawl_delay <= self.max_wait:
            clock.last_start = now
        self._apply_interval(clock)
        self.asked_to_wait(clock, now, clock.asked_until - now)
        if clock.next_at <= now + self.max_wait:
            clock.parked = ""

    def _apply_interval(self, clock: HostClock) -> None:
        interval = self.interval(clock)
        if self.jitter:
            interval *= 1 + random.uniform(0, self.jitter)
        self._not_before(clock, clock.last_start, interval)
        if clock.crawl_delay > self.max_wait:
            clock.parked = "Crawl-delay"

    @staticmethod
    def _not_before(clock: HostClock, since: float, seconds: float) -> None:
        clock.next_at = max(clock.next_at, since + seconds)
