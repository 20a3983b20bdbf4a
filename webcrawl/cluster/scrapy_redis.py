"""Lets a scrapy-redis project run with the settings that it has."""

from __future__ import annotations

from scrapy.settings import BaseSettings, default_settings

from webcrawl import defaults

# Its scheduler and filter cannot be built on this Scrapy, and its stats collector blocks.
_SUBSTITUTES = {
    "SCHEDULER": defaults.SCHEDULER,
    "DUPEFILTER_CLASS": defaults.DUPEFILTER_CLASS,
    "STATS_CLASS": default_settings.STATS_CLASS,
}


def redis_url(settings: BaseSettings) -> str | None:
    """scrapy-redis's settings: a URL, or else a host, a port and a database."""
    parameters = settings.getdict("REDIS_PARAMS")
    url, host, port, database = (
        settings[f"REDIS_{name.upper()}"] or parameters.get(name)
        for name in ("url", "host", "port", "db")
    )
    if host and not url:
        scheme = "rediss" if parameters.get("ssl") else "redis"
        url = f"{scheme}://{host}:{port or 6379}/{database or 0}"
    return str(url) if url else None


def replace_scrapy_redis(settings: BaseSettings) -> None:
    for name, substitute in _SUBSTITUTES.items():
        given = settings[name]
        if str(getattr(given, "__module__", given)).startswith("scrapy_redis."):
            priority = settings.getpriority(name) or 0
            settings.set(name, substitute, priority)
            if name == "SCHEDULER" and not redis_url(settings):
                settings.set("REDIS_HOST", "localhost", priority)  # its default
