"""`spider.state` under JOBDIR, committed with the crawl and without pickle."""

from __future__ import annotations

import logging

from scrapy import Spider, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured

from webcrawl.components.codec import UnstorableError, decode_value, encode_value
from webcrawl.components.session import Component

logger = logging.getLogger(__name__)


class SpiderState(Component):
    def __init__(self, crawler: Crawler) -> None:
        if not crawler.settings["JOBDIR"]:
            raise NotConfigured
        super().__init__(crawler)
        self._reported = False
        crawler.signals.connect(self._load, signals.spider_opened)

    async def _load(self, spider: Spider) -> None:
        saved = self._session.notes.get("spider state")
        spider.state = decode_value(saved) if saved else {}
        self._spider = spider
        self._session.hooks.save.append(self._save)
        await self._crawler.signals.send_catch_log_async(
            signals.spider_state_loaded, state=spider.state
        )

    def _save(self) -> None:
        state = self._spider.state
        self._crawler.signals.send_catch_log(signals.spider_state_saving, state=state)
        try:
            self._session.notes["spider state"] = encode_value(state)
        except UnstorableError as error:
            if not self._reported:
                logger.error("spider.state cannot be saved: %s", error)
            self._reported = True
