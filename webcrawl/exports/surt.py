"""The sort key under which replay tools look a URL up: `org,example)/path?a=1&b=2`."""

from __future__ import annotations

import re
import string
from urllib.parse import quote_from_bytes, unquote_to_bytes, urlsplit

_SAFE = string.punctuation.replace("#", "").replace("%", "")
_WWW = re.compile(r"^www\d*\.")
_DEFAULT_PORTS = {"http": 80, "https": 443}
_MOST_ESCAPINGS = 16
_SESSION_IN_PATH = re.compile(
    r"(?<=/)\((?:(?:[a-z]\([0-9a-z]{24}\))+|[0-9a-z]{24})\)/(?=.{1,999}\.aspx)"
)
_SESSION_IN_QUERY = re.compile(
    r"(?:(?:jsessionid|phpsessid|sid)=[0-9a-z]{32}|aspsessionid[a-z]{8}=[a-z]{24}"
    r"|cfid=[^&]{1,100}+&cftoken=[^&]+)(?:&|$)"
)


def surt(url: str, method: str = "GET") -> str:
    parts = urlsplit(url)
    host = _WWW.sub("", (parts.hostname or "").strip("."))
    key = ",".join(reversed(host.split(".")))
    if parts.port and parts.port != _DEFAULT_PORTS.get(parts.scheme):
        key += f":{parts.port}"
    segments: list[str] = []
    for segment in _SESSION_IN_PATH.sub("", _respelled(parts.path)).split("/"):
        if segment == ".." and segments:
            segments.pop()
        elif segment not in ("", "."):
            segments.append(segment)
    query = _SESSION_IN_QUERY.sub("", _respelled(parts.query))
    if method != "GET":  # so that its answer is not replayed for a GET
        query = f"{query}&__wb_method={_respelled(method)}".removeprefix("&")
    query = "&".join(sorted(query.split("&"), key=lambda pair: pair.split("=", 1)))
    return f"{key})/{'/'.join(segments)}{'?' if query else ''}{query}"


def _respelled(text: str) -> str:
    """Lower case, with only the escapes that are needed."""
    data = text.encode()
    for _ in range(_MOST_ESCAPINGS):
        if data == (data := unquote_to_bytes(data)):
            break
    return quote_from_bytes(data, _SAFE).lower()
