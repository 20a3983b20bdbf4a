"""Turn a page's bytes into text as a browser does."""

import re

from frostwork.encoding import (
    autodetect_encoding,
    bom_encoding,
    declared_encoding,
    decode,
    resolve_label,
)

from webcrawl.errors import guarded

_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]{1,40})""", re.IGNORECASE | re.ASCII)
_NON_ASCII = re.compile(rb"[\x80-\xff]")
_GUESS_BYTES = 128 * 1024


def decode_page(body: bytes, content_type: str, url: str, *, is_html: bool) -> tuple[str, str]:
    """The text of `body` and the WHATWG name of its encoding, in lower case."""
    if bom := bom_encoding(body):
        encoding, body = bom[0], body[bom[1] :]
    else:
        charset = _CHARSET.search(content_type)
        encoding = (
            (charset and resolve_label(charset[1]))
            # frostwork panics on a body that ends in "<meta".
            or (is_html and guarded(declared_encoding, body + b" "))
            or _guess(body, url)
        )
    return decode(body, encoding), encoding.lower()


def _guess(body: bytes, url: str) -> str:
    """Guessing is slow, so it reads a sample that starts where ASCII ends."""
    if not body.isascii() and (first := _NON_ASCII.search(body)):
        sample = body[max(first.start() - 16, 0) : first.start() + _GUESS_BYTES]
        # A cut character or a stray byte does not stop a page from being UTF-8.
        text = sample.decode(errors="replace")
        broken = text.count("\ufffd")
        sound = len(text) - len(text.encode("ascii", "ignore")) - broken
        return "UTF-8" if sound > 4 * broken else guarded(autodetect_encoding, sample, url=url)
    return guarded(autodetect_encoding, body, url=url)
