"""What rendering has shown: where it adds nothing, and what each rendered page last said."""

from __future__ import annotations

from hashlib import sha256

from msgspec import msgpack

from webcrawl.frontier import keys
from webcrawl.frontier.records import encode
from webcrawl.frontier.store import Store

#: The meta key, its value for "only if it is an empty shell", and a rendered response's flag.
RENDER, AUTO, RENDERED = "render", "auto", "rendered"
#: An application is given up after so many pages without a gain, and tried again ever more rarely.
_TRIES, _FIRST_RETRY = 3, 16
#: Any more on one host are judged together.
_APPLICATIONS = 8
_GAINED = -1
_decode = msgpack.Decoder(dict[int, int]).decode


class Count:
    """Names in the crawl's tally, by what came of a page."""

    RENDERED, UNRENDERED, SHELLS = "rendering/pages", "rendering/failed", "rendering/shells"
    NOT_WORTHWHILE = "rendering/not worthwhile"
    FORBIDDEN, WITHHELD = "rendering/forbidden", "rendering/withheld"


class Renderings:
    """An application is the pages of a host that load the same scripts."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def is_worthwhile(self, host_id: bytes, application: int) -> bool:
        """If not, the page is counted towards the next try."""
        counts, application = self._counts(host_id, application)
        fruitless = counts.get(application, 0)
        if fruitless < _TRIES or (fruitless >= _FIRST_RETRY and fruitless.bit_count() == 1):
            return True
        self.learn(host_id, application, gained=False)
        return False

    def learn(self, host_id: bytes, application: int, *, gained: bool) -> None:
        counts, application = self._counts(host_id, application)
        if (fruitless := counts.get(application, 0)) != _GAINED:
            counts[application] = _GAINED if gained else fruitless + 1
            self._store.put(keys.RENDERINGS + host_id, encode(counts))

    def _counts(self, host_id: bytes, application: int) -> tuple[dict[int, int], int]:
        saved = self._store.get(keys.RENDERINGS + host_id)
        counts = _decode(saved) if saved else {}
        return counts, application if application in counts or len(counts) < _APPLICATIONS else 0

    def first_to_show(self, url: str, html: bytes) -> str | None:
        """An earlier URL that was rendered to the very same bytes."""
        key = keys.PAYLOADS + sha256(html).digest() + b"rendering"
        if (saved := self._store.get(key)) is None:
            self._store.put(key, url.encode())
        return saved.decode() if saved and saved.decode() != url else None

    def substance(self, url_key: bytes) -> int | None:
        saved = self._store.get(keys.in_table(keys.RENDERINGS, url_key))
        return int.from_bytes(saved) if saved else None

    def keep_substance(self, url_key: bytes, substance: int) -> None:
        self._store.put(keys.in_table(keys.RENDERINGS, url_key), substance.to_bytes(8))
