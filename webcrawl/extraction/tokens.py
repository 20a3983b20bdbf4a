"""Patterns that follow the HTML tokenizer, for the checks that must run before a parser does.

None fails after a long scan, so all take linear time: an open construct ends with the page.
"""

import re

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
