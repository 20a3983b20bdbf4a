"""Lets a scrapy-redis project run with the settings that it has."""

from __future__ import annotations

from scrapy.settings import BaseSettings, default_settings

from webcrawl import defaults
from webcrawl.components.startup.options import redis_url

# Its scheduler and filter cannot be built on this Scrapy, and its stats collector blocks.
_SUBSTITUTES = {
    "SCHEDULER": defaults.SCHEDULER,
    "DUPEFILTER_CLASS": defaults.DUPEFILTER_CLASS,
    "STATS_CLASS": default_settings.STATS_CLASS,
}


def replace_scrapy_redis(settings: BaseSettings) -> None:
    for name, substitute in _SUBSTITUTES.items():
        given = settings[name]
        if str(getattr(given, "__module__", given)).startswith("scrapy_redis."):
            priority = settings.getpriority(name) or 0
            settings.set(name, substitute, priority)
            if name == "SCHEDULER" and not redis_url(settings):
                settings.set("REDIS_HOST", "localhost", priority)  # its default
