"""Puts webcrawl's components in place of Scrapy's, in this project or any other."""

from __future__ import annotations

import logging
import re

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings, Settings

from webcrawl import __version__, defaults
from webcrawl.components.logs import report_user_error
from webcrawl.errors import UserError
from webcrawl.feeds import split_feeds

_OURS = "webcrawl.components."
_DOWNLOAD = "scrapy.downloadermiddlewares."

#: Stock components and what takes their place. None: the downloader or the scheduler does it.
_REPLACED: dict[str, dict[str, str | None]] = {
    "DOWNLOADER_MIDDLEWARES": {
        _DOWNLOAD + "robotstxt.RobotsTxtMiddleware": None,
        _DOWNLOAD + "downloadtimeout.DownloadTimeoutMiddleware": None,
        _DOWNLOAD + "defaultheaders.DefaultHeadersMiddleware": None,
        _DOWNLOAD + "useragent.UserAgentMiddleware": None,
        _DOWNLOAD + "httpcompression.HttpCompressionMiddleware": None,
        _DOWNLOAD + "stats.DownloaderStats": None,
        _DOWNLOAD + "redirect.RedirectMiddleware": _OURS + "redirects.RedirectMiddleware",
        _DOWNLOAD + "cookies.CookiesMiddleware": _OURS + "cookies.CookiesMiddleware",
    },
    "EXTENSIONS": {
        "scrapy.extensions.throttle.AutoThrottle": None,
        "scrapy.extensions.logstats.LogStats": None,
        "scrapy.extensions.spiderstate.SpiderState": _OURS + "spider_state.SpiderState",
    },
}
#: Importing these takes a tenth of a second, even when they are switched off.
_OPTIONAL_EXTENSIONS = {
    "TELNETCONSOLE_ENABLED": "scrapy.extensions.telnet.TelnetConsole",
    "REMOTE_CONTROL_ENABLED": "scrapy.extensions.remote_control.RemoteControl",
}


def _is_users(settings: BaseSettings, name: str) -> bool:
    return (settings.getpriority(name) or 0) > SETTINGS_PRIORITIES["addon"]


class Addon:
    @classmethod
    def update_pre_crawler_settings(cls, settings: BaseSettings) -> None:
        logging.getLogger("asyncio").addFilter(report_user_error)
        for name, value in vars(defaults).items():
            if name.isupper():
                settings.set(name, value, "addon")
        if settings["LOG_LEVEL"] == "DEBUG" or not settings.getbool("LOG_ENABLED"):
            settings.set("PROGRESS_ENABLED", False, settings.getpriority("PROGRESS_ENABLED") or 0)
        elif settings.getpriority("LOG_LEVEL") != SETTINGS_PRIORITIES["cmdline"]:
            levels = {"scrapy": "WARNING", "asyncio": "WARNING", **settings.getdict("LOG_LEVELS")}
            settings.set("LOG_LEVELS", levels, settings.getpriority("LOG_LEVELS") or 0)

    def update_settings(self, settings: Settings) -> None:
        self._replace_components(settings)
        if not _is_users(settings, "USER_AGENT"):
            settings.set("USER_AGENT", _user_agent(settings["CRAWL_CONTACT"]), "addon")
        # Only http and https, which the downloader speaks itself, unless the user adds more.
        for scheme in list(settings["DOWNLOAD_HANDLERS_BASE"]):
            del settings["DOWNLOAD_HANDLERS_BASE"][scheme]
        settings["FEED_EXPORTERS_BASE"]["csv"] = "webcrawl.feeds.exporters.SpreadsheetCsvExporter"
        local, others = split_feeds(settings)
        settings["LOCAL_FEEDS"] = local
        del settings["FEEDS"]
        settings["FEEDS"] = others

    @staticmethod
    def _replace_components(settings: Settings) -> None:
        for setting, replacements in _REPLACED.items():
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
        extensions.update({_OURS + "session.Session": -2, _OURS + "report.Report": -1})
        extensions["webcrawl.mining.fill_rates.FillRates"] = 0
        settings["SPIDER_MIDDLEWARES_BASE"][_OURS + "start.SeedingMiddleware"] = 0


def _user_agent(contact: str | None) -> str:
    if contact and not re.fullmatch(r"[ -~]+", contact):
        raise UserError("CRAWL_CONTACT must be a URL or an email address, in ASCII")
    return f"webcrawl/{__version__} " + (f"(+{contact})" if contact else "(a web crawler)")
