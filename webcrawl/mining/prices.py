"""A price and its currency, from the text that a shop shows."""

from __future__ import annotations

import re
from typing import NamedTuple

from webcrawl.mining.context import UNKNOWN, Context, UnreadableError
from webcrawl.mining.currencies import TOMAN, currency_code, find_signs
from webcrawl.mining.numbers import (
    Figure,
    find_figures,
    is_negative,
    join_parts,
    plain,
    prepare,
    read_parts,
)

_FREE = re.compile(r"(?:free|gratis|gratuit|kostenlos|رایگان|مجانی|مجانا)[.!]?", re.IGNORECASE)
_NOT_THE_PRICE = re.compile(
    r"(?:\b(?:was|rrp|msrp|uvp|statt|save|(?:list|old|original|regular) price(?: was)?)"
    r"|قیمت (?:قبلی?|اصلی)|قبل از تخفیف|سود شما)[ :.]*$",
    re.IGNORECASE,
)
_IS_A_DISCOUNT = re.compile(r" ?(?:off\b|تخفیف(?! ?:| ?\d))", re.IGNORECASE)
_IS_A_SAVING = re.compile(r"(?:\bsave|سود شما)[ :]*$", re.IGNORECASE)
_LABEL = re.compile(
    r"[^\w]*|.*(?:pri[cx]e?|preis|precio|prezzo|preço|cost|from|now|ab|fiyat|цена|قیمت|مبلغ|سعر|از)\W*",
    re.IGNORECASE,
)
_UNIT = re.compile(r"\W*(?:[^\W\d]{1,3}\W*)?|\W*(?:/|per |each).*", re.DOTALL)
_RANGE = re.compile(r"-|~|to|bis|à|تا|الی", re.IGNORECASE)
_GAP = re.compile(r"(?:[.,]-+)?[ .]?[ (]?")
# No one writes thousandths of these, and these others are never written with a decimal comma.
_GROUPING = {
    **dict.fromkeys((TOMAN, "IRR", "JPY", "KRW", "VND", "IDR", "CLP", "COP", "HUF", "ISK"), ".,/٫"),
    **dict.fromkeys(("USD", "GBP", "INR"), ","),
}


class Money(NamedTuple):
    amount: int | float
    currency: str | None
    #: The top of a range, whose bottom is `amount`.
    up_to: int | float | None = None


class _Offer(NamedTuple):
    """A number with the currency signs that touch it."""

    parts: list[Figure]
    signs: list[str]
    start: int
    end: int


def parse_price(text: str, context: Context = UNKNOWN, currency: str | None = None) -> Money:
    """The one price, or range of prices, in `text`. Raises UnreadableError.

    `currency` is for text that names none, or has a sign that several currencies share.
    """
    line, is_persian = prepare(text)
    if _FREE.fullmatch(line):
        return Money(0, currency)
    offers = _current_prices(line, _find_offers(line))
    if not offers:
        raise UnreadableError("no price")
    signs = [sign for offer in offers for sign in offer.signs]
    if not signs and len(loose := find_signs(line)) == 1:  # as in "Price (EUR): 12"
        signs = [loose[0][0]]
    if not signs and not _is_bare_amount(line, offers):
        raise UnreadableError("no price")
    code = _one_currency(signs, context, currency)
    is_range = len(offers) == 2 and _is_range(line, *offers)
    grouping = _GROUPING.get(code or "", "")
    amounts = [read_parts(offer.parts, context, is_persian, grouping) for offer in offers]
    if is_range:
        low, high = amounts
        scale = offers[1].parts[0].scale
        if offers[0].parts[0].scale == 1 and low * scale <= high:  # as in "2 to 3 million"
            low *= scale
        if low > high:
            raise UnreadableError("more than one price")
        return Money(plain(low), code, plain(high) if high > low else None)
    if len(set(amounts)) > 1:
        raise UnreadableError("more than one price")
    first = offers[0]
    minus_after_sign = line[first.start : first.parts[0].start].endswith("-")
    negative = minus_after_sign or is_negative(line, first.start)
    return Money(plain(-amounts[0] if negative else amounts[0]), code)


def _is_bare_amount(line: str, offers: list[_Offer]) -> bool:
    """With no currency, "Price: 12" is a price, and "Only 3 left" or a phone number is not."""
    before, after = line[: offers[0].start], line[offers[-1].end :]
    return bool(
        _LABEL.fullmatch(before)
        and _UNIT.fullmatch(after)
        and not re.match(r"0\d", offers[0].parts[0].digits)
    )


def _one_currency(signs: list[str], context: Context, expected: str | None) -> str | None:
    if not signs:
        return expected
    stated = next((sign for sign in signs if re.fullmatch("[A-Z]{3}", sign)), expected)
    codes = {currency_code(sign, context, stated) for sign in signs}
    if len(codes) > 1:
        raise UnreadableError("more than one currency")
    return codes.pop()


def _find_offers(line: str) -> list[_Offer]:
    signs = find_signs(line)
    figures = [
        figure
        for figure in find_figures(line)
        if not line[figure.end :].lstrip().startswith(("%", "درصد"))
        and not (line[: figure.start].endswith("%") and not line[: figure.start - 1][-1:].isdigit())
    ]
    # In "2 $5" the sign is the second number's, and in "2 € 5 €" each has its own.
    offers = []
    numbers = join_parts(line, figures)
    starts = {parts[0].start for parts in numbers}
    for parts in numbers:
        start, end, own = parts[0].start, parts[-1].end, []
        for sign in list(signs):
            leads = sign.end() <= start and line[sign.end() : start] in ("", " ", ".", ". ", "-")
            trails = sign.start() >= end and _GAP.fullmatch(line, end, sign.start())
            if leads or (trails and not (sign.end() in starts and sign.start() > end)):
                start, end = min(start, sign.start()), max(end, sign.end())
                own.append(sign[0])
                signs.remove(sign)
        offers.append(_Offer(parts, own, start, end))
    return offers


def _is_range(line: str, low: _Offer, high: _Offer) -> bool:
    return bool(_RANGE.fullmatch(line[low.end : high.start].strip()))


def _current_prices(line: str, offers: list[_Offer]) -> list[_Offer]:
    """Leave out quantities, old prices and savings."""
    if len(offers) == 1:
        is_saving = _IS_A_SAVING.search(line, 0, offers[0].start)
        return [] if is_saving or _IS_A_DISCOUNT.match(line, offers[0].end) else offers
    if len(offers) == 2 and _is_range(line, *offers):
        return offers
    priced = [offer for offer in offers if offer.signs]
    for number, offer in enumerate(offers[1:]):
        before = offers[number]
        touching = line[before.end : offer.start] in ("", " ")
        # A bare number next to a price may be its cents, the old price or the new one.
        if bool(before.signs) != bool(offer.signs) and (touching or _is_range(line, before, offer)):
            priced.append(offer if before.signs else before)
    return [
        offer
        for offer in sorted(priced or offers, key=lambda offer: offer.start)
        if not _NOT_THE_PRICE.search(line, 0, offer.start)
        and not _IS_A_DISCOUNT.match(line, offer.end)
    ]
