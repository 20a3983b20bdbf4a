"""The text of a page: its main content, or failing that all that a reader would see."""

import re
from collections.abc import Callable

from resiliparse.extract.html2text import extract_plain_text

from webcrawl.errors import UserError, guarded, require
from webcrawl.extraction import tokens
from webcrawl.extraction.nesting import (
    BLOCKS,
    FORMATTING,
    MAX_TAGS,
    TABLE_PARTS,
    count_start_tags,
    measure_depth,
)
from webcrawl.extraction.tokens import FLAGS, NAME, NAME_END, OPAQUE, SPACE, TAG_REST, VALUE, until

# A tree is built only within these bounds; past them, tags are simply stripped.
_MAX_CHARS = 4_000_000
_MAX_ELEMENTS = 100_000
_MAX_WORK = 300_000_000  # depth times size, which is what resiliparse's time follows
_CHARS_PER_ELEMENT = 20  # an element costs as much as this much text
_MAX_ATTRIBUTES = 128
_TOO_SHORT_TO_CHECK = 16_000

# Main text shorter than this, and under a tenth of the page's own text, is rejected.
_SHORT_TEXT = 200

_BOILERPLATE = "|".join(
    rf"{name}{NAME_END}{until('/?' + name)}</{name}\s*+>"
    for name in ("nav", "aside", "footer", "svg")
)
_UNSEEN = re.compile(rf"<(?=[!?stin])(?:{OPAQUE})", FLAGS)
_UNSEEN_OR_BOILERPLATE = re.compile(rf"<(?=[!?stinaf])(?:{OPAQUE}|{_BOILERPLATE})", FLAGS)

# A parser copies an unclosed formatting element or anchor into every later paragraph, and
# takes quadratic time over a select's options.
_COSTLY = rf"(?:{'|'.join(sorted(FORMATTING))}|select){NAME_END}"
_COSTLY_START = re.compile(rf"<{_COSTLY}", FLAGS)
_COSTLY_END = re.compile(rf"</{_COSTLY}", FLAGS)
_HEAVY_ANCHOR = re.compile(
    rf"""<a{NAME_END}(?!(?: [\w-]{{1,32}}="[^"]{{0,256}}+"){{0,6}}>){TAG_REST}""",
    FLAGS,
)
_ATTRIBUTE = rf"[{SPACE}/]*+[^{SPACE}/>][^{SPACE}/>=]*+[{SPACE}]*+(?:{VALUE}|)"
_MODEST_TAGS = re.compile(
    rf"(?:[^<]++|<{NAME}(?:{_ATTRIBUTE}|(?!)){{0,{_MAX_ATTRIBUTES}}}+[{SPACE}/]*+(?:>|\Z)"
    rf"|<(?![a-z])|(?!))*+",
    FLAGS,
)
_ROOT = re.compile(rf"<(?:html|body){NAME_END}", FLAGS)  # a parser merges repeats' attributes

_BREAKING = "|".join(["p", "br", "hr", *sorted(BLOCKS | TABLE_PARTS)])
_LINE_BREAKS = re.compile(rf"</?(?=[a-z])(?:{_BREAKING}){NAME_END}{TAG_REST}", FLAGS)
_TAG = re.compile(rf"<[a-z/!]{TAG_REST}", FLAGS)
_SPACES = re.compile(r"  +")
_CHUNK = 500_000


def page_text(html: str, extractor: str) -> str:
    """The main text of `html`, or all its visible text if it has no plausible main text."""
    main = find_extractor(extractor)(html)
    if len(main) >= _SHORT_TEXT:
        return main
    if main and len(main) * 10 >= len(_visible_text(_drop(_UNSEEN_OR_BOILERPLATE, html))):
        return main
    return _visible_text(_drop(_UNSEEN, html))


def find_extractor(name: str) -> Callable[[str], str]:
    """The main-text extractor called `name`. Raises UserError if it cannot be used."""
    if name == "fast":
        return _fast_main_text
    if name != "precise":
        raise UserError(f"Unknown text extractor {name!r}: choose 'fast' or 'precise'.")
    require("precise", "trafilatura")
    import trafilatura

    def precise_main_text(html: str) -> str:
        if not _affordable(_drop(_UNSEEN, html)):
            return ""
        return trafilatura.extract(html, fast=True, include_comments=False) or ""

    return precise_main_text


def _fast_main_text(html: str) -> str:
    # Cutting out what is never main text is several times cheaper than parsing it.
    return _tree_text(_drop(_UNSEEN_OR_BOILERPLATE, html), main_content=True) or ""


def _visible_text(html: str) -> str:
    text = _tree_text(html, main_content=False)
    return _strip_tags(html) if text is None else text


def _drop(pattern: re.Pattern[str], html: str) -> str:
    def unless_in_attribute(found: re.Match[str]) -> str:
        start = found.start()
        before = html[html.rfind(">", 0, start) + 1 : start]
        return found[0] if "=" in before.rpartition("<")[2] and "<" in before else " "

    return pattern.sub(unless_in_attribute, html, MAX_TAGS)


def _tree_text(html: str, *, main_content: bool) -> str | None:
    """None if a tree would cost too much."""
    if len(html) > _MAX_CHARS:
        return None
    html = _COSTLY_END.sub("</span", _COSTLY_START.sub("<span", _HEAVY_ANCHOR.sub("<a>", html)))
    if not _affordable(html):
        return None
    return guarded(
        extract_plain_text,
        html,
        main_content=main_content,
        list_bullets=False,
        alt_texts=False,
        comments=False,
        post_meta=False,
    ).strip()


def _affordable(html: str) -> bool:
    elements = html.count("<")  # a bound, which settles all but the largest pages
    if elements > _depth_allowed(html, elements):
        elements = count_start_tags(html)
    if len(html) > _MAX_CHARS or elements > _MAX_ELEMENTS:
        return False
    if len(html) > _TOO_SHORT_TO_CHECK and (
        not _MODEST_TAGS.fullmatch(html) or len(_ROOT.findall(html)) > 32
    ):
        return False
    depth = _depth_allowed(html, elements)
    return elements <= depth or measure_depth(html, depth) <= depth


def _depth_allowed(html: str, elements: int) -> int:
    return _MAX_WORK // (len(html) + elements * _CHARS_PER_ELEMENT + 1)


def _strip_tags(html: str) -> str:
    """Visible text in linear time, a piece at a time to keep the memory small."""
    pieces = []
    start = 0
    while start < len(html):
        end = html.find("<", start + _CHUNK)
        if end < 0:
            end = len(html)
        piece = _TAG.sub("", _LINE_BREAKS.sub("\n", html[start:end].replace("\n", " ")))
        lines = tokens.decode_entities(piece).split("\n")
        pieces.append("\n".join(filter(None, map(str.strip, lines))))
        start = end
    return _SPACES.sub(" ", "\n".join(filter(None, pieces)))
