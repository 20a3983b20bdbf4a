"""Tells an empty shell, which a script is to fill, from a page that has its content."""

import re

from xxhash import xxh3_64_intdigest

from webcrawl.extraction.page import Document
from webcrawl.extraction.tokens import FLAGS, NAME_END, OPAQUE, TAG_REST, until

#: A page with more text than this, menus and all, need not be looked at.
MOST_TEXT = 600

#: A shell's text outside its menus: "Loading…", or a heading too if it has a mount point.
_EMPTY_TEXT, _SHORT_TEXT = 30, 200
_MOST_LINKS = 8
_NEW_WORDS = 3
_MOST_TAGS = 5000

_BOILERPLATE = "|".join(
    rf"{name}{NAME_END}{until('/?' + name)}</{name}\s*+>"
    for name in ("nav", "header", "footer", "aside", "svg", "title", "noscript", "template")
)
_PIECE = re.compile(rf"<(?:{_BOILERPLATE}|{OPAQUE})|(<[a-z/!]{TAG_REST})|([^<]++)", FLAGS)
_SCRIPT = re.compile(rf"<script{NAME_END}(?![^<>]{{0,200}}/(?:ld\+)?json)({TAG_REST})", FLAGS)
_SOURCE = re.compile(r"""\bsrc\s*+=\s*+["']?([^"'?\s>]++)""", FLAGS)
_LINK = re.compile(rf"<a{NAME_END}", FLAGS)
_MOUNT_POINT = re.compile(
    r"<(?:(?:div|section|ul|tbody)\s(?=[^<>]{0,200}\b(?:id=|[nu][gi]-view))|main\b|[a-z]++-)"
    r"[^<>]{0,300}+>\s*+(?:loading[^<]{0,20}+)?</"
    r"|<noscript>[^<]{0,100}(?:<[^<>]{0,200}>[^<]{0,100})?(?:javascript|جاوا)",
    FLAGS,
)


def is_shell(html: str) -> bool:
    """Whether it has a script, and next to nothing of its own to read or to follow."""
    characters = links = 0
    for number, piece in enumerate(_PIECE.finditer(html)):
        if piece[2]:
            characters += len(piece[2].strip())
        elif piece[1] and _LINK.match(piece[1]):
            links += 1
        if characters > _SHORT_TEXT or links > _MOST_LINKS or number > _MOST_TAGS:
            return False
    if not _SCRIPT.search(html):
        return False
    return characters <= _EMPTY_TEXT or bool(_MOUNT_POINT.search(html))


def application_of(html: str) -> int:
    """Equal for the pages that load the same scripts."""
    sources = {found[1] for tag in _SCRIPT.findall(html) if (found := _SOURCE.search(tag))}
    return xxh3_64_intdigest(" ".join(sorted(sources)).encode(errors="replace"))


def has_gained(before: Document, after: Document) -> bool:
    new_words = set(after.text().split()) - set(before.text().split())
    return len(new_words) >= _NEW_WORDS or not set(after.hrefs) <= set(before.hrefs)
