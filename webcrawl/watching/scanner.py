"""Reads a crawl's new items, and raises the alerts that they call for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import starmap
from typing import NamedTuple
from uuid import UUID, uuid5

from msgspec import Struct, msgpack

from webcrawl.display import counted, printable, public, timestamp
from webcrawl.errors import UserError
from webcrawl.extraction.changes import changed_passages
from webcrawl.reading import Crawl, Cursor, Item
from webcrawl.reading.catalogue import url_key
from webcrawl.reading.sources import Line
from webcrawl.search.schema import body_of
from webcrawl.urls import canonical, normalize
from webcrawl.watching.copies import Copies
from webcrawl.watching.queries import Queries
from webcrawl.watching.records import Alert, Finding, Passage, Watch, bracketed
from webcrawl.watching.store import Store

_BATCH_ITEMS, _BATCH_BYTES = 2000, 16 << 20
_LONGEST_TITLE, _LONGEST_OPENING, _CHANGES_SHOWN = 200, 300, 10
_EVENTS = {"query": "match", "text": "copy"}


class _Entry(NamedTuple):
    line: Line
    item: Item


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


class Scanner:
    """Its caller holds the watcher's lock. Watches may be added and removed while it runs."""

    def __init__(self, crawl: Crawl, store: Store, warn: Callable[[str], None]) -> None:
        self._crawl, self._store, self._warn = crawl, store, warn
        self._watches: dict[int, Watch] = {}
        self._finders: list[Queries | Copies] = []
        self._by_url: dict[str, set[int]] = {}
        # These two belong to the batch that is being scanned.
        self._cursors: dict[int, Cursor] = {}
        self._memories: dict[tuple[int, int], bytes] = {}

    def scan(self) -> bool:
        """Take in one batch, and tell whether there was any."""
        self._cursors, self._memories = self._store.cursors(), {}
        if self._cursors.keys() != self._watches.keys():
            self._load()
        entries, reached = self._read()
        if not reached:
            return False
        alerts = [*self._changes(entries), *self._matches(entries)]
        cursors = {
            watch_id: {**old, **{file: max(n, old.get(file, 0)) for file, n in reached.items()}}
            for watch_id, old in self._cursors.items()
        }
        self._store.advance(cursors, self._memories, alerts)
        return True

    def _load(self) -> None:
        listings = self._store.listings()
        self._watches = {key: watch for key, watch, _ in listings if key in self._cursors}
        self._cursors = {watch_id: self._cursors[watch_id] for watch_id in self._watches}
        kinds: dict[str, dict[int, Watch]] = defaultdict(dict)
        for watch_id, watch in self._watches.items():
            kinds[watch.kind][watch_id] = watch
        self._finders = [Queries(kinds["query"]), Copies(kinds["text"])]
        self._by_url = {}
        for watch_id, watch in kinds["url"].items():
            for url in watch.subject.split():
                self._by_url.setdefault(_loose_url(url), set()).add(watch_id)

    def _read(self) -> tuple[list[_Entry], dict[str, int]]:
        """A batch, from the cursor that is furthest behind, and how far it got in each file."""
        entries: list[_Entry] = []
        reached: dict[str, int] = {}
        if not (cursors := self._cursors.values()):
            return entries, reached
        after = {file: min(one.get(file, 0) for one in cursors) for file in next(iter(cursors))}
        size = 0
        for line in self._crawl.lines(after=after):
            reached[line.file] = line.offset + len(line.data)
            try:
                entries.append(_Entry(line, line.item()))
            except UserError as error:
                self._warn(f"{error}. That item is skipped")
            size += len(line.data)
            if len(entries) >= _BATCH_ITEMS or size >= _BATCH_BYTES:
                break
        # When a host has moved between workers, its versions are in several logs.
        return sorted(entries, key=lambda entry: entry.item.string("fetched_at")), reached

    def _is_new_to(self, watch_id: int, entry: _Entry) -> bool:
        (line, item), watch = entry, self._watches[watch_id]
        if line.offset < self._cursors[watch_id].get(line.file, 0):
            return False
        if watch.past or line.source.id in watch.sources:
            return True
        return (item.string("fetched_at") or watch.added_at) >= watch.added_at

    def _changes(self, entries: Sequence[_Entry]) -> Iterator[Alert]:
        for entry in entries if self._by_url else ():
            item = entry.item
            for watch_id in sorted(self._by_url.get(_loose_url(item.url), ())):
                if item.kind == "item" or not self._is_new_to(watch_id, entry):
                    continue
                last, now = self._last_version(watch_id, item), Version.of(item)
                if last and now.fetched_at < last.fetched_at:
                    continue
                yield self._alert(watch_id, entry, *_compare(last, item, now))
                if last and now.gone:
                    now.text = last.text
                self._memories[watch_id, url_key(item.url)] = msgpack.encode(now)

    def _last_version(self, watch_id: int, item: Item) -> Version | None:
        if memory := self._memory(watch_id, item):
            return msgpack.decode(memory, type=Version)
        self._crawl.catalogue.refresh()
        earlier = self._version_before(item)
        return Version.of(earlier) if earlier else None

    def _matches(self, entries: Sequence[_Entry]) -> Iterator[Alert]:
        found = [
            (entries[place], watch_id, finding)
            for (place, watch_id), finding in self._find([entry.item for entry in entries]).items()
            if self._is_new_to(watch_id, entries[place])
        ]
        self._note_earlier_matches(found)
        for entry, watch_id, finding in found:
            memory = self._memory(watch_id, entry.item)
            known = msgpack.decode(memory, type=set[int]) if memory else set()
            if len(new := finding.marks - known) >= finding.least:
                self._memories[watch_id, url_key(entry.item.url)] = msgpack.encode(known | new)
                event = _EVENTS[self._watches[watch_id].kind]
                yield self._alert(watch_id, entry, event, *finding.describe(new))

    def _find(self, items: Sequence[Item]) -> Mapping[tuple[int, int], Finding]:
        """By the place of the item and the id of the watch, in that order."""
        found = {(n, key): one for finder in self._finders for n, key, one in finder.find(items)}
        return {key: found[key] for key in sorted(found)}

    def _note_earlier_matches(self, found: Sequence[tuple[_Entry, int, Finding]]) -> None:
        """Note what changed documents already had before a watch was added."""
        firsts: dict[tuple[int, int], Item] = {}
        for (_, item), watch_id, _ in found:
            firsts.setdefault((watch_id, url_key(item.url)), item)
        unknown = {
            key: item
            for key, item in firsts.items()
            if item.fields.get("change") == "changed"
            and not self._watches[key[0]].past
            and self._memory(key[0], item) is None
        }
        if not unknown:
            return
        self._crawl.catalogue.refresh()
        items = {id(item): item for item in unknown.values()}.values()
        pairs = [(item, old) for item in items if (old := self._version_before(item))]
        for (place, watch_id), finding in self._find([old for _, old in pairs]).items():
            item = pairs[place][0]
            if unknown.get(key := (watch_id, url_key(item.url))) is item:
                self._memories[key] = msgpack.encode(finding.marks)

    def _version_before(self, item: Item) -> Item | None:
        limit = 4
        while True:
            latest = self._crawl.catalogue.of_url(item.url, limit)
            if item in latest[:-1]:
                return latest[latest.index(item) + 1]
            if len(latest) < limit:
                return None
            limit *= 4

    def _memory(self, watch_id: int, item: Item) -> bytes | None:
        key = watch_id, url_key(item.url)
        return self._memories.get(key) or self._store.memory(*key)

    def _alert(
        self, watch_id: int, entry: _Entry, event: str, summary: str, passages: list[Passage]
    ) -> Alert:
        line, item = entry
        passages = [[(role, printable(text)) for role, text in one if text] for one in passages]
        passages = [*filter(None, passages)]
        url = normalize(item.url)
        return Alert(
            id=str(uuid5(UUID(self._store.id), f"{watch_id} {line.file} {line.offset}")),
            watch=watch_id,
            watch_name=self._watches[watch_id].name,
            event=event,
            url=printable(public(url)) if url else "",
            title=printable(item.title[:_LONGEST_TITLE]),
            fetched_at=item.string("fetched_at") or None,
            raised_at=timestamp(),
            summary=printable(summary),
            snippet="\n".join("".join(starmap(bracketed, one)) for one in passages),
            passages=passages,
        )


def _loose_url(url: str) -> str:
    """The same for the spellings that sites redirect between: scheme, www. and a closing slash."""
    path, mark, query = canonical(url).partition("://")[2].partition("?")
    return path.removeprefix("www.").rstrip("/") + mark + query


def _compare(last: Version | None, item: Item, now: Version) -> tuple[str, str, list[Passage]]:
    """The event, its summary, and the passages to show."""
    if item.gone:
        status = item.fields.get("status")
        return "gone", f"It {'has moved' if status in (301, 308) else 'is gone'} ({status})", []
    if last is None:
        opening = now.text[:_LONGEST_OPENING] + " …" * (len(now.text) > _LONGEST_OPENING)
        return "new", "It has been fetched for the first time", [[("same", opening)]]
    differences, more = changed_passages(last.text, now.text)
    passages = [[(role, text) for role, text in one] for one in differences[:_CHANGES_SHOWN]]
    if last.gone:
        return "new", "It is back", passages
    if not passages:
        detail = "A link, an image or a detail outside its text"
        return "changed", f"{detail if item.kind == 'page' else 'The file'} has changed", []
    count = len(differences) + more
    return "changed", f"It has changed in {counted(count, 'place')}", passages
