# ruff: noqa: E501 (tables of cases)
"""Loaders, processors and structured data."""

import json
from dataclasses import dataclass

import pytest
import scrapy
from itemloaders.processors import Join, TakeFirst
from scrapy.http import HtmlResponse
from scrapy.loader import ItemLoader

from webcrawl.mining import Date, DateTime, Image, Integer, Loader, Number, Price, Text, Url, values
from webcrawl.mining.context import PageTooCostlyError
from webcrawl.mining.products import find_products
from webcrawl.mining.responses import source_of

SHOP = "https://shop.example"


def page(html, **headers):
    return HtmlResponse(f"{SHOP}/a/page", body=html, encoding="utf-8", headers=headers)


def json_ld(value):
    text = value if isinstance(value, str) else json.dumps(value)
    return f'<script type="application/ld+json">{text}</script>'


@pytest.mark.parametrize(
    ("html", "processor", "expected"),
    [
        ("<div id=x> A<b>B</b>\n c<p>d&nbsp;&lt;e&gt;<script>f</script><!--g--></div>", Text(), "AB c d <e>"),
        ("<div id=x>a<br>b\nc<p>d</div>", Text(lines=True), "a\nb c\nd"),
        ("<p id=x>\u200fكتاب علي</p>", Text(), "کتاب علی"),
        ("<html lang=ar><p id=x>كتاب علي</p>", Text(), "كتاب علي"),
        ("<title id=x>a &amp; <b></title>", Text(), "a & <b>"),
        ("<p id=x>SKU: A-1</p>", Text(regex=r"SKU: (\S+)"), "A-1"),
        ("<p id=x>1, 22</p>", Integer(regex=r"\d+", all=True), [1, 22]),
        ("<p id=x>1.234 reviews</p>", Integer(), 1234),
        ("<html lang=de><p id=x>1.234</p>", Number(), 1234),
        ("<html lang=de><meta id=x content=1.234>", Number(), 1.234),
        ("<p id=x>0</p>", Number(), 0),
        ("<p id=x><del>$30</del> <ins>$20</ins></p>", Price(), 20),
        ("<p id=x><b class=old-price><b>۹۰</b> تومان</b><b>۸۰</b><i>تومان</i></p>", Price(), 80),
        ("<p id=x><b>$19</b><span class=price-cents>99</span></p>", Price(), 19.99),
        ("<p id=x><b>$30</b><b>20</b></p>", Price(), None),
        ("<p id=x><a class=bold-price href=/strike>$5</a><i>$5.00</i></p>", Price(), 5),
        ("<p id=x>$19<sup>99</sup></p>", Price(), 19.99),
        ("<p id=x><time datetime=2024-03-20T10:00Z>Wed</time></p>", DateTime(), "2024-03-20T10:00:00+00:00"),
        ("<p id=x>24|03|20</p>", Date(format="%y|%m|%d"), "2024-03-20"),
        ("<p id=x>01/02/2024</p>", Date(locale="en-GB"), "2024-02-01"),
        ("<base href=/b/><p id=x><a href='c?d=1&amp;copy=2#e'>", Url(), f"{SHOP}/b/c?d=1&copy=2#e"),
        ("<a id=x href='javascript:go()'>", Url(), None),
        ("<img id=x src='data:image/gif;base64,R0' data-src=big.jpg>", Image(), f"{SHOP}/a/big.jpg"),
        ("<img id=x src=s.jpg srcset='/w_9,h_9/l.jpg 900w, m.jpg 300w'>", Image(), f"{SHOP}/w_9,h_9/l.jpg"),
        ("<p id=x><img src=blank.gif><noscript><img src=/r.jpg></noscript>", Image(), f"{SHOP}/r.jpg"),
        ("<p id=x style=\"background:url('/b.png')\">", Image(), f"{SHOP}/b.png"),
    ],
)  # fmt: skip
def test_processors(html, processor, expected):
    assert Loader(response=page(html)).add_css("x", "#x", processor).load_item()["x"] == expected


