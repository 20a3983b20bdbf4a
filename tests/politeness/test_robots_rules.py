import random
import re

import pytest

from webcrawl.politeness.robots import MAX_BYTES, RobotsRules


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


@pytest.mark.parametrize(
    ("rule", "path", "matches"),
    [
        ("/%7ea%3Fb", "/~a?b", True),
        ("/~a", "/%7Ea", True),
        ("/%d8%ae", "/%D8%AE", True),
        ("/a b", "/a%20b", True),
        ("/a%2Fb", "/a/b", False),
        ("/a%2A", "/a*", True),
        ("/a%2A", "/ab", False),
        ("/a$b", "/a$b", True),
        ("/a%24", "/a$", True),
        ("/a$", "/a$", False),
        ("/*.php$", "/a.php.php", True),
        ("/*?", "/a?", True),
        ("/", "/robots.txt", False),
    ],
)
def test_how_rules_and_paths_are_spelt(rule, path, matches):
    assert allowed(f"User-agent: *\nDisallow: {rule}", path) != matches


def test_an_allowed_index_page_allows_its_folder():
    text = "User-agent: *\nDisallow: /\nAllow: /docs/index.html"
    assert allowed(text, "/docs/")
    assert not allowed(text, "/docs/other.html")


def test_verdicts_are_those_of_the_rules_read_as_regular_expressions():
    rng = random.Random(1)

    def text(letters):
        return "/" + "".join(rng.choices(letters, k=rng.randint(0, 5)))

    for _ in range(2000):
        rules = [(text("ab/?**") + rng.choice(["", "$"]), rng.random() < 0.4) for _ in range(5)]
        lines = [f"{'Allow' if allows else 'Disallow'}: {rule}" for rule, allows in rules]
        path = text("ab/?")
        matching = [
            (len(rule), allows)
            for rule, allows in rules
            if re.match(rule.replace("?", r"\?").replace("*", ".*"), path)
        ]
        expected = max(matching, default=(0, True))[1]
        assert allowed("\n".join(["User-agent: *", *lines]), path) == expected, (lines, path)
