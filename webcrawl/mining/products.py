"""Products, from the structured data that shops put in their pages."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from webcrawl import persian
from webcrawl.mining.currencies import TOMAN, currency_code
from webcrawl.mining.prices import Money
from webcrawl.mining.source import Source
from webcrawl.mining.structured import Node, is_a
from webcrawl.mining.values import Image, Price, Reader, Text, Url

_TEXT, _URL, _IMAGE = Text(), Url(), Image()
_AVAILABILITY = {
    **{name.lower(): name for name in (
        "BackOrder", "Discontinued", "InStock", "InStoreOnly", "LimitedAvailability",
        "MadeToOrder", "OnlineOnly", "OutOfStock", "PreOrder", "PreSale", "Reserved", "SoldOut",
    )},
    **dict.fromkeys(("available", "موجود", "موجوددرانبار"), "InStock"),
    **dict.fromkeys(("oos", "unavailable", "ناموجود", "اتمامموجودی"), "OutOfStock"),
    "availablefororder": "BackOrder",
}  # fmt: skip
_UNAVAILABLE = ("OutOfStock", "SoldOut", "Discontinued")
_GTINS = ("gtin", "gtin13", "gtin14", "gtin12", "gtin8", "isbn")
_OLD_PRICES = re.compile("ListPrice|StrikethroughPrice|MSRP|SRP|InvoicePrice")
#: Open Graph's names for a product's properties.
_OPEN_GRAPH = {
    "name": ["og:title"],
    "image": ["og:image"],
    "brand": ["product:brand", "og:brand"],
    "sku": ["product:retailer_item_id"],
    "gtin": ["product:ean", "product:upc", "product:gtin", "product:isbn"],
    "mpn": ["product:mfr_part_no"],
    "price": ["product:sale_price:amount", "product:price:amount", "og:price:amount"],
    "priceCurrency": ["product:sale_price:currency", "product:price:currency", "og:price:currency"],
    "availability": ["product:availability", "og:availability"],
}
_MOST_OFFERS = 2000


def find_products(page: Source) -> list[dict[str, Any]]:
    """A row for each product, or variant of one, that the page is about."""
    unpriced: list[dict[str, Any]] = []
    for nodes in _descriptions(page):
        every = chain.from_iterable(_Product(page, node).rows() for node in nodes)
        rows = list({tuple(row.values()): row for row in islice(every, _MOST_OFFERS)}.values())
        # A review widget often adds the same product again, with only a name and a rating.
        offered = [row for row in rows if row["price"] is not None or row["availability"]]
        if any(row["price"] is not None for row in offered):
            if len(offered) == len(unpriced) == 1:
                return [unpriced[0] | {key: v for key, v in offered[0].items() if v is not None}]
            return offered
        unpriced = unpriced or offered or rows
    return [row for row in unpriced if row["name"]]


def _descriptions(page: Source) -> Iterator[list[Node]]:
    """The page's products in JSON-LD, then in microdata, then in Open Graph."""
    for nodes in page.data.syntaxes():
        yield _main_products(page, nodes)
    tags: Node = {
        key: [value for name in names for value in page.data.meta(name)]
        for key, names in _OPEN_GRAPH.items()
    }
    if tags["price"]:
        yield [tags]


def _main_products(page: Source, nodes: list[Node]) -> list[Node]:
    """Leave out the tiles of a listing and related products: they have pages of their own."""
    data = page.data
    main = [entity for node in nodes for entity in data.nodes(node, "mainEntity")]
    products = list({id(n): n for n in (*main, *nodes) if is_a(n, "Product")}.values())
    variants = {id(v) for node in products for v in data.nodes(node, "hasVariant") if v is not node}
    products = [node for node in products if id(node) not in variants]
    if len(products) < 2:
        return products
    here = {_without_query(url) for url in (page.url, page.canonical) if url}
    urls = [(node, _Product(page, node).read(_URL, "url", [node])) for node in products]
    return [node for node, url in urls if not url or _without_query(url) in here]


def _without_query(url: str) -> str:
    return re.split("[?#]", url, maxsplit=1)[0].rstrip("/")


