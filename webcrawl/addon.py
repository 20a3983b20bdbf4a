"""Puts webcrawl's components in place of Scrapy's, in this project or any other."""

from __future__ import annotations

import asyncio
import re
from tempfile import TemporaryDirectory
from typing import Any

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings, Settings, default_settings
from scrapy.utils.reactor import is_reactor_installed

from webcrawl import __version__, defaults
from webcrawl.cluster.scrapy_redis import replace_scrapy_redis
from webcrawl.components.internals import launch
from webcrawl.components.seeded import SeededSpider, feature_classes
from webcrawl.components.session import Component
from webcrawl.components.startup import options, saved_settings, setting_checks
from webcrawl.components.startup.error_reports import report_user_errors
from webcrawl.components.startup.opening import folder_for
from webcrawl.errors import UserError
from webcrawl.feeds.options import split_feeds

_OURS = "webcrawl.components."
_DOWNLOAD = "scrapy.downloadermiddlewares."

#: Stock components and what takes their place. None: the downloader or the scheduler does it.
_MIDDLEWARES: dict[str, str | None] = {
    _DOWNLOAD + "robotstxt.RobotsTxtMiddleware": None,
    _DOWNLOAD + "stats.DownloaderStats": _OURS + "sender.DownloaderStats",
    _DOWNLOAD + "redirect.RedirectMiddleware": _OURS + "internals.redirects.RedirectMiddleware",
    _DOWNLOAD + "cookies.CookiesMiddleware": _OURS + "cookies.CookiesMiddleware",
}
#: For our own spiders. An ordinary one keeps these, as its middlewares count on their order.
_DONE_BY_THE_DOWNLOADER = (
    _DOWNLOAD + "downloadtimeout.DownloadTimeoutMiddleware",
    _DOWNLOAD + "defaultheaders.DefaultHeadersMiddleware",
    _DOWNLOAD + "useragent.UserAgentMiddleware",
    _DOWNLOAD + "httpcompression.HttpCompressionMiddleware",
    _DOWNLOAD + "stats.DownloaderStats",
)
_EXTENSIONS: dict[str, str | None] = {
    "scrapy.extensions.throttle.AutoThrottle": None,
    "scrapy.extensions.feedexport.FeedExporter": _OURS + "feed_export.FeedExporter",
    "scrapy.extensions.logstats.LogStats": None,
    "scrapy.extensions.spiderstate.SpiderState": _OURS + "spider_state.SpiderState",
}
#: Importing these takes a tenth of a second, even when they are switched off.
_OPTIONAL_EXTENSIONS = {
    "TELNETCONSOLE_ENABLED": "scrapy.extensions.telnet.TelnetConsole",
    "REMOTE_CONTROL_ENABLED": "scrapy.extensions.remote_control.RemoteControl",
}
#: An ordinary spider keeps Scrapy's values: ours suit a broad crawl, and would change its items.
_LEFT_AS_IN_SCRAPY = (
    "CONCURRENT_REQUESTS",
    "DEFAULT_REQUEST_HEADERS",
    "DOWNLOAD_MAXSIZE",
    "DOWNLOAD_TIMEOUT",
)
_ALONE: dict[str, Any] = {"REDIS_URL": None, "REDIS_HOST": None, "REDIS_PARAMS": {}}
#: After every middleware of the user's.
_LAST = 10**6


