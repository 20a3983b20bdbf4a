"""What a page says and links to, without the parts that differ each time it is served.

Noise is recognised by its place (an advert, a sidebar) or by its form and context (a time of day,
"5 minutes ago", "1,204 views", a token). Any other number, such as a price or the date of an
event, is substance.
"""

from __future__ import annotations

import re
from collections import defaultdict
from itertools import islice
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from webcrawl.extraction.decoding import decode_page
from webcrawl.extraction.nesting import MAX_TAGS
from webcrawl.extraction.page import Document
from webcrawl.extraction.sniffing import sniff_kind
from webcrawl.extraction.tokens import FLAGS, TOKEN
from webcrawl.persian import fold

_Span = tuple[int, int]

_NAMES = re.compile(r"""\s(?:class|id|rel|role)=("[^"]*|'[^']*|[^\s>]*)""", FLAGS)
_ADVERT_NAME = re.compile(
    r"(?<![a-z0-9])(?:ads?|adv|advert\w*|adsbygoogle|ad(?:slot|box|unit|banner)|sponsor(?:ed)?"
    r"|dfp|taboola|outbrain|tabligh\w*|yektanet|mediaad)(?![a-z])"
)
_WIDGET_NAME = re.compile(
    r"(?<![a-z0-9])(?:sidebar|footer|related|recommend\w*|trending|popular|ticker|promo|banner"
    r"|cookies?|clock|timestamp|timeago|counter|views|visits|hits|complementary|contentinfo)(?![a-z])"
)
#: As in "has-sidebar", a name can describe what an element is beside.
_LAYOUT_NAME = re.compile(r"\b(?:has|with|no|category|tag)[-_]\S+")
_PRICE = re.compile(
    r'price(?:(?:"\s{0,9}:\s{0,9}|(?::amount)?" content=)"?([\d.,]{1,20})'
    r'|[\w -]{0,80}+"[^<>]{0,200}+>((?:[^<]{1,80}+|<[^/>][^>]{0,200}+>){1,4}))',
    FLAGS,
)

_NUMBER = r"\d[\d,.٬٫]{0,20}[km]?"
_MONTH = (
    r"(?:(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?|فروردین|اردیبهشت|خرداد"
    r"|تیر|مرداد|شهریور|مهر|ابان|اذر|دی|بهمن|اسفند|ژانویه|فوریه|مارس|اوریل|مه|ژوین|ژوییه|اوت"
    r"|سپتامبر|اکتبر|نوامبر|دسامبر)"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}|(?:یک|دو|سه|چهار|پنج)? ?شنبه|جمعه)"
_DATE = (
    rf"(?:{_WEEKDAY}[,،]? )?(?:\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}"
    rf"|\d\d?(?:st|nd|rd|th)? {_MONTH}(?: ماه)?(?:,? \d{{4}})?"
    rf"|{_MONTH} \d\d?(?:st|nd|rd|th)?(?:,? \d{{4}})?)"
)
_ZONE = r"(?: ?[ap]m\b)?(?: ?(?:z|utc|gmt|[a-z]{1,2}[sd]t|cet)\b)?(?: ?[+-]\d\d:?\d\d)?"
_TIME = rf"\d\d?:\d\d(?::\d\d(?:\.\d{{1,9}})?)?{_ZONE}"
_EXACT_TIME = rf"\d\d?:\d\d:\d\d(?:\.\d{{1,9}})?{_ZONE}"
_JOIN = r"(?:t|[ ,،|–-]{1,3}(?:at |ساعت:? ?)?)"
_MOMENT = rf"(?:{_DATE}(?:{_JOIN}{_TIME})?|{_TIME}(?:{_JOIN}{_DATE})?|\d{{9,19}}(?:\.\d{{1,9}})?)"
_UNIT = r"(?:sec(?:ond)?|min(?:ute)?|h(?:ou)?r|day|week|month|year|moment|[smhdwy])s?"
_PERSIAN_UNIT = r"(?:ثانیه|دقیقه|ساعت|روز|هفته|ماه|سال)"
_STAMPED = (
    r"(?:generated|rendered|served|cached|retrieved|fetched|accessed|printed|loaded|built"
    r"|updated?|modified|refreshed|checked|as of|today|now|timestamp|(?:current|server|local|page)"
    r" (?:time|date)|امروز|اکنون|به ?روز ?(?:رسانی|شده)|بروز ?(?:رسانی|شده)|تولید شده"
    r"|(?:تاریخ|زمان) (?:چاپ|سرور|تولید))"
)
_COUNTED = (
    r"(?:(?:page ?)?views?|visits?|visitors?|hits|reads|readers|likes|shares|downloads|followers"
    r"|comments?|(?:users?|people|guests?|members?) (?:online|viewing)|online|queries|counter"
    r"|بازدید(?:ها| ?کننده| ?کنندگان)?|مشاهده|لایک|پسند|دیدگاه|نظر|(?:نفر|کاربر|کاربران) انلاین)"
)
#: Long, and with letters and digits well mixed, unlike a word or a model number.
_TOKEN = (
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=\d{0,127}[a-f])[0-9a-f]{16,128}\b"
    r"|(?=(?:[a-z]{0,40}+\d{1,40}+[a-z]){3})[a-z0-9]{20,512}={0,2}"
)
_NOISE = re.compile(
    r"^(?:advert(?:isement)?|sponsored(?: by| links?| content)?|ad|تبلیغ(?:ات)?) ?[:：|–—-].*"
    r"|(?<!\w)(?:"
    + "|".join(
        [
            rf"{_STAMPED}(?: is| on| at| در| ساعت){{0,2}}[ :،,]{{1,3}}{_MOMENT}",
            rf"(?:{_WEEKDAY} {_MONTH} \d\d? {_EXACT_TIME} \d{{4}})",
            rf"(?:{_DATE}{_JOIN})?{_EXACT_TIME}(?:{_JOIN}{_DATE})?",
            rf"\d{{4}}-\d\d-\d\dt{_TIME}",
            rf"(?:about |over )?(?:\d{{1,9}}|an?|one|a few) ?{_UNIT} ago|just now|yesterday\b",
            rf"(?:\d{{1,9}}|یک|دو|سه|چند|نیم) ?{_PERSIAN_UNIT} (?:پیش|قبل)",
            r"(?:لحظاتی|دقایقی|ساعتی) (?:پیش|قبل)|همین الان|دیروز\b",
            rf"{_NUMBER} (?:بار )?{_COUNTED}\b",
            rf"{_COUNTED}(?: count| today| number| no\.| امروز| کل)?[ :#(]{{1,3}}{_NUMBER}",
            rf"(?:viewed|visited|read|downloaded) {_NUMBER} times",
            rf"(?:generated|rendered|served|loaded|took)(?: in)? {_NUMBER} ?(?:ms|s|seconds?)\b",
            r"(?:(?:csrf.?)?token|csrf|nonce|(?:request|session|trace|ray).?id|session|توکن)"
            r"(?: ?[:=#] ?| )(?=[a-z_-]{0,40}\d|[a-f]{6,64}\b)[\w+/=-]{4,}",
            r"1[6-9]\d{8}(?:\.\d{3,9}|\d{3}|\d{6}|\d{9})\b",  # Unix time
            _TOKEN,
        ]
    )
    + ")",
    re.MULTILINE,
)
#: A line that holds nothing else is the page's clock.
_CLOCK_LINE = re.compile(rf"^(?:{_DATE}{_JOIN}{_TIME}|{_TIME}{_JOIN}{_DATE})$", re.MULTILINE)
_URL_NOISE = re.compile(
    r"[?&;](?:[\w-]{0,30}(?:token|nonce|csrf|sess(?:ion)?_?id)|sid|session|sig(?:nature)?|expires"
    r"|_|t|ts|cb|rnd|rand(?:om)?|timestamp|cache_?bust(?:er)?|utm_\w{1,20})=[^&]*"
    rf"|(?<==)(?:{_TOKEN}|\d{{10}}(?:\d{{3}})?\b)",
    re.IGNORECASE,
)
_SPACES = re.compile(r"[^\S\n]+")