def test_a_loader_reads_every_kind_of_source():
    response = page(
        '<meta property="og:title" content="Tea &amp; cake"><script>var stock = 7;</script>'
        + json_ld({"@type": "Product", "brand": {"@type": "Brand", "name": "Lahijan"}})
        + "<div itemscope itemtype=https://schema.org/Product><b itemprop=color>green</b></div>"
        "<p class=price>۱٬۲۵۰٬۰۰۰ تومان</p><code>&lt;b&gt;x&lt;/b&gt;</code><u>3 days ago</u>",
        Date="Wed, 20 Mar 2024 10:00:00 GMT",
    )
    item = Loader(response=response)
    item.add_css("name", "h1").add_meta("name", "og:title").add_value("tags", ["a", "b"])
    item.add_data("brand", "Product.brand").add_data("colour", "Product.color")
    item.add_regex("stock", r"stock = (\d+)", Integer()).add_css("price", ".price", Price())
    item.add_xpath("code", "//code/text()").add_css("added", "u", Date()).add_css("gone", ".gone")
    assert item.load_item() == {
        "name": "Tea & cake", "tags": ["a", "b"], "brand": "Lahijan", "colour": "green", "stock": 7,
        "price": 1250000, "price_currency": "IRT", "code": "<b>x</b>", "added": "2024-03-17",
        "gone": None,
    }  # fmt: skip


def test_an_unreadable_value_is_empty_and_counted_and_no_other_takes_its_place():
    response = page("<p class=price>Call us</p><aside><p class=price>$5</p></aside>")
    item = Loader(response=response).add_css("price", ".price", Price()).load_item()
    assert item == {"price": None, "price_currency": None}
    assert source_of(response).unreadable == {"price": 1}


def test_declared_processors_item_classes_and_nested_loaders_work_as_in_scrapy():
    @dataclass
    class Book:
        price: float | None = None
        authors: str | None = None
        shelf: str = "new"

    class BookLoader(Loader):
        default_item_class = Book
        price_in = Price()
        authors_out = Join("; ")

    loader = BookLoader(response=page("<i>x</i><p><b>£5.50</b><i> A </i><i>B</i>"))
    loader.nested_css("p").add_css("price", "b").add_css("authors", "i").add_css("shelf", "u")
    assert loader.load_item() == Book(5.5, "A; B", "new")


def test_the_processors_work_in_scrapys_own_loader():
    class Offer(scrapy.Item):
        price = scrapy.Field(input_processor=Price(), output_processor=TakeFirst())

    loader = ItemLoader(Offer(), response=page("<html lang=de><p><s>9 €</s> 1.234 €</p>"))
    assert dict(loader.add_css("price", "p").load_item()) == {"price": 1234}


def test_a_pattern_that_backtracks_costs_one_value(monkeypatch):
    monkeypatch.setattr(values, "REGEX_TIMEOUT", 0.02)
    response = page(f"<p>{'a' * 200}!</p>")
    assert Loader(response=response).add_css("x", "p", Text(regex="(a|aa)+$")).load_item() == {
        "x": None
    }
    assert "too long" in source_of(response).examples[0][2]


@pytest.mark.parametrize(
    "script",
    [
        '[{"@type": "WebSite"}, {"@type": ["Thing", "http://schema.org/Product"], "name": "It\'s"}]',
        '{"@graph": [{"@type": "Product", "name": {"@id": "#n"}}, {"@id": "#n", "@value": "It\'s"}]}',
        '//<![CDATA[\n{"@type": "Product", /* a note */ "name": "It\\\'s", "a": [1,],}\n//]]>',
        '<!-- {"@type": "WebSite"}{"@type": "Product", "x": "a\n\\d//", "name": "It&#39;s"}; -->',
        "{&quot;@type&quot;: &quot;Product&quot;, &quot;name&quot;: &quot;It's&quot;}",
        '{"@type": "Product", "description": "A 5" cup, "new", too", "name": "It\'s"}',
        '{"@type": "WebPage", "mainEntity": {"@type": "Product", "name": "It\'s"}}',
    ],
)
def test_json_ld_as_sites_write_it(script):
    html = json_ld("{broken") + json_ld("[" * 100_000) + json_ld(script)
    assert Loader(response=page(html)).add_data("x", "Product.name").load_item() == {"x": "It's"}


