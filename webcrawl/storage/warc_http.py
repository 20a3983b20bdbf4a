"""HTTP heads and URLs as an archive holds them: readable by replay tools, and free of secrets."""

from __future__ import annotations

import hashlib
import re
from functools import lru_cache
from http.client import responses
from urllib.parse import quote

from webcrawl.exchange import Exchange

#: Common Crawl's prefix for a header that no longer describes the stored payload.
_RENAMED = b"X-Crawler-"
_REDACTED = b"redacted"

_USERINFO = re.compile(rb"://[^/?#\s]*@")
_UNSAFE_IN_URL = re.compile(r"[^!-~]+")
_IRREGULAR_LINE = re.compile(rb"\n(?:(?<!\r\n)|[^!-~](?!\n\Z))")
_FOLD = re.compile(rb"(?<![\r\n])[\r\n]++[ \t]+")
# These two are for a header's name.
_CREDENTIAL = re.compile(
    rb"auth(?!or(?!i[sz]))|token|secret|passw|session|sess-?id|[cx]srf|jwt|bearer|credential"
    rb"|(?:api|access|app|client|private|security|subscription|user)-?key"
    rb"|\b(?:sid|otp|nonce|ticket)\b|(?<!^set)-cookie"
)
_HARMLESS = re.compile(
    rb"^(?:access-control-|(?:x-)?rate-?limit)|-authenticate$|(?:page|next|continuation)-?token$"
)
_LONGEST_NAME = 200
_COOKIE = re.compile(rb"(\ncookie: *)([^\r]*)", re.I)
_SET_COOKIE = re.compile(rb"(\nset-cookie2?[ \t]*: *)([^;\r]*)", re.I)
_FRAMING = re.compile(rb"\n(?=(?:transfer-encoding|content-length)\s*:)", re.I)
_RENAMED_FRAMING = re.compile(rb"\n(?-i:%b)(?=transfer-encoding|content-length)" % _RENAMED, re.I)
_NEWER_VERSION = re.compile(rb" HTTP/[23](?:\.0)?\r\n")
# The value of a password in a form, in JSON and in a multipart body.
_PASSWORD = re.compile(
    rb"(?:password|passwd|passphrase|pwd|(?<![a-z])pass(?![a-z]))[\w%\]]{0,20}"
    rb'(?:=[^&]*|"\s{0,9}:\s{0,9}"(?:[^"\\]|\\.)*+|"\r\n\r\n[^\r]*)',
    re.I,
)


def archived_url(url: str) -> bytes:
    """The URL without user name and password, and with nothing that could break a header."""
    if not (url.isascii() and url.isprintable()) or " " in url:
        url = _UNSAFE_IN_URL.sub(lambda match: quote(match[0], errors="surrogatepass"), url)
    data = url.encode()
    if "@" in url and (userinfo := _USERINFO.match(data, max(url.find(":"), 0))):
        return data[: userinfo.start()] + b"://" + data[userinfo.end() :]
    return data


def body_digest(body: bytes) -> bytes:
    """Stands for a request body. Passwords are left out, or guesses could be tested against it."""
    return hashlib.sha256(_PASSWORD.sub(_REDACTED, body)).digest() if body else b""


def request_key(method: str, url: str, body: bytes) -> bytes:
    """Equal for a request and for the archived response to it."""
    return stored_request_key(method, archived_url(url), body_digest(body))


def stored_request_key(method: str, url: bytes, digest: bytes) -> bytes:
    request = b"%b %b %b" % (method.upper().encode(), url.partition(b"#")[0], digest)
    return hashlib.sha256(request).digest()[:16]


def archived_response_head(exchange: Exchange) -> bytes:
    head, headers = _regular(exchange.head), exchange.headers
    if not head.startswith((b"HTTP/1.1 ", b"HTTP/1.0 ")):
        # Replay tools know only HTTP/1. The record's WARC-Protocol field has the true version.
        reason = responses.get(exchange.status, "Unknown").encode()
        head = b"HTTP/1.1 %d %b%b" % (exchange.status, reason, head[head.index(b"\r\n") :])
    if exchange.truncated or b"transfer-encoding" in headers:
        head = _FRAMING.sub(b"\n" + _RENAMED, head)
    if any(_is_credential(name[:_LONGEST_NAME]) for name in headers):
        head = _blank_credentials(head)
    if b"set-cookie" in headers or b"set-cookie2" in headers:
        head = _SET_COOKIE.sub(_redact_cookies, head)
    return _USERINFO.sub(b"://", head) if b"@" in head else head


def archived_request_head(head: bytes, has_body: bool) -> bytes:
    head = _regular(head)
    lowered = head.lower()
    if b" http/1." not in lowered:
        head = _NEWER_VERSION.sub(b" HTTP/1.1\r\n", head, count=1)
    head = _blank_credentials(head)
    if b"cookie" in lowered:
        head = _COOKIE.sub(_redact_cookies, head)
    if has_body:
        head = _FRAMING.sub(b"\n" + _RENAMED, head)
    return _USERINFO.sub(b"://", head) if b"@" in head else head


def without_secrets(head: bytes) -> bytes:
    """A response head to keep and use again. Blanked cookies would replace the real ones."""
    lines = _blank_credentials(_regular(head)).split(b"\r\n")
    kept = b"\r\n".join(line for line in lines if not line.lower().startswith(b"set-cookie"))
    return _USERINFO.sub(b"://", kept)


def without_framing(head: bytes) -> bytes:
    """For a head that is replayed with another payload than its own."""
    return _FRAMING.sub(b"\n" + _RENAMED, head)


def restored_head(head: bytes) -> bytes:
    """An archived head with its headers under the names they came with."""
    return _RENAMED_FRAMING.sub(b"\n", head)


def _regular(head: bytes) -> bytes:
    """Readers disagree on where a head with bare LFs or blank-looking lines ends."""
    if head.endswith(b"\r\n\r\n") and not _IRREGULAR_LINE.search(head):
        return head
    lines = _FOLD.sub(b" ", head).splitlines()
    visible = [line for line in lines if line.decode("utf-8", "ignore").strip()]
    return b"\r\n".join(visible) + b"\r\n\r\n"


@lru_cache(maxsize=1024)
def _is_credential(name: bytes) -> bool:
    name = name.strip().lower().replace(b"_", b"-")
    return bool(_CREDENTIAL.search(name)) and not _HARMLESS.search(name)


def _blank_credentials(head: bytes) -> bytes:
    lines = head.split(b"\r\n")
    for number in range(1, len(lines)):
        name, colon, _ = lines[number].partition(b":")
        if colon and _is_credential(name[:_LONGEST_NAME]):
            lines[number] = name + b": " + _REDACTED
    return b"\r\n".join(lines)


def _redact_cookies(match: re.Match[bytes]) -> bytes:
    pairs = (pair.partition(b"=") for pair in match[2].split(b";"))
    return match[1] + b";".join(
        name + b"=" + _REDACTED if equals else _REDACTED for name, equals, _ in pairs
    )