class Substance(NamedTuple):
    signature: int
    #: The links that are worth following even if the page has not changed, as a sidebar's are.
    leads: list[str]


def without_noise(text: str) -> str:
    """A form for comparing: its case, spacing and choice of digits count for nothing."""
    text = _SPACES.sub(" ", fold(text).lower())
    return " ".join(_NOISE.sub("", _CLOCK_LINE.sub("", text)).split())


def substance_of(url: str, body: bytes, content_type: str) -> Substance:
    """`body` is decompressed."""
    is_html = sniff_kind(body, content_type) != "text"
    source, _ = decode_page(body, content_type, url, is_html=is_html)
    if not is_html:
        return Substance(_hash(without_noise(source)), [])
    adverts, widgets = _find_boilerplate(source)
    media_type = "application/xhtml+xml" if "xhtml" in content_type else "text/html"

    def read(html: str) -> Document:
        return Document(url, html.encode(errors="replace"), f"{media_type}; charset=utf-8")

    core = read(html := _without(source, adverts + widgets))
    leads = (read(_without(source, adverts)) if widgets else core).links
    # A box with the price is often too plain to pass for main text.
    prices = [TOKEN.sub(" ", found[1] or found[2] or "") for found in _PRICE.finditer(html)]
    text = without_noise("\n".join([core.title, core.text(), *prices]))
    links = sorted({_URL_NOISE.sub("", link) for link in core.links})
    shown = sorted({embed.partition("?")[0] for embed in core.embeds})
    signature = _hash("\n".join([text, str(core.noindex), *links, *shown]))
    return Substance(signature, [link for link in leads if not _URL_NOISE.search(link)])


def _hash(text: str) -> int:
    return xxh3_64_intdigest(text.encode(errors="replace"))


def _find_boilerplate(html: str) -> tuple[list[_Span], list[_Span]]:
    """Where the adverts and the other widgets are. No tree is built, so any nesting will do."""
    adverts: list[_Span] = []
    widgets: list[_Span] = []
    unclosed: defaultdict[str, list[tuple[int, list[_Span] | None]]] = defaultdict(list)
    # Names mislead, so an element stays if it holds the heading or most of the page.
    content_at, largest = -1, max(len(html) // 2, 4000)
    for tag in islice(TOKEN.finditer(html), MAX_TAGS):
        name = (tag[1] or "").lower()
        if name.startswith("/"):
            start, kind = stack.pop() if (stack := unclosed.get(name[1:])) else (0, None)
            if kind is not None and start > content_at and tag.end() - start < largest:
                kind.append((start, tag.end()))
        elif not name and tag[0][:7].lower() == "<iframe":
            widgets.append(tag.span())
        elif name in ("main", "h1", "body", "html"):
            content_at = tag.start()
        elif name:
            said = " ".join(_NAMES.findall(tag[0][:1000])).lower() if len(tag[0]) > 8 else ""
            said = said and _LAYOUT_NAME.sub("", said)
            kind = widgets if name in ("aside", "footer") or _WIDGET_NAME.search(said) else None
            unclosed[name].append((tag.start(), adverts if _ADVERT_NAME.search(said) else kind))
    return adverts, widgets


def _without(html: str, spans: list[_Span]) -> str:
    pieces, position = [], 0
    for start, end in sorted(spans):
        pieces.append(html[position:start])
        position = max(position, end)
    return " ".join([*pieces, html[position:]])
