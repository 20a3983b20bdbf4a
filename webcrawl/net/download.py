"""Gather one response as it arrives, within a call's limits."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic, time

from webcrawl.exchange import Exchange
from webcrawl.net.call import TAKE, Call, Sink, WireRequest
from webcrawl.net.heads import Head, final_head

#: Bytes a second, over each `timeout`, under which a body that a sink has taken counts as stalled.
_LEAST_RATE = 256
#: The part of `timeout` for which a body that ran out of time must have been silent, to be stalled.
_SILENCE = 0.25


@dataclass(slots=True, eq=False)
class Download:
    """The state of one response. Its body goes to memory, to a spill file or to the call's sink."""

    call: Call
    request: WireRequest
    #: How many more bytes of the body may be kept.
    room: int = 0
    chunks: list[bytes] = field(default_factory=list)
    head_lines: list[bytes] = field(default_factory=list)
    address: str | None = None
    sent_at: float = 0.0
    truncated: str | None = None
    #: On the `monotonic` clock. It is later than `timeout` only if a sink has the body.
    deadline: float = 0.0
    _inspect_at: int = 0
    _sink: Sink | None = None
    _bytes_due: float = 0.0
    _heard_at: float = 0.0
    _spilled: Path | None = None
    #: The `room` at which the chunks go to disk.
    _spill_below: int = 0

    def __post_init__(self) -> None:
        call = self.call
        self.room, self._inspect_at = call.max_bytes, 1 if call.sink else 0
        self._spill_below = self.room - call.spill_at if call.spill_to else -1

    def take_head(self, head: Head) -> bool:
        """Returns whether to go on."""
        self.head_lines = [head.raw]
        if self.call.on_head is not None and self.call.on_head(head.status, head.headers):
            self.truncated = "length"
        return self.truncated is None

    def take(self, chunk: bytes) -> bool:
        """Keep a piece of the body. Returns whether to go on."""
        self._heard_at = monotonic()
        if self._sink:
            self._write_to_sink(self._sink, chunk)
        elif not (self._inspect_at and self._offer_to_sink(chunk)):
            if len(chunk) > self.room:
                chunk = chunk[: self.room]
                self.truncated = "length"
            self.room -= len(chunk)
            self.chunks.append(chunk)
            if self.room < self._spill_below:
                self._spill()
        if self.call.on_data is not None and chunk and self.call.on_data(chunk):
            self.truncated = "length"
        return self.truncated is None

    def _spill(self) -> None:
        call = self.call
        assert call.spill_to is not None
        self._spilled = self._spilled or call.spill_to()
        with self._spilled.open("ab") as file:  # kept open, each would take another file handle
            file.writelines(self.chunks)
        self.chunks.clear()
        self._spill_below, self._inspect_at = self.room - call.spill_at, 0

    def _offer_to_sink(self, chunk: bytes) -> bool:
        """Whether the call's sink takes the body over."""
        sink = self.call.sink
        if sink is None or self.call.max_bytes - self.room + len(chunk) < self._inspect_at:
            return False
        start = b"".join((*self.chunks, chunk)) if self.chunks else chunk
        self._inspect_at = sink.inspect(start, self._read_head)
        if self._inspect_at != TAKE:
            return False
        self._sink = sink
        self.chunks.clear()
        self._write_to_sink(sink, start)
        return True

    def _read_head(self) -> Head:
        head = final_head(b"".join(self.head_lines))
        assert head is not None
        return head

    def _write_to_sink(self, sink: Sink, chunk: bytes) -> None:
        self.truncated = sink.write(chunk)
        self._bytes_due -= len(chunk)
        if self._bytes_due <= 0:
            self._bytes_due = _LEAST_RATE * self.call.timeout
            self.deadline = monotonic() + self.call.timeout

    def exchange(self, head: Head, latency: float) -> Exchange:
        return Exchange(
            url=self.call.url,
            status=head.status,
            request_head=self.request.head(http2=head.protocol == "HTTP/2"),
            head=head.raw,
            headers=head.headers,
            body=b"".join(self.chunks),
            fetched_at=time() - (monotonic() - self.sent_at),
            request_body=self.call.body,
            protocol=head.protocol,
            address=self.address,
            sent_at=self.sent_at,
            latency=latency,
            truncated=self.truncated,
            stalled=self.truncated == "time"
            and monotonic() - self._heard_at > _SILENCE * self.call.timeout,
            spilled=self._spilled,
        )
