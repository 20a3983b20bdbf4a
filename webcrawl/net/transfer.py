"""A reusable libcurl handle: its options, its callbacks, and what its outcome means."""

from __future__ import annotations

import re
from functools import lru_cache
from time import monotonic

import pycurl

from webcrawl.exchange import Exchange
from webcrawl.net.dns import ip_literal
from webcrawl.net.download import Download
from webcrawl.net.errors import Cause, FetchError
from webcrawl.net.heads import final_head
from webcrawl.net.proxies import Proxy

# Codes that pycurl has no name for.
_E_WEIRD_SERVER_REPLY, _E_HTTP2, _E_HTTP2_STREAM, _E_PROXY, _E_TOO_LARGE = 8, 16, 92, 97, 100
_CAUSES: dict[int, Cause] = {
    pycurl.E_UNSUPPORTED_PROTOCOL: "malformed",  # no status line, or a strange one
    pycurl.E_BAD_FUNCTION_ARGUMENT: "malformed",
    pycurl.E_FILESIZE_EXCEEDED: "malformed",  # a Content-Length that overflows
    pycurl.E_OUT_OF_MEMORY: "malformed",  # an overlong header line, before libcurl 8.6
    _E_TOO_LARGE: "malformed",
    # The lenient reader speaks HTTP/1.1, which is the cure for a broken HTTP/2 server.
    _E_HTTP2: "malformed",
    _E_HTTP2_STREAM: "malformed",
    pycurl.E_URL_MALFORMAT: "refused",
    pycurl.E_COULDNT_CONNECT: "refused",
    pycurl.E_INTERFACE_FAILED: "refused",
    pycurl.E_OPERATION_TIMEDOUT: "timeout",
    pycurl.E_SSL_CONNECT_ERROR: "tls",
    pycurl.E_SSL_CIPHER: "tls",
    pycurl.E_SSL_CACERT_BADFILE: "tls",
    pycurl.E_PEER_FAILED_VERIFICATION: "tls",
    pycurl.E_COULDNT_RESOLVE_PROXY: "proxy",
    _E_PROXY: "proxy",
}
#: A header with no value stops libcurl from adding its own. One that is given is still sent.
_NO_DEFAULTS = [b"Accept:"]
_NO_UPLOAD_DEFAULTS = [b"Accept:", b"Content-Type:", b"Expect:"]
_ABORT = 0


