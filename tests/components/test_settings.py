"""A bad setting is one line and an error, and a loosely spelt one works."""

import json
import logging

import pytest
from scrapy.settings import Settings, default_settings

from webcrawl import defaults
from webcrawl.components.startup.setting_checks import check_assignments, check_settings
from webcrawl.errors import UserError

ADDON = json.dumps({"webcrawl.addon.Addon": 0})
SPIDER = """
class Mine(scrapy.Spider):
    name = "mine"
    start_urls = [{seed!r}]
    custom_settings = {settings!r}

    def parse(self, response):
        yield {{"url": response.url}}
"""


def checked(strict=True, **values):
    check_settings(settings := Settings(values), strict=strict)
    return settings


def test_every_number_switch_and_table_refuses_junk_by_name():
    known = vars(default_settings) | vars(defaults)
    names = [n for n, v in known.items() if n.isupper() and isinstance(v, int | float | dict)]
    assert len(names) > 140
    for name in names:
        for junk in "x", "[1]", "nan", "1e999", "\x1b[2J":
            with pytest.raises(UserError, match=f"^{name} must be ") as caught:
                check_assignments([f"{name}={junk}"])
            assert str(caught.value).isprintable()


@pytest.mark.parametrize(
    ("assignment", "words"),
    [
        ("CLOSESPIDER_TIMEOUT=1h", "must be a number, 0 or more, not '1h'"),
        ("DEPTH_LIMIT=-1", "must be a whole number, 0 or more"),
        ("CONCURRENT_REQUESTS_PER_DOMAIN=0", "1 or more"),
        ("DNS_TIMEOUT=0", "must be more than 0"),
        ("DNS_SERVERS=dns.test", "not an IP address"),
        ("RETRY_HTTP_CODES=500,5xx", "from 100 to 999, not '5xx'"),
        ('DOWNLOAD_SLOTS={"a":1}', "has 'a', which must be a table"),
        ('DOWNLOAD_SLOTS={"a":{"concurrency":0}}', "has 'concurrency', which must be"),
        ('DOWNLOAD_SLOTS={"a":{"dealy":1}}', "the choices are concurrency, delay"),
        ('LOG_LEVELS={"scrapy":"loud"}', "must be DEBUG, INFO"),
        ("LOG_FILE=/dev/null/log", "a file that can be written"),
        ("LOG_FORMAT=%(nothing)s", "a format such as"),
        ("FEED_EXPORT_ENCODING=hex", "an encoding"),
        ("USER_AGENT=a\r\nb: c", "one line"),
        ("ADDONS={}", "must keep webcrawl.addon.Addon"),
    ],
)
def test_the_message_says_what_is_wanted(assignment, words):
    with pytest.raises(UserError, match=f"^{assignment.partition('=')[0]}") as caught:
        check_assignments([assignment])
    assert words in str(caught.value)


def test_a_feed_of_an_unknown_format_is_refused():
    with pytest.raises(UserError, match="format 'yaml': use one of json"):
        checked(FEEDS={"items.yaml": {}})


def test_a_malformed_table_is_not_shown():
    with pytest.raises(UserError, match="column 23") as caught:
        check_assignments(['REDIS_PARAMS={"password": "hunter2"'])
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "given", "read"),
    [
        ("LOG_LEVEL", "info", "INFO"),
        ("LOG_LEVEL", "20", logging.INFO),
        ("COOKIES_ENABLED", "no", False),
        ("HTTPCACHE_ENABLED", "On", True),
        ("FORM_MAX_SUBMISSIONS", "none", None),
        ("METRICS_PORT", "None", None),
        ("HTTPERROR_ALLOWED_CODES", "404, 410", [404, 410]),
        ("DOWNLOAD_SLOTS", '{"a": {"delay": "0.5"}}', {"a": {"delay": 0.5}}),
    ],
)
def test_loose_spellings_are_understood(name, given, read):
    assert checked(**{name: given})[name] == read


def test_another_project_keeps_what_scrapy_accepts():
    values = {
        "CLOSESPIDER_ITEMCOUNT": None,
        "CLOSESPIDER_TIMEOUT": float("inf"),
        "COOKIES_DEBUG": 2,
        "DEPTH_LIMIT": -1,
        "DOWNLOAD_MAXSIZE": 1e9,
        "DOWNLOAD_SLOTS": {"a": {"delay": 1, "randomize_delay": False, "note": "mine"}},
        "HTTPCACHE_EXPIRATION_SECS": "unused",
        "LOG_FORMAT": "%(job)s %(message)s",
        "LOG_LEVEL": logging.INFO,
        "MAIL_PORT": "",
        "RETRY_HTTP_CODES": range(500, 600),
        "USER_AGENT": None,
    }
    settings = checked(strict=False, **values)
    assert {name: settings[name] for name in values} == values
    settings = checked(strict=False, RETRY_TIMES=-1, DOWNLOAD_TIMEOUT=0)
    assert (settings["RETRY_TIMES"], settings["DOWNLOAD_TIMEOUT"]) == (0, 180)
    with pytest.raises(UserError, match="HTTPCACHE_EXPIRATION_SECS"):
        checked(strict=False, **values, HTTPCACHE_ENABLED="yes")


@pytest.mark.parametrize(
    ("launcher", "assignment"),
    [
        ("webcrawl", 'BROAD_FEATURES={"no.Such": 1}'),
        ("scrapy", "DOWNLOAD_SLOTS=5"),
        ("elsewhere", "LOG_LEVEL=loud"),
        ("elsewhere", 'ITEM_PIPELINES={"no.Such": 1}'),
    ],
)
def test_a_bad_setting_is_one_line_before_anything_is_done(web, crawls, launcher, assignment):
    seed = web.site().page("/")
    words = ["crawl", "broad", "-a", f"seeds={seed}"]
    if launcher != "webcrawl":
        words = ["runspider", crawls.spider(SPIDER.format(seed=seed, settings={}))]
    if launcher == "scrapy":
        crawls.env["SCRAPY_SETTINGS_MODULE"] = "webcrawl.settings"
    program = "webcrawl" if launcher == "webcrawl" else "scrapy"
    words += "-s", f"ADDONS={ADDON}", "-s", assignment, "-o", crawls.feed

    result = crawls.command(*words, program=program)

    assert result.status == 1
    assert result.output.startswith(f"error: {assignment.partition('=')[0]} ")
    assert result.output.count("\n") == 1
    assert not (web.hits or crawls.feed.exists() or (crawls.home / "crawls").exists())


def test_a_crawl_runs_with_loosely_spelt_settings(web, crawls):
    site = web.site()
    slots = json.dumps({site.host: {"delay": "0.01", "concurrency": "2"}})
    loose = {"LOG_LEVEL": "info", "WARC_ENABLED": "no", "FORM_MAX_SUBMISSIONS": "none"}

    crawls.run(seeds=site.page("/"), forms="true", DOWNLOAD_SLOTS=slots, **loose)

    assert crawls.urls() == [site.url()]
    assert not crawls.archived()


def test_the_settings_command(crawls):
    assert crawls.command("settings", "--get", "DOWNLOAD_DELAY").output == "1.0\n"
    shown = crawls.command("settings", "--spider", "broad", "--getbool", "METAREFRESH_ENABLED")
    assert shown.output == "False\n"
