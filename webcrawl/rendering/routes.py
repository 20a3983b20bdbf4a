"""Fragments such as `#/items/3` and `#!items`, which name a page of an application."""

import can_ada

_STARTS = ("/", "!")


def route_of(url: str) -> str:
    """The normalised fragment with its `#`, or "" if it names no route but the first."""
    fragment = url.partition("#")[2].strip()
    if not fragment.startswith(_STARTS) or not fragment.strip("/!"):
        return ""
    return can_ada.parse("http://host/#" + fragment.encode(errors="replace").decode()).hash
