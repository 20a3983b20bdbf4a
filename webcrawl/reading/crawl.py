"""One crawl, in one folder or in those of several nodes."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from webcrawl.errors import UserError
from webcrawl.exchange import WarcPosition
from webcrawl.reading.catalogue import Catalogue
from webcrawl.reading.derived import derived_folder
from webcrawl.reading.records import MAX_BODY, Item, StoredPage
from webcrawl.reading.sources import Cursor, Line, Source, iter_lines
from webcrawl.seeds.typed_urls import to_url
from webcrawl.storage.links import PageLinks, iter_links
from webcrawl.urls import normalize, route_of

_MOST_REDIRECTS = 20
_BATCH_BYTES = 16 << 20


class Crawl:
    """Each call sees what was committed when it was made. Threads may share an instance."""

    def __init__(self, *folders: str | Path) -> None:
        if not folders:
            raise UserError("Name at least one crawl folder")
        by_id: dict[str, Source] = {}
        for source in map(Source, folders):
            if (first := by_id.setdefault(source.id, source)).path != source.path:
                raise UserError(f"{first.path} and {source.path} are copies of one crawl folder")
        self.sources = sorted(by_id.values(), key=lambda source: (source.created_at, source.id))

    @cached_property
    def index_folder(self) -> Path:
        """Holds what is derived from the logs. It is made on first use."""
        return derived_folder(self.sources)

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.sources, self.index_folder)

    def cursor(self) -> dict[str, int]:
        """The end of what is committed now."""
        return {file: n for source in self.sources for file, n in source.cursor().items()}

    def lines(self, *, latest: bool = False, after: Cursor | None = None) -> Iterator[Line]:
        """As `items`, without decoding them."""
        if latest:
            return self.catalogue.latest_lines(after or {}, self.catalogue.refresh())
        return iter_lines(self.sources, after or {}, self.cursor())

    def items(self, *, latest: bool = False, after: Cursor | None = None) -> Iterator[Item]:
        """In the order of each log. `latest` leaves out documents that later ones replace."""
        return map(Line.item, self.lines(latest=latest, after=after))

    def batches(
        self, after: Cursor | None = None, size: int = 1000
    ) -> Iterator[tuple[list[Item], dict[str, int]]]:
        """The items past a cursor, in lists, each with the cursor from which to go on."""
        cursor, size_read = dict(after or {}), 0
        batch: list[Item] = []
        for line in self.lines(after=after):
            batch.append(line.item())
            cursor[line.file] = line.offset + len(line.data)
            size_read += len(line.data)
            if len(batch) >= size or size_read >= _BATCH_BYTES:
                yield batch, dict(cursor)
                batch, size_read = [], 0
        if batch:
            yield batch, cursor

    def links(self) -> Iterator[PageLinks]:
        """Each page's links with their anchor text. A page that has changed comes again."""
        for source in self.sources:
            yield from iter_links(source.path, source.committed().lengths)

    def item(self, url: str) -> Item | None:
        """The latest item for a URL."""
        return next(iter(self._items_of(url, 1)), None)

    def history(self, url: str) -> list[Item]:
        """Every item for a URL, the earliest first."""
        return self._items_of(url, -1)[::-1]

    def newest(self, kind: str, *, limit: int = 50, offset: int = 0) -> list[Item]:
        """The latest items of a kind, the last one logged first."""
        self.catalogue.refresh()
        return self.catalogue.newest(kind, limit, offset)

    def count(self, kind: str) -> int:
        """How many `newest` has to give."""
        self.catalogue.refresh()
        return self.catalogue.count(kind)

    def page(self, url: str | Item, *, max_body: int = MAX_BODY) -> StoredPage | None:
        """The last response stored for a URL, or the very one that an item was made from.

        Redirects are followed as far as the archive has their targets.
        """
        if isinstance(url, Item):
            if position := url.position:
                return StoredPage.read(url.folder, position, max_body)
            url = url.url
        page, target = None, to_url(url)
        for _ in range(_MOST_REDIRECTS):
            if not target or not (place := self._archived(target)):
                break
            page = StoredPage.read(*place, max_body)
            location = page.header("location") if 300 <= page.status < 400 else None
            target = location and normalize(location, target)
        return page

    def _items_of(self, url: str, limit: int) -> list[Item]:
        self.catalogue.refresh()
        address, written = to_url(url), url.encode(errors="replace").decode()
        routed = address and address + route_of(url)
        spellings = filter(None, dict.fromkeys([routed, address, written]))
        return next(filter(None, (self.catalogue.of_url(one, limit) for one in spellings)), [])

    def _archived(self, url: str) -> tuple[Path, WarcPosition] | None:
        if (item := self.item(url)) and (position := item.position):
            return item.folder, position
        # Redirects, errors and the pages of mining spiders are known only to the frontier.
        from webcrawl.frontier.history import History

        found = []
        for source in self.sources:
            with History(source.folder) as history:
                if (known := history.find(url)) and known.record.archived:
                    found.append((known.record.fetched_at, source.path, known.record.archived))
        return max(found)[1:] if found else None