class _Product:
    def __init__(self, page: Source, node: Node) -> None:
        self._page, self._data, self._node = page, page.data, node

    def read(self, reader: Reader, path: str, nodes: Iterable[Node]) -> Any:
        """From the first of the nodes that has it."""
        matches = chain.from_iterable(self._data.values(node, path) for node in nodes)
        return reader.read(matches, self._page.context, self._page.complaints_about(path))

    def rows(self) -> Iterator[dict[str, Any]]:
        group = self._data.nodes(self._node, "isVariantOf")[:1]
        for variant in self._data.nodes(self._node, "hasVariant") or [self._node]:
            lineage = [variant, self._node, *group]
            offers = self._offers(variant) or self._offers(self._node)
            by_sku: dict[str | None, list[Node]] = {}
            for offer in offers:
                by_sku.setdefault(self.read(_TEXT, "sku", [offer]), []).append(offer)
            if len(by_sku) > 1 and None not in by_sku:  # each offer is a size or a colour
                for same in by_sku.values():
                    yield self._row(lineage, same, [*same, *lineage])
            else:
                yield self._row(lineage, offers, [*lineage, *offers])

    def _offers(self, node: Node) -> list[Node]:
        offers: list[Node] = []
        for offer in self._data.nodes(node, "offers")[:_MOST_OFFERS]:
            inner = self._data.nodes(offer, "offers")[: _MOST_OFFERS - len(offers)]
            shared = {key: offer[key] for key in offer.keys() & {"priceCurrency", "availability"}}
            offers += [{**shared, **each} for each in inner if "price" in each] or [offer]
        return offers or ([node] if "price" in node else [])

    def _row(self, lineage: list[Node], offers: list[Node], owners: list[Node]) -> dict[str, Any]:
        quotes = [(self._price(offer), self._availability(offer)) for offer in offers]
        # Of several sellers, the cheapest that has it in stock.
        priced = [(money, state) for money, state in quotes if money]
        priced = [quote for quote in priced if quote[1] not in _UNAVAILABLE] or priced
        priced = [quote for quote in priced if quote[0].currency == priced[0][0].currency]
        money, availability = (
            min(priced, key=lambda q: q[0].amount) if priced else (quotes or [(None, None)])[0]
        )
        top = max((each.up_to or each.amount for each, _ in priced), default=None)
        rials = {"IRR": 1, TOMAN: 10}.get(money.currency or "") if money else None
        return {
            "url": self._page.url,
            "name": self.read(_TEXT, "name", lineage),
            "price": money and money.amount,
            "currency": money and money.currency,
            "price_max": top if money and top != money.amount else None,
            "price_rials": money.amount * rials if money and rials else None,
            "availability": availability,
            "brand": self.read(_TEXT, "brand", lineage),
            "sku": self.read(_TEXT, "sku", owners),
            "gtin": self._gtin(owners),
            "mpn": self.read(_TEXT, "mpn", owners),
            "image": self.read(_IMAGE, "image", lineage),
        }

    def _price(self, offer: Node) -> Money | None:
        specifications = [
            node
            for node in self._data.nodes(offer, "priceSpecification")[:20]
            if not _OLD_PRICES.search(self.read(_TEXT, "priceType", [node]) or "")
            and "validForMemberTier" not in node
        ]
        nodes = [offer, *specifications]
        sign = self.read(_TEXT, "priceCurrency", nodes)
        currency = sign and currency_code(persian.fold(sign), self._page.context)
        if sign and not currency:
            self._page.complaints_about("currency")(sign, "not a currency")
        reader = Price(currency=currency)
        money: Money | None = self.read(reader, "price", nodes)
        money = money or self.read(reader, "lowPrice", nodes)
        # Shops write a price of 0 for what they cannot sell.
        if money is None or (money.amount == 0 and self._availability(offer) in _UNAVAILABLE):
            return None
        high = self.read(reader, "highPrice", nodes)
        return money._replace(up_to=high.amount) if high else money

    def _availability(self, offer: Node) -> str | None:
        if (text := self.read(_TEXT, "availability", [offer])) is None:
            return None
        state = _AVAILABILITY.get(re.sub(r"^.*[/:]|[\W_]", "", persian.fold(text[:200])).lower())
        if state is None:
            self._page.complaints_about("availability")(text, "not a known state")
        return state

    def _gtin(self, owners: list[Node]) -> str | None:
        """In 13 digits where it fits, so that one shop's UPC equals another's EAN."""
        for name in _GTINS:
            if text := self.read(_TEXT, name, owners):
                digits = re.sub("[ -]", "", persian.ascii_digits(text))
                if re.fullmatch(r"\d{8}|\d{11,14}", digits) and int(digits):
                    return digits.lstrip("0").zfill(8 if int(digits) < 10**8 else 13)
                self._page.complaints_about("gtin")(text, "not a GTIN")
        return None