class Addon(Component):
    @classmethod
    def update_pre_crawler_settings(cls, settings: BaseSettings) -> None:
        """Only what a process has one of, since some of its spiders may do without the add-on."""
        report_user_errors()
        setting_checks.check_process_settings(settings)
        if settings.getpriority("TWISTED_REACTOR") == SETTINGS_PRIORITIES["cmdline"]:
            _check_reactor(settings)  # no spider can replace it
        settings.set("ASYNCIO_EVENT_LOOP", defaults.ASYNCIO_EVENT_LOOP, "addon")
        _accept_existing_loop(settings)
        _quieten_log(settings)

    def update_settings(self, settings: Settings) -> None:
        crawler, inspecting = self._crawler, options.is_inspection()
        report_user_errors()
        only_shown = launch.command_name() == "settings"
        # The shell makes it only for the first download.
        if crawler.spider is None and not only_shown:
            crawler.spider = crawler.spidercls.from_crawler(crawler)
        ordinary = not issubclass(crawler.spidercls, SeededSpider)
        # The loop is chosen by now, and with it the loop setting.
        untouched = ("ASYNCIO_EVENT_LOOP", *(_LEFT_AS_IN_SCRAPY if ordinary else ()))
        for name, value in vars(defaults).items():
            if name.isupper() and name not in untouched:
                settings.set(name, value, "addon")
        given = saved_settings.given(settings)
        setting_checks.check_settings(settings, strict=not ordinary)
        is_crawl = crawler.spider is not None and not (inspecting or only_shown)
        if is_crawl and saved_settings.restore(settings, given, folder_for(crawler, settings)):
            setting_checks.check_settings(settings, strict=not ordinary)
        _accept_existing_loop(settings)
        _check_reactor(settings)
        replace_scrapy_redis(settings)
        setting_checks.check_imports(settings, strict=not ordinary)
        _quieten_log(settings)
        if (settings.getpriority("USER_AGENT") or 0) <= SETTINGS_PRIORITIES["addon"]:
            settings.set("USER_AGENT", _user_agent(settings["CRAWL_CONTACT"]), "addon")
        _replace_components(settings, ordinary=ordinary)
        for feature in feature_classes(settings):
            feature.update_settings(settings, crawler.spidercls)
        _limit_schemes(settings, local=ordinary or inspecting)
        if ordinary or inspecting:
            settings["DOWNLOADER_MIDDLEWARES_BASE"][_OURS + "start.SeedHosts"] = 0
        if inspecting:
            self._leave_no_trace(settings)
        if options.replay_folders(settings):
            _go_offline(settings)
        settings["FEED_EXPORTERS_BASE"]["csv"] = "webcrawl.feeds.exporters.SpreadsheetCsvExporter"
        if not only_shown:
            local, others = split_feeds(settings)
            _force(settings, LOCAL_FEEDS=local, FEEDS=others)

    def _leave_no_trace(self, settings: Settings) -> None:
        self._scratch = TemporaryDirectory(prefix="webcrawl-", ignore_cleanup_errors=True)
        _force(settings, CRAWL_DIR=self._scratch.name, CRAWL_WORKERS=1, **_ALONE)
        # The shell never closes its crawl, and a commit could meet the folder's removal.
        _force(settings, WARC_ENABLED=False, CHECKPOINT_INTERVAL=10**6, MIN_FREE_DISK=0)
        if settings.getpriority("FEEDS") != SETTINGS_PRIORITIES["cmdline"]:
            _force(settings, FEEDS={})
        settings.set("HOST_BACKOFF", 0.1, settings.getpriority("HOST_BACKOFF") or 0)
        del settings["EXTENSIONS_BASE"]["webcrawl.terminal.report.Report"]
        settings["DOWNLOADER_MIDDLEWARES_BASE"]["webcrawl.terminal.report.InspectionReport"] = 1


def _force(settings: BaseSettings, **values: Any) -> None:
    for name, value in values.items():
        settings.pop(name, None)
        settings.set(name, value, "cmdline")


def _accept_existing_loop(settings: BaseSettings) -> None:
    """A script may have brought its own, and Scrapy refuses one that the setting does not name."""
    try:
        exists = bool(asyncio.get_running_loop())
    except RuntimeError:
        exists = is_reactor_installed()
    if exists and settings["ASYNCIO_EVENT_LOOP"] == defaults.ASYNCIO_EVENT_LOOP:
        settings.set("ASYNCIO_EVENT_LOOP", None, settings.getpriority("ASYNCIO_EVENT_LOOP") or 0)


