"""What has happened to a watched URL."""

from __future__ import annotations

from msgspec import Struct

from webcrawl.display import counted
from webcrawl.extraction.changes import changed_passages
from webcrawl.reading import Item
from webcrawl.search.schema import body_of
from webcrawl.urls import canonical
from webcrawl.watching.records import Passage

_SHOWN, _OPENING = 10, 300


class Version(Struct):
    """A document as a watch last saw it. One that is gone keeps its last text."""

    fetched_at: str
    text: str
    gone: bool = False

    @classmethod
    def of(cls, item: Item) -> Version:
        body = body_of(item)
        text = body if body.startswith(item.title) else f"{item.title}\n{body}"
        return cls(item.string("fetched_at"), text, item.gone)


def loose_url(url: str) -> str:
    """The same for the spellings that sites redirect between: scheme, www. and a closing slash."""
    path, mark, query = canonical(url).partition("://")[2].partition("?")
    return path.removeprefix("www.").rstrip("/") + mark + query


def compare(last: Version | None, item: Item, now: Version) -> tuple[str, str, list[Passage]]:
    """The event, its summary, and the passages to show."""
    if item.gone:
        status = item.fields.get("status")
        return "gone", f"It {'has moved' if status in (301, 308) else 'is gone'} ({status})", []
    if last is None:
        opening = now.text[:_OPENING] + " …" * (len(now.text) > _OPENING)
        return "new", "It has been fetched for the first time", [[("same", opening)]]
    differences, more = changed_passages(last.text, now.text)
    passages = [[(role, text) for role, text in one] for one in differences[:_SHOWN]]
    if last.gone:
        return "new", "It is back", passages
    if not passages:
        detail = "A link, an image or a detail outside its text"
        return "changed", f"{detail if item.kind == 'page' else 'The file'} has changed", []
    count = len(differences) + more
    return "changed", f"It has changed in {counted(count, 'place')}", passages
