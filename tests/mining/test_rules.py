"""Rules files, and the two ways in which their selectors are run."""

import random
import re

import pytest

from webcrawl.errors import UserError
from webcrawl.mining.context import UNKNOWN, PageTooCostlyError
from webcrawl.mining.miner import Miner
from webcrawl.mining.rules import read_rules
from webcrawl.mining.selectors import Query, Selection
from webcrawl.mining.source import Source
from webcrawl.mining.values import Text

SHOP = "https://shop.example"
FIELDS = '\n[fields]\ntitle = "h1"\n'
LISTING = """<h1>Teas</h1><script>var shop = {"id": 7}</script><a href=/about>About</a>
<ul><li data-id=1><h2><a href=/1>Green</a></h2><b>$5</b><i>hot</i><i>new</i>
<li data-id=2><h3>Black</h3><b>ask</b><li><b>$9</b><li class=advert></ul>
<nav><a href="?page=2#top">Next</a></nav>"""


def mine(rules, html=LISTING, path="/"):
    return Miner(read_rules(rules)).mine(Source(SHOP + path, html.encode()))


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ('seed = "x"' + FIELDS, "no key 'seed': did you mean seeds?"),
        ("max_pages = -1" + FIELDS, "max_pages must be a whole number"),
        ("scope = 3" + FIELDS, "scope must be text"),
        ("pages = '('" + FIELDS, "pages is not a regular expression"),
        ('pages = "\\d"' + FIELDS, "'single quotes'"),
        ('follow = "a["' + FIELDS, "follow: 'a[' is not a CSS selector"),
        ('container = "li::text"' + FIELDS, "container must select elements"),
        ('locale = "farsi"' + FIELDS, "locale: 'farsi' is not a language tag"),
        ('timezone = "Tehran"' + FIELDS, "timezone: 'Tehran' is not a zone"),
        ('seeds = "x"\n', "fields is missing"),
        (FIELDS + 'follow = "a"', "fields.follow: move follow above [fields]"),
        (FIELDS + "a = 1", "fields.a must be text"),
        (FIELDS + 'a = { cs = "b" }', "no key 'fields.a.cs': did you mean css?"),
        (FIELDS + 'a = { type = "price" }', "fields.a needs one of css"),
        (FIELDS + 'a = { css = "b", type = "prise" }', "fields.a.type cannot be 'prise'"),
        (FIELDS + 'a = { xpath = "//b[" }', "fields.a.xpath: '//b[' is not an XPath"),
        (FIELDS + 'a = "//b[contain(., 1)]"', "there is no function contain()"),
        (FIELDS + 'a = { regex = "(" }', "fields.a.regex is not a regular expression"),
        (FIELDS + 'a = { css = "b", all = "yes" }', "fields.a.all must be true or false"),
        (FIELDS + 'a = { css = "b", currency = "EUR" }', "fields.a.currency does not apply"),
        (FIELDS + 'a = { data = "price" }', "fields.a.data must be a type and its properties"),
        (FIELDS + 'a = { css = "b", type = "date", format = "YYYY" }', "fields.a.format"),
    ],
)
def test_a_mistake_is_reported_by_its_key(rules, message):
    with pytest.raises(UserError, match=re.escape(message)):
        read_rules(rules)


def test_only_what_shapes_the_table_changes_the_digest(tmp_path):
    saved = tmp_path / "rules.toml"
    (tmp_path / "seeds.txt").write_text(SHOP)
    text = '# Teas\nmax_pages = 5\nseeds = "seeds.txt"\n' + FIELDS
    saved.write_text(text, encoding="utf-8-sig", newline="\r\n")
    rules = read_rules(str(saved))
    assert rules.arguments == {"max_pages": 5, "seeds": str(tmp_path / "seeds.txt")}
    assert rules.digest == read_rules(FIELDS).digest != read_rules(FIELDS + 'b = "b"').digest


@pytest.mark.parametrize("name", ['["h2", "h3"]', '["//h2", "h3[not(@x)]/text()"]'])
def test_a_container_gives_a_row_for_each_match(name):
    kind = "css" if "/" not in name else "xpath"
    mined = mine(f"""
        container = "li"
        follow = "nav"
        [fields]
        name = {{ {kind} = {name}, required = true }}
        id = {{ regex = 'data-id="?(\\d+)', type = "integer" }}
        price = {{ css = "b", type = "price" }}
        tags = {{ css = "i", all = true }}
        section = {{ css = "h1", page = true }}
        shop = {{ regex = '"id": (\\d+)', page = true }}
    """)
    common = {"url": f"{SHOP}/", "section": "Teas", "shop": "7"}
    assert mined.items == [
        {
            **common,
            "name": "Green",
            "id": 1,
            "price": 5,
            "price_currency": "USD",
            "tags": ["hot", "new"],
        },
        {**common, "name": "Black", "id": 2, "price": None, "price_currency": None, "tags": None},
    ]
    assert mined.links == [f"{SHOP}/?page=2"]
    assert mined.lacking == ["name", "name"]


def test_pages_limits_the_items_and_not_the_links():
    rules = "pages = '/چای/'" + FIELDS
    assert mine(rules)[:2] == ([], [f"{SHOP}/about", f"{SHOP}/1", f"{SHOP}/?page=2"])
    assert mine(rules, path="/%DA%86%D8%A7%DB%8C/1").items[0]["title"] == "Teas"
    assert mine("follow = false" + FIELDS).links == []
    assert (
        mine('follow = "a"' + FIELDS, "<meta name=robots content=nofollow>" + LISTING).links == []
    )


def test_streaming_and_the_tree_agree_on_untidy_pages():
    queries = ["p", "div.a", "div > b::text", "li a::attr(href)", "//td", ".a ::text", "//p/@class"]
    queries = [Query.of(text) for text in queries]
    selection = Selection(queries, Query.of("div"), queries[:4])
    pieces = "<p> </p> <div> <div|class=a> </div> <b> </b> <li> <ul> </ul> <a|href=x> </a> <br>"
    pieces += (
        " <table><tr><td> <td> </table> <!--c--> <script>1<2</script> &amp; &lt;i&gt; ي one two"
    )
    chance, every, found = random.Random(5), Text(all=True), 0

    def texts(columns, rows):
        """Misplaced tags can leave a space in one reading that the other lacks."""
        read = [[every.read(c, UNKNOWN, None) or [] for c in row] for row in (columns, *rows)]
        return [[[text.replace(" ", "") for text in column] for column in row] for row in read]

    for _ in range(300):
        html = "<body>" + "".join(chance.choices(pieces.split(), k=30)).replace("|", " ")
        page = Source(f"{SHOP}/", html.encode(), "text/html; charset=utf-8")
        streamed = texts(*selection.by_streaming(page))
        assert streamed == texts(*selection.on_tree(page)), html
        found += sum(map(bool, streamed[0]))
    assert found > 600


@pytest.mark.parametrize("html", ["<div>" * 5000, "<div>" * 200 + "x" * 200_000])
def test_a_page_that_would_cost_too_much_is_refused(html):
    with pytest.raises(PageTooCostlyError):
        mine('[fields]\nall = { css = "div", all = true }\n', html)