class Transfer:
    def __init__(self, trusted: str | None, bind_address: str | None) -> None:
        """`trusted` is a file of CA certificates, or None to accept any certificate."""
        self.curl = curl = pycurl.Curl()
        self._download: Download
        self._lines: list[bytes] = []
        self._callback_error: Exception | None = None
        self._address: str | None = None
        self._proxy: Proxy | None = None
        #: Fixed, because pycurl cannot unset it.
        self.bind_address = bind_address
        self._plain_get = True
        self._watching_head = False
        curl.setopt(pycurl.PROTOCOLS, pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS)
        curl.setopt(pycurl.NOSIGNAL, 1)
        curl.setopt(pycurl.USERAGENT, "")
        curl.setopt(pycurl.HTTP_CONTENT_DECODING, 0)
        curl.setopt(pycurl.DNS_CACHE_TIMEOUT, 1)
        curl.setopt(pycurl.BUFFERSIZE, 1 << 16)
        # Empty strings, so that the environment's proxy variables are not read.
        curl.setopt(pycurl.PROXY, "")
        curl.setopt(pycurl.NOPROXY, "")
        curl.setopt(pycurl.PREREQFUNCTION, self._on_connected)
        curl.setopt(pycurl.HEADERFUNCTION, self._lines.append)
        curl.setopt(pycurl.WRITEFUNCTION, self._on_body)
        if bind_address:
            curl.setopt(pycurl.INTERFACE, f"host!{bind_address}")
        # libcurl keeps a parsed CA file between connections only if no CA folder is set.
        curl.unsetopt(pycurl.CAPATH)
        curl.unsetopt(pycurl.PROXY_CAPATH)
        if trusted is None:
            curl.setopt(pycurl.SSL_VERIFYPEER, 0)
            curl.setopt(pycurl.SSL_VERIFYHOST, 0)
            curl.setopt(pycurl.PROXY_SSL_VERIFYPEER, 0)
            curl.setopt(pycurl.PROXY_SSL_VERIFYHOST, 0)
        else:
            curl.setopt(pycurl.CAINFO, trusted.encode())
            curl.setopt(pycurl.PROXY_CAINFO, trusted.encode())

    def set_route(
        self, download: Download, route: Proxy | str, seconds: float, connect_seconds: float
    ) -> None:
        """Get ready to reach the origin through a proxy, or at an IP address."""
        self._download = download
        download.head_lines, download.deadline = self._lines, monotonic() + seconds
        setopt = self.curl.setopt
        setopt(pycurl.URL, download.request.origin)
        # libcurl's deadline cannot be moved, so for a call with a sink the client keeps it.
        setopt(pycurl.TIMEOUT_MS, 0 if download.call.sink else _milliseconds(seconds))
        setopt(pycurl.CONNECTTIMEOUT_MS, _milliseconds(connect_seconds))
        if isinstance(route, str):
            proxy = None
            self._address, connect_to = _connect_to(route)
            setopt(pycurl.CONNECT_TO, connect_to)
        else:
            proxy, self._address = route, None
            self.curl.unsetopt(pycurl.CONNECT_TO)
        if proxy != self._proxy:
            self._proxy = proxy
            lines = [b"Proxy-Connection:"]
            if proxy and proxy.authorization and "@" not in proxy.url:
                lines.append(proxy.authorization)
            setopt(pycurl.PROXY, proxy.url.encode() if proxy else "")
            setopt(pycurl.PROXYHEADER, lines)

    def write_request(self) -> None:
        call, request = self._download.call, self._download.request
        setopt = self.curl.setopt
        # Given apart from the URL, the target is sent untouched.
        setopt(pycurl.REQUEST_TARGET, request.target)
        # "Name;" is how libcurl is asked for a header with an empty value.
        lines = [line if b": " in line else line[:-1] + b";" for line in request.lines]
        lines += _NO_UPLOAD_DEFAULTS if request.has_body else _NO_DEFAULTS
        setopt(pycurl.HTTPHEADER, lines)
        plain_get = call.method == "GET" and not request.has_body
        if not (plain_get and self._plain_get):
            self._plain_get = plain_get
            setopt(pycurl.POSTFIELDS, call.body)
            if not request.has_body:
                setopt(pycurl.HTTPGET, 1)
            setopt(pycurl.NOBODY, call.method == "HEAD")
            setopt(pycurl.CUSTOMREQUEST, request.method)
        if (watching := call.on_head is not None) != self._watching_head:
            self._watching_head = watching
            setopt(pycurl.HEADERFUNCTION, self._on_header if watching else self._lines.append)

    def result(self, code: int, message: str) -> Exchange:
        download = self._download
        if self._callback_error is not None:
            raise self._callback_error
        head = final_head(b"".join(self._lines)) if download.sent_at else None
        if head is None:
            raise self.failure(code, message)
        if code and download.truncated is None:
            if code == pycurl.E_OPERATION_TIMEDOUT:
                download.truncated = "time"
            elif _is_malformed(code, message):
                raise FetchError("malformed", message)
            elif head.states_its_end() or not is_abrupt_tls_close(message):
                download.truncated = "disconnect"
        getinfo = self.curl.getinfo
        latency = getinfo(pycurl.STARTTRANSFER_TIME) - getinfo(pycurl.PRETRANSFER_TIME)
        return download.exchange(head, max(latency, 0.0))

    def failure(self, code: int, message: str) -> FetchError:
        message = message or (pycurl.easy_strerror(code) if code else "the reply ended in its head")
        cause = "malformed" if _is_malformed(code, message) else _CAUSES.get(code, "disconnect")
        if not self._download.sent_at:
            if code == pycurl.E_ABORTED_BY_CALLBACK:
                cause, message = "refused", f"connected to an address other than {self._address}"
            elif self._proxy and cause not in ("tls", "timeout"):
                cause = "proxy"
        lasting = code in (pycurl.E_PEER_FAILED_VERIFICATION, pycurl.E_URL_MALFORMAT)
        return FetchError(cause, message, lasting)

    def confirm(self, dialled: str) -> bool:
        """Note that the request is about to leave, unless the connection is to the wrong place."""
        if self._address is not None and dialled != self._address:
            return False
        self._download.address = self._address
        self._download.sent_at = monotonic()
        return True

    def clear(self) -> None:
        """Let go of the last response."""
        del self._download
        self._lines.clear()
        self._callback_error = None

    def _on_connected(self, dialled: str, _local: str, _port: int, _local_port: int) -> int:
        self._lines.clear()  # a proxy's reply to CONNECT
        return pycurl.PREREQFUNC_OK if self.confirm(dialled) else pycurl.PREREQFUNC_ABORT

    def _on_header(self, line: bytes) -> int | None:
        self._lines.append(line)
        if line not in (b"\r\n", b"\n") or not self._download.sent_at:
            return None
        received = b"".join(self._lines)
        head = final_head(received)
        if head is None:
            self._lines.clear()  # an interim head
            return None
        try:
            if head.end < len(received) or self._download.take_head(head):
                return None
        except Exception as error:  # pycurl would print it and carry on
            self._callback_error = error
        return _ABORT

    def _on_body(self, chunk: bytes) -> int | None:
        try:
            if self._download.take(chunk):
                return None
        except Exception as error:
            self._callback_error = error
        return _ABORT


def is_abrupt_tls_close(message: str) -> bool:
    """Many servers hang up without TLS's close_notify, and browsers take that for a normal end."""
    return re.search("unexpected (tls )?eof", message, re.IGNORECASE) is not None


def _is_malformed(code: int, message: str) -> bool:
    if code == pycurl.E_RECV_ERROR:
        return any(word in message.lower() for word in ("chunk", "too large"))
    return code in (_E_WEIRD_SERVER_REPLY, pycurl.E_BAD_CONTENT_ENCODING)


def _milliseconds(seconds: float) -> int:
    # To libcurl, 0 means no limit.
    return int(min(seconds, 2e6) * 1000) + 1 if seconds > 0 else 1


@lru_cache(maxsize=4096)
def _connect_to(address: str) -> tuple[str, list[str]]:
    """The address as libcurl spells it, and a rule that sends any host and port there."""
    literal = ip_literal(address)
    if literal is None:
        raise FetchError("dns", f"not an IP address: {address!r}", lasting=True)
    return literal, [f"::[{literal}]:" if ":" in literal else f"::{literal}:"]
