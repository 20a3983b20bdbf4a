"""Images, video and PDF in a `broad` crawl."""

from __future__ import annotations

from webcrawl.arguments import choice
from webcrawl.components.seeded import SeededSpider
from webcrawl.errors import UserError
from webcrawl.features.base import Feature

KINDS = ("images", "video", "pdf")


def wanted_kinds(value: str | None) -> frozenset[str]:
    if value is None:
        return frozenset(KINDS)
    words = value.replace(",", " ").split() or [value]
    chosen = frozenset(choice("media", word, (*KINDS, "none")) for word in words)
    if "none" in chosen and len(chosen) > 1:
        raise UserError(f"media cannot be {value!r}: none goes with nothing else")
    return chosen - {"none"}


class Media(Feature):
    argument_names = ("media",)

    def __init__(self, spider: SeededSpider) -> None:
        super().__init__(spider)
        self._wanted = wanted_kinds(spider.arguments.get("media"))
