"""Each product of a shop, from its structured data, in columns that compare across shops."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from scrapy.http import Response

from webcrawl.mining import MiningSpider


class ProductsSpider(MiningSpider):
    name = "products"

    def parse_page(self, response: Response) -> Iterable[dict[str, Any]]:
        from webcrawl.mining.products import find_products

        return find_products(self.page(response))
