"""Gather one response as it arrives, within a call's limits."""

from __future__ import annotations

from pathlib import Path
from time import monotonic, time

from webcrawl.exchange import Exchange
from webcrawl.net.call import TAKE, Call, Sink, WireRequest
from webcrawl.net.heads import Head, final_head

#: Bytes a second, over each `timeout`, under which a body that a sink has taken counts as stalled.
_LEAST_RATE = 256
#: The part of `timeout` for which a body that ran out of time must have been silent, to be stalled.
_SILENCE = 0.25


class Download:
    __slots__ = (
        "_heard_at",
        "_look_at",
        "_owed",
        "_sink",
        "_spill_below",
        "_spilled",
        "address",
        "call",
        "chunks",
        "deadline",
        "head_lines",
        "request",
        "room",
        "sent_at",
        "truncated",
    )

    def __init__(self, call: Call, request: WireRequest) -> None:
        self.call = call
        self.request = request
        self.chunks: list[bytes] = []
        self.room = call.max_bytes
        self.address: str | None = None
        self.sent_at = 0.0
        self.truncated: str | None = None
        self.head_lines: list[bytes] = []
        #: On the `monotonic` clock. It is later than `timeout` only if a sink has the body.
        self.deadline = 0.0
        self._look_at = 1 if call.sink else 0
        self._sink: Sink | None = None
        self._owed = self._heard_at = 0.0
        self._spilled: Path | None = None
        #: The `room` at which the chunks go to disk.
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
            self._pass_on(self._sink, chunk)
        elif not (self._look_at and self._offer(chunk)):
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
        self._spill_below, self._look_at = self.room - call.spill_at, 0

    def _offer(self, chunk: bytes) -> bool:
        """Whether the call's sink takes the body over."""
        sink = self.call.sink
        if sink is None or self.call.max_bytes - self.room + len(chunk) < self._look_at:
            return False
        start = b"".join((*self.chunks, chunk)) if self.chunks else chunk
        self._look_at = sink.inspect(start, self._read_head)
        if self._look_at != TAKE:
            return False
        self._sink = sink
        self.chunks.clear()
        self._pass_on(sink, start)
        return True

    def _read_head(self) -> Head:
        head = final_head(b"".join(self.head_lines))
        assert head is not None
        return head

    def _pass_on(self, sink: Sink, chunk: bytes) -> None:
        self.truncated = sink.write(chunk)
        self._owed -= len(chunk)
        if self._owed <= 0:
            self._owed = _LEAST_RATE * self.call.timeout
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
