"""Tell pages from other responses, after the WHATWG MIME Sniffing standard."""

import codecs
import re
from typing import Literal

Kind = Literal["html", "text"]

_HTML_TYPES = {"text/html", "application/xhtml+xml", "application/vnd.wap.xhtml+xml"}
_TEXT_TYPES = {"text/plain", "text/markdown", "text/x-markdown"}
_GENERIC_TYPES = {"*/*", "unknown/unknown", "application/unknown", "application/octet-stream"}
_SNIFFED_BYTES = 1445
_HTML_START = re.compile(
    rb"\s*+(?:<\?xml[^>]*+>\s*+(?=<!doctype html|<html))?"
    rb"<(?:!--|(?:!doctype html|html|head|meta|script|iframe|h1|div|font|table|a|style|title"
    rb"|b|body|br|p)[\s>])",
    re.IGNORECASE,
)
_OTHER_START = re.compile(rb"\s*+<\?xml|%PDF-|%!PS-Adobe-|GIF8[79]a|\xff\xd8\xff")
_TEXT_BYTES = b"\t\n\f\r\x1b" + bytes(range(0x20, 0x100))
_TAG = re.compile(rb"<(?:!doctype|html|head|body|title|meta|div|a href|p>)", re.IGNORECASE)


def sniff_kind(body: bytes, content_type: str) -> Kind | None:
    """Whether a response is an HTML page, plain text, or neither."""
    media_type = content_type.partition(";")[0].partition(",")[0].strip().lower()
    head = body[:_SNIFFED_BYTES].removeprefix(codecs.BOM_UTF8)
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        head = head.decode("utf-16", "replace").encode()
    elif "utf-16" in content_type.lower():
        head = head.replace(b"\0", b"")
    binary = bool(head.translate(None, _TEXT_BYTES))
    if media_type in _HTML_TYPES:
        # A stray control character does not make markup binary.
        is_markup = not binary or head.lstrip().startswith(b"<") or _TAG.search(head)
        return "html" if is_markup and not head.startswith(b"%PDF-") else None
    if media_type in _TEXT_TYPES:
        return None if binary or head.startswith(b"%PDF-") else "text"
    if "/" in media_type and media_type not in _GENERIC_TYPES:
        return None
    if _HTML_START.match(head):
        return "html"
    return None if binary or _OTHER_START.match(head) else "text"
