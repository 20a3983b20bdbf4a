"""From pages to clean tables. Spiders import what they need from here.

Names load on first use: the value parsers need no Scrapy, and `broad` needs none of this.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from webcrawl.mining.context import Context as Context
    from webcrawl.mining.context import UnreadableError as UnreadableError
    from webcrawl.mining.dates import parse_date as parse_date
    from webcrawl.mining.dates import parse_datetime as parse_datetime
    from webcrawl.mining.loaders import Loader as Loader
    from webcrawl.mining.numbers import parse_number as parse_number
    from webcrawl.mining.prices import parse_price as parse_price
    from webcrawl.mining.spider import MiningSpider as MiningSpider
    from webcrawl.mining.values import Date as Date
    from webcrawl.mining.values import DateTime as DateTime
    from webcrawl.mining.values import Html as Html
    from webcrawl.mining.values import Image as Image
    from webcrawl.mining.values import Integer as Integer
    from webcrawl.mining.values import Number as Number
    from webcrawl.mining.values import Price as Price
    from webcrawl.mining.values import Text as Text
    from webcrawl.mining.values import Url as Url

_NAMES = {
    "context": "Context UnreadableError",
    "dates": "parse_date parse_datetime",
    "loaders": "Loader",
    "numbers": "parse_number",
    "prices": "parse_price",
    "values": "Date DateTime Html Image Integer Number Price Text Url",
    "spider": "MiningSpider",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