def _check_reactor(settings: BaseSettings) -> None:
    reactor = settings["TWISTED_REACTOR"]
    if settings.getbool("TWISTED_REACTOR_ENABLED") and reactor != default_settings.TWISTED_REACTOR:
        raise UserError(f"webcrawl needs asyncio: remove TWISTED_REACTOR, which is {reactor!r}")


def _quieten_log(settings: BaseSettings) -> None:
    settings.set("LOG_LEVEL", defaults.LOG_LEVEL, "addon")
    debugging = str(settings["LOG_LEVEL"]) in ("DEBUG", "10")
    chosen_by = settings.getpriority("LOG_LEVEL")
    levels = settings.getdict("LOG_LEVELS")
    if debugging or not settings.getbool("LOG_ENABLED"):
        settings.set(
            "PROGRESS_ENABLED", False, settings.getpriority("PROGRESS_ENABLED") or "spider"
        )
        if debugging and chosen_by == SETTINGS_PRIORITIES["spider"]:
            levels["scrapy"] = "DEBUG"  # it was quietened before the spider was known
    elif chosen_by != SETTINGS_PRIORITIES["cmdline"]:
        levels = {"scrapy": "WARNING", "asyncio": "WARNING", **levels}
        if settings["LOG_FILE"]:  # tools that watch jobs read the closing statistics there
            levels.setdefault("scrapy.statscollectors", "INFO")
    settings.set("LOG_LEVELS", levels, settings.getpriority("LOG_LEVELS") or 0)


def _replace_components(settings: Settings, *, ordinary: bool) -> None:
    middlewares = _MIDDLEWARES | dict.fromkeys(() if ordinary else _DONE_BY_THE_DOWNLOADER)
    for setting, replacements in (
        ("DOWNLOADER_MIDDLEWARES", middlewares),
        ("EXTENSIONS", _EXTENSIONS),
    ):
        base = settings[f"{setting}_BASE"]
        for stock, ours in replacements.items():
            order = base.pop(stock, None)
            # A user who names the stock component has chosen it, or chosen to have none.
            if ours and order is not None and stock not in settings[setting]:
                base[ours] = order
    extensions = settings["EXTENSIONS_BASE"]
    for switch, extension in _OPTIONAL_EXTENSIONS.items():
        if not settings.getbool(switch):
            extensions.pop(extension, None)
    extensions.update({_OURS + "run.Run": -2, "webcrawl.terminal.report.Report": -1})
    extensions["webcrawl.terminal.metrics.Metrics"] = -3
    extensions["webcrawl.mining.fill_rates.FillRates"] = 0
    settings["SPIDER_MIDDLEWARES_BASE"][_OURS + "start.SeedingMiddleware"] = 0


def _limit_schemes(settings: Settings, *, local: bool) -> None:
    """The downloader speaks http and https itself. The user's own handlers stay."""
    base = settings["DOWNLOAD_HANDLERS_BASE"]
    for scheme in set(base) - ({"data"} if local else set()):
        del base[scheme]
    if local:
        base["file"] = _OURS + "start.SeedFiles"
    if not settings.getbool("TWISTED_REACTOR_ENABLED"):  # Scrapy then puts these in the base again
        for scheme in "http", "https", "ftp", "ftps":
            settings["DOWNLOAD_HANDLERS"].setdefault(scheme, None)


def _go_offline(settings: Settings) -> None:
    settings["DOWNLOADER_MIDDLEWARES_BASE"][_OURS + "replay.Replay"] = _LAST
    _force(settings, WARC_ENABLED=False, HTTPCACHE_ENABLED=False, RETRY_ENABLED=False, **_ALONE)


def _user_agent(contact: str | None) -> str:
    if contact and not re.fullmatch(r"[ -~]+", contact):
        raise UserError("CRAWL_CONTACT must be a URL or an email address, in ASCII")
    return f"webcrawl/{__version__} " + (f"(+{contact})" if contact else "(a web crawler)")
