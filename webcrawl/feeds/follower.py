"""A crawl's local feeds."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from scrapy import Spider
from scrapy.extensions.feedexport import apply_uri_params
from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object

from webcrawl.errors import UserError
from webcrawl.feeds.options import FeedOptions, complete, format_of, layout_of, path_of
from webcrawl.feeds.state import State
from webcrawl.feeds.writer import Feed


class Feeds:
    """Keeps each feed equal to the committed item log, across stops and crashes.

    `follow` and `close` wait for the disk, and may be called from another thread, one at a time.
    They raise OSError if a write fails; the next call or run then makes up for it.
    """

    def __init__(
        self, folder: Path, feeds: Mapping[str, FeedOptions], settings: BaseSettings, spider: Spider
    ) -> None:
        self.paths: list[Path] = []
        self._state = State(folder)
        self._feeds: list[Feed] = []
        for uri, given in feeds.items():
            options = complete(uri, given, settings)
            kind = format_of(options, settings)
            if kind is None:
                raise UserError(f"The feed {uri} has the unknown format {options['format']!r}.")
            layout = layout_of(options, has_own_encoding="encoding" in given)
            path = path_of(_expand(uri, options, spider, self._state.started))
            try:
                feed = Feed(path.resolve(), kind, layout, options, folder, self._state)
                self._refuse_clash(feed.path, folder.resolve())
                feed.check()
            except OSError as error:
                reason = error.strerror or error
                raise UserError(f"Cannot write the feed {path}: {reason}.") from error
            self.paths.append(path)
            self._feeds.append(feed)

    def follow(self, lengths: Mapping[str, int]) -> None:
        """Add newly committed items to the feeds that can be appended to."""
        for feed in self._feeds:
            if feed.is_live:
                feed.update(lengths, is_last=False)

    def close(self, lengths: Mapping[str, int]) -> None:
        """Bring every feed up to date. One that fails does not stop the others."""
        failures = []
        for feed in self._feeds:
            try:
                feed.update(lengths, is_last=True)
            except (OSError, UserError) as error:
                failures.append(error)
        if failures:
            raise failures[0]
        if self._feeds:
            self._state.save()

    def _refuse_clash(self, path: Path, folder: Path) -> None:
        if any(feed.path == path for feed in self._feeds):
            raise UserError(f"{path} is named as a feed twice.")
        if path == folder / "feeds.json" or path.parent == folder / "items":
            raise UserError(f"The crawl keeps its own data at {path}. Give the feed another path.")


def _expand(uri: str, options: FeedOptions, spider: Spider, started: datetime) -> str:
    if "%(" not in uri:
        return uri
    values: dict[str, Any] = {name: getattr(spider, name, None) for name in dir(spider)}
    values["time"] = started.replace(microsecond=0).isoformat().replace(":", "-")
    values["batch_time"] = started.isoformat().replace(":", "-")
    values["batch_id"] = 1
    if options["uri_params"]:
        values = load_object(options["uri_params"])(values, spider) or values
    try:
        return apply_uri_params(uri, values)
    except KeyError as error:
        raise UserError(f"The feed {uri} names {error}, which the spider does not have.") from None
    except (TypeError, ValueError) as error:
        raise UserError(f"Cannot fill in the feed name {uri}: {error}.") from None
