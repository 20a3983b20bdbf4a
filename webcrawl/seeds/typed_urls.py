"""URLs as people type them: without a scheme, in quotes, several in a row."""

from __future__ import annotations

import re

from webcrawl.urls import normalize

# With the marks that right-to-left editors leave around a URL.
PADDING = " \t\r\n\xa0\ufeff\u200b\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2069"
FILE_ENDINGS = (
    "txt|text|csv|tsv|tab|gz|bz2|xz|zst|list|lst|urls|seeds|dat|log|json|jsonl|jl|xml|xlsx?|ods"
    "|toml|ya?ml|docx?|pdf|s?html?|php|aspx?|jsp|jpe?g|png|gif"
)

HTTP = re.compile(r"https?://", re.I)
_OTHER_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*://|(?:mailto|javascript|data|tel|file):", re.I)
_BARE = re.compile(
    r"(?://)?(?:(?P<local>(?:\d{1,3}\.){3}\d{1,3}|\[[0-9a-f:.]+\]|(?:[\w-]++\.)*localhost)"
    rf"|(?:[\w\u200c-]++\.)+(?!(?:{FILE_ENDINGS})(?![\w-]))(?:xn--[\w-]+|[^\W\d_]{{2,}})\.?"
    r"|[a-z][\w-]*+(?=:\d))(?::(?P<port>\d{1,5}))?(?:[/?#]\S*)?",
    re.I,
)
_FILE_NAME = re.compile(rf"(?:[./~\\]|[a-z]:\\).*|[^/]*\.(?:{FILE_ENDINGS})|[^.:]+/.*", re.I | re.S)
_BAD_HOST = re.compile(r"https?://(?:[^/@]*@)?+[^/]*[,;\"'*]|https?://https?/")
_UNUSABLE = re.compile("[\0-\x1f\x7f\ufffd]")
_USERINFO = re.compile(r"(?<=//)[^/\s]*@")
HAS_PATH = re.compile(r"[^/?]*+(?://[^/?]*+)?+[/?]")
_WELL_KNOWN_DOMAIN = re.compile(r"[^/]*\.(?:com|org|net|edu|gov|io|ir)(?:[:/]|$)", re.I)


def to_url(text: str) -> str | None:
    """The normalised URL that a person means by `text`, which may lack its scheme."""
    text = text.strip(PADDING)
    if text[:1] + text[-1:] in ('""', "''", "<>"):
        text = text[1:-1].strip(PADDING)
    if not HTTP.match(text):
        bare = _BARE.fullmatch(text)
        if not bare:
            return None
        is_plain = bare["port"] != "443" if bare["port"] else bare["local"]
        text = ("http://" if is_plain else "https://") + text.removeprefix("//")
    url = None if _UNUSABLE.search(text) else normalize(text)
    return url if url and not _BAD_HOST.match(url) else None


def why_not(text: str) -> str:
    text = text.strip(PADDING)
    if "\ufffd" in text:
        return "not UTF-8 text"
    if HTTP.match(text):
        return "not a valid URL"
    if _OTHER_SCHEME.match(text):
        return "only http and https can be crawled"
    return "not a URL or a domain" if text else "the URL column is empty"


def shown(text: str) -> str:
    """Short, quoted, and safe for a terminal and a log."""
    text = _USERINFO.sub("", text[:1000].strip())
    return repr(text if len(text) <= 100 else text[:100] + "…")


def looks_like_file(text: str) -> bool:
    return bool(_FILE_NAME.fullmatch(text)) and not to_url(text)


def split_list(text: str) -> list[str]:
    """Split at the commas between URLs, and not at those inside a path or a query."""
    groups: list[list[str]] = []
    for piece in re.sub(r"\s(?=https?://)|\n", ", ", text).split(","):
        if groups and _continues(groups[-1], piece):
            groups[-1].append(piece)
        else:
            groups.append([piece])
    parts = (",".join(group).strip(PADDING).rstrip(",") for group in groups)
    return [part for part in parts if part]


def _continues(group: list[str], piece: str) -> bool:
    start = group[0].strip()
    if not HAS_PATH.match(start) or piece[:1].isspace() or _OTHER_SCHEME.match(piece):
        return False
    if "?" in start or "?" in group[-1] or not to_url(piece):
        return True
    is_next = group[-1].endswith("/") or not HTTP.match(start) or _WELL_KNOWN_DOMAIN.match(piece)
    return not is_next
