"""The currency that a sign, a code or a word stands for."""

from __future__ import annotations

import re
from functools import cache, lru_cache

from webcrawl.mining.context import Context

#: The toman, which is ten rials, has no ISO 4217 code. Iranian shops use this one.
TOMAN = "IRT"

# Each currency's signs, in the form that `persian.fold` gives them.
_SIGNS = {
    TOMAN: "تومان|تومن|toman|tomans|Toman|Tomans|TOMAN|IRT",
    "EUR": "€|euro|euros|Euro|Euros|یورو",
    "USD": "US$|US $|U$S|دلار|دلار امریکا",
    "CAD": "CA$|C$|CDN$|CAD$|دلار کانادا",
    "AUD": "AU$|A$|AU $|دلار استرالیا",
    "NZD": "NZ$", "HKD": "HK$", "SGD": "S$", "MXN": "MX$", "TWD": "NT$", "BRL": "R$",
    "GBP": "£|پوند", "EGP": "E£|ج.م", "INR": "₹", "KRW": "₩|원", "JPY": "円", "CNY": "元|RMB",
    "RUB": "₽|руб|р.", "UAH": "₴|грн", "TRY": "₺|TL|لیر", "PLN": "zł", "CZK": "Kč", "HUF": "Ft",
    "RON": "lei", "ILS": "₪", "VND": "₫|đ", "THB": "฿", "PHP": "₱", "NGN": "₦", "KZT": "₸",
    "IDR": "Rp", "MYR": "RM", "CHF": "Fr.|SFr.", "AFN": "؋|افغانی", "AED": "د.ا|درهم امارات",
    "SAR": "ر.س|ریال سعودی|ریال عربستان", "QAR": "ر.ق|ریال قطری|ریال قطر", "KWD": "د.ک",
    "OMR": "ر.ع|ریال عمانی|ریال عمان", "IRR": "ریال ایران",
}  # fmt: skip
_CODES = {sign: code for code, signs in _SIGNS.items() for sign in signs.split("|")}
_DOLLARS = "USD CAD AUD NZD SGD HKD TWD MXN ARS CLP COP UYU DOP BRL"
_RIALS = "IRR SAR QAR OMR YER"
# Signs that several currencies share: those currencies, and the meaning in any other country.
_SHARED = {
    **dict.fromkeys(("$", "dollar", "dollars"), (_DOLLARS, "USD")),
    **dict.fromkeys(("ریال", "rial", "rials", "Rial", "Rials"), (_RIALS, "IRR")),
    **dict.fromkeys(("¥", "￥"), ("JPY CNY", None)),
    **dict.fromkeys(("kr", "Kr"), ("SEK NOK DKK ISK", None)),
    **dict.fromkeys(("Rs", "₨"), ("INR PKR LKR NPR", None)),
    "درهم": ("AED MAD", "AED"),
}
_HOME_COUNTRY = {"ja": "JP", "zh": "CN", "sv": "SE", "da": "DK", "is": "IS", "hi": "IN", "ur": "PK"}
_HOME_COUNTRY |= dict.fromkeys(("no", "nb", "nn"), "NO")
# Codes that are also words, as in "ALL 20% OFF". They count only in a line with no other letters.
_WORDS = frozenset({"ALL", "TOP", "CUP", "PEN", "BOB", "MOP", "GEL", "SOS", "MAD", "TRY", "AMD"})
_LETTER = r"[^\W\d_\u3000-\ud7ff]"  # Chinese, Japanese and Korean put no space around a word


def _as_pattern(sign: str) -> str:
    before = rf"(?<!{_LETTER})" if sign[0].isalpha() and sign not in ("تومان", "ریال") else ""
    after = rf"(?!{_LETTER})" if sign[-1].isalpha() and sign != "تومان" else ""
    return before + re.escape(sign) + after


@cache
def _sign_pattern() -> re.Pattern[str]:
    signs = sorted([*_CODES, *_SHARED], key=len, reverse=True)
    starts = re.escape("".join({sign[0] for sign in signs}))
    known = "|".join(map(_as_pattern, signs))
    return re.compile(rf"(?=[A-Z{starts}])(?:{known}|(?<![A-Za-z])[A-Z]{{3}}(?![A-Za-z]))")


@cache
def _iso_codes() -> frozenset[str]:
    from babel.core import get_global

    used = get_global("territory_currencies").values()
    return frozenset(
        code
        for history in used
        for code, _, end, is_tender in history
        if is_tender and (end is None or end[0] >= 2020)
    )


def find_signs(line: str) -> list[re.Match[str]]:
    return [
        found
        for found in _sign_pattern().finditer(line)
        if (sign := found[0]) in _CODES
        or sign in _SHARED
        or (sign in _iso_codes() and (sign not in _WORDS or sum(map(str.isalpha, line)) == 3))
    ]


def currency_code(sign: str, context: Context, expected: str | None = None) -> str | None:
    """The ISO 4217 code, or IRT. None if the sign is unknown, or could mean several."""
    if code := _CODES.get(sign):
        return code
    if sign not in _SHARED:
        code = sign.upper()
        return code if code == TOMAN or code in _iso_codes() else None
    choices, usual = _SHARED[sign]
    if expected and expected in choices:
        return expected
    region = context.region or _HOME_COUNTRY.get(context.language or "")
    if region and (local := _local_currency(region)) and local in choices:
        return local
    return None if context.language == "ar" and choices is _RIALS else usual


@lru_cache(maxsize=256)
def _local_currency(region: str) -> str | None:
    from babel.numbers import get_territory_currencies

    return next(iter(get_territory_currencies(region)), None)
