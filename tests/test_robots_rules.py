import random

import pytest

from webcrawl.policies.robots import MAX_BYTES, RobotsRules


def allowed(text, path, encoding="utf-8"):
    return RobotsRules(text.encode(encoding), "webcrawl").allows("http://site.test" + path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_longest_rule_wins_in_any_encoding(encoding):
    text = "User-agent: *\r\nDisallow: /خبر\r\nAllow: /خبر/*.html$"
    assert not allowed(text, "/%D8%AE%D8%A8%D8%B1/1", encoding)
    assert allowed(text, "/%D8%AE%D8%A8%D8%B1/1.html", encoding)


def test_a_group_for_a_prefix_of_our_name_is_not_ours():
    text = "User-agent: web\nAllow: /\nUser-agent: *\nDisallow: /"
    assert not allowed(text, "/page")
    assert allowed(text + "\nUser-agent: WebCrawl/1.0\nDisallow:", "/page")


def test_a_delay_does_not_end_a_group_but_belongs_to_the_agents_above_it():
    body = b"User-agent: *\nCrawl-delay: 2\nUser-agent: b\nCrawl-delay: 90\nDisallow: /\n"
    rules = RobotsRules(body + b"Sitemap: /map.xml # ours", "webcrawl")
    assert (rules.crawl_delay, rules.sitemaps) == (2, ["/map.xml"])
    assert not rules.allows("http://site.test/")


@pytest.mark.parametrize("delay", [b"soon", b"-1", b"nan", b"inf"])
def test_a_nonsense_delay_is_none(delay):
    assert RobotsRules(b"User-agent: *\nCrawl-delay: " + delay, "webcrawl").crawl_delay == 0


def test_a_rule_cut_by_the_size_limit_is_dropped():
    head = "User-agent: *\nDisallow: /kept\n".ljust(MAX_BYTES - len("\nDisallow: /"), "#")
    assert allowed(head + "\nDisallow: /private\n", "/page")
    assert not allowed(head + "\nDisallow: /private\n", "/kept")


def test_junk_does_not_void_the_rules_before_it():
    rng = random.Random(1)
    pieces = [b"\nDisallow:", b"\nUser-agent:", b"\nCrawl-delay:", b"*", b"$", b"%", b"\xff", b"/"]
    for _ in range(300):
        body = b"User-agent: *\nDisallow: /no\n" + b"".join(rng.choices(pieces, k=30))
        assert not RobotsRules(body, "webcrawl").allows("http://site.test/no")