def products(html, *names):
    return [tuple(row[name] for name in names) for row in find_products(source_of(page(html)))]


def product(offers, **more):
    return {"@type": "Product", "name": "Tea", "offers": offers, **more}


@pytest.mark.parametrize(
    ("offers", "expected"),
    [
        ({"price": 19.9, "priceCurrency": "eur"}, (19.9, "EUR", None)),
        ({"price": "1.250", "priceCurrency": "KWD"}, (1.25, "KWD", None)),
        ({"price": "1,299.00", "priceCurrency": "USD"}, (1299, "USD", None)),
        ({"price": "۱۲۵٬۰۰۰", "priceCurrency": "تومان"}, (125000, "IRT", None)),
        ({"@type": "AggregateOffer", "lowPrice": 5, "highPrice": 9, "priceCurrency": "GBP"}, (5, "GBP", 9)),
        ([{"price": 7}, {"price": 3, "availability": "OutOfStock"}, {"price": 6}], (6, None, 7)),
        ({"price": 0, "availability": "https://schema.org/OutOfStock"}, (None, None, None)),
        (
            {"priceSpecification": [
                {"price": 30, "priceCurrency": "USD", "priceType": "https://schema.org/ListPrice"},
                {"price": 20, "priceCurrency": "USD"},
            ]},
            (20, "USD", None),
        ),
    ],
)  # fmt: skip
def test_offers(offers, expected):
    html = "<html lang=de>" + json_ld(product(offers))
    assert products(html, "price", "currency", "price_max") == [expected]


def test_each_variant_is_a_row_that_inherits_from_its_group():
    variants = [
        {"@type": "Product", "@id": f"#{sku}", "sku": sku, "gtin12": gtin, "offers": {"price": n}}
        for n, sku, gtin in [(1, "S", "036000291452"), (2, "L", "n/a")]
    ]
    group = {"@type": "ProductGroup", "name": "Coat", "hasVariant": [{"@id": "#S"}, {"@id": "#L"}]}
    assert products(json_ld({"@graph": [group, *variants]}), "name", "sku", "gtin", "price") == [
        ("Coat", "S", "0036000291452", 1),
        ("Coat", "L", None, 2),
    ]


def test_related_products_and_review_widgets_give_no_rows():
    html = json_ld(product({"price": 1}, url="/a/page?x", isRelatedTo=product({"price": 2})))
    html += json_ld(product({"price": 3}, url="/other")) + json_ld(
        {"@type": "Product", "name": "Tea"}
    )
    assert products(html, "price") == [(1,)]


def test_microdata_and_open_graph_stand_in_for_json_ld():
    microdata = """<div itemscope itemtype="http://schema.org/Product" itemref=code>
      <p itemprop=brand itemscope><b itemprop=name>Lahijan</b></p><h1 itemprop=name>Green <i>tea</i></h1>
      <p itemprop=offers itemscope><b itemprop=price>1.234,50 €</b>
      <link itemprop=availability href="https://schema.org/InStock"></p></div><i id=code itemprop=sku>T1</i>"""
    assert products(microdata, "name", "brand", "price", "currency", "availability", "sku") == [
        ("Green tea", "Lahijan", 1234.5, "EUR", "InStock", "T1")
    ]
    tags = {"og:title": "Tea", "product:price:amount": "5.00", "product:price:currency": "IRT"}
    open_graph = "".join(f'<meta property="{k}" content="{v}">' for k, v in tags.items())
    assert products(open_graph, "name", "price", "price_rials") == [("Tea", 5, 50)]


def test_references_that_form_a_web_are_refused():
    loop = [{"@id": "#a"}] * 3000
    html = json_ld(
        {"@type": "Product", "@id": "#a", "name": "Tea", "hasVariant": loop, "offers": loop}
    )
    with pytest.raises(PageTooCostlyError):
        products(html, "name")


def test_microdata_that_nests_under_many_names_is_walked_once():
    html = "<div itemscope>" + '<div itemscope itemprop="a b c d">' * 60
    html += "<div itemprop=e itemscope itemtype=Product><b itemprop=name>Tea"
    assert Loader(response=page(html)).add_data("x", "Product.name").load_item() == {"x": "Tea"}
