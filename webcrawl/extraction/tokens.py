"""Patterns that follow the HTML tokenizer, for the checks that must run before a parser does.

None fails after a long scan, so all take linear time: an open construct ends with the page.
"""

import re
from html import unescape

FLAGS = re.IGNORECASE | re.ASCII
SPACE = r"\t\n\f\r "
NAME = rf"[a-z][^{SPACE}/>]*+"
NAME_END = rf"(?![^{SPACE}/>])"
VALUE = rf"""=[{SPACE}]*+(?:"[^"]*+"?|'[^']*+'?|[^{SPACE}>]*+)"""
TAG_REST = rf"(?:[^>=]++|{VALUE})*+>?"


def until(tag: str) -> str:
    """A pattern for everything before `<tag`, or else to the end of the page."""
    # The failing alternative works round a fault in possessive groups before Python 3.11.5.
    return rf"[^<]*+(?:<(?!{tag}{NAME_END})[^<]*+|(?!))*+"


# What follows the "<" of a comment, or of an element whose content is neither markup nor shown.
OPAQUE = "|".join(
    [
        r"!--(?:-?>|(?s:.*?)(?:--!?>|\Z))",
        r"(?:\?|!(?!doctype))[^>]*+>?",
        *(
            rf"{name}{NAME_END}{until('/' + name)}(?:<[^>]*+>?)?"
            for name in ("script", "style", "title", "textarea", "iframe", "noframes", "noembed")
        ),
    ]
)

# Group 1 is the tag's name, with "/" before it in an end tag.
TOKEN = re.compile(rf"<(?=[a-z/!?])(?:{OPAQUE}|(/?{NAME}){TAG_REST}|![^>]*+>?)", FLAGS)

_ATTRIBUTE = re.compile(rf"([^{SPACE}/>=]++)[{SPACE}]*+({VALUE})?")
_CLOSED_REFERENCE = re.compile(r"&#?\w{1,32};")
_ENDLESS_NUMBER = re.compile(r"&#[0-9]{100,};?")  # unescape() raises on these


def decode_entities(text: str) -> str:
    return unescape(_ENDLESS_NUMBER.sub("", text)) if "&" in text else text


def decode_attribute(value: str) -> str:
    """Only references with a semicolon, so that "?a=1&copy=2" stays as it is."""
    return _CLOSED_REFERENCE.sub(lambda found: unescape(found[0]), value) if "&" in value else value


def read_attributes(tag_rest: str) -> dict[str, str]:
    """By lower-case name. Of a repeated attribute, the first counts."""
    found: dict[str, str] = {}
    for name, assigned in _ATTRIBUTE.findall(tag_rest):
        value = assigned[1:].lstrip()
        if value[:1] in ("'", '"'):
            value = value[1:].removesuffix(value[0])
        found.setdefault(name.lower(), decode_attribute(value))
    return found
