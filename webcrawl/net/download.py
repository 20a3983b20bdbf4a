"""Gather one response as it arrives, within a call's limits."""

from __future__ import annotations

from time import monotonic, time

from webcrawl.exchange import Exchange
from webcrawl.net.call import Call, WireRequest
from webcrawl.net.heads import Head


class Download:
    __slots__ = ("address", "call", "chunks", "request", "room", "sent_at", "truncated")

    def __init__(self, call: Call, request: WireRequest) -> None:
        self.call = call
        self.request = request
        self.chunks: list[bytes] = []
        self.room = call.max_bytes
        self.address: str | None = None
        self.sent_at = 0.0
        self.truncated: str | None = None

    def take_head(self, head: Head) -> bool:
        """Returns whether to go on."""
        if self.call.on_head is not None and self.call.on_head(head.status, head.headers):
            self.truncated = "length"
        return self.truncated is None

    def take(self, chunk: bytes) -> bool:
        """Keep a piece of the body. Returns whether to go on."""
        if len(chunk) > self.room:
            chunk = chunk[: self.room]
            self.truncated = "length"
        self.room -= len(chunk)
        self.chunks.append(chunk)
        if self.call.on_data is not None and chunk and self.call.on_data(chunk):
            self.truncated = "length"
        return self.truncated is None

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
        )
