# ruff: noqa: E501 (tables of cases)
"""Numbers, prices, dates and text, as sites write them."""

import random
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest
from babel.dates import format_date
from babel.numbers import format_currency, format_decimal

from webcrawl import persian
from webcrawl.mining import (
    Context,
    UnreadableError,
    parse_date,
    parse_datetime,
    parse_number,
    parse_price,
)

NOW = datetime(2024, 3, 19, 22, 0, tzinfo=UTC)  # already the 20th in Tehran


def read(parse, text, locale=None, **context):
    try:
        return parse(text, Context(locale, now=NOW, **context))
    except UnreadableError:
        return None


@pytest.mark.parametrize(
    ("text", "locale", "expected"),
    [
        ("۱۲٫۵", None, 12.5), ("۱۲/۵", None, 12.5), ("١٢٣٤", None, 1234), ("۱٬۲۵۰", None, 1250),
        ("۱،۲۵۰،۰۰۰", None, 1250000), ("۱/۲۵۰/۰۰۰", None, 1250000), ("۲٫۵ میلیون", None, 2500000),
        ("۲ میلیون و ۵۰۰ هزار", None, 2500000), ("۳ هزار ميليارد", None, 3 * 10**12),
        ("\u200f۱۲\u200e-", None, -12), ("−3.5 °C", None, -3.5), ("COVID-19", None, 19),
        ("1,234.56", "de", 1234.56), ("1.234,56", "en", 1234.56), ("1\u202f234,5", None, 1234.5),
        ("1'234.50", None, 1234.5), ("12,34,567", None, 1234567), ("1.5 lakh", None, 150000),
        ("1.234", "de", 1234), ("1.234", "en", 1.234), ("1,234", "de", 1.234), ("1.234", None, None),
        ("1.234", "de-CH", 1.234), ("0.125", None, 0.125), (".5", None, 0.5), ("1.2K views", None, 1200),
        ("300 K", None, 300), ("5kg", None, 5), ("1.2万", None, 12000), ("12 reviews.", None, 12),
        ("4/5", "fa", None), ("4.5 out of 5", "en", None), ("1.2.3", None, None), ("n/a", None, None),
        ("1,23,4", None, None), ("9" * 100, None, None), ("1.234", "zz", None),
    ],
)  # fmt: skip
def test_numbers(text, locale, expected):
    assert read(parse_number, text, locale) == expected


@pytest.mark.parametrize(
    ("text", "locale", "expected"),
    [
        ("۱٬۲۵۰٬۰۰۰ تومان", None, (1250000, "IRT")), ("۱۲۵.۰۰۰تومان", None, (125000, "IRT")),
        ("۸۵۰ هزار تومان", None, (850000, "IRT")), ("۱/۵ میلیون تومان", None, (1500000, "IRT")),
        ("۲ میلیون و ۵۰۰ هزارتومان", None, (2500000, "IRT")), ("۹۰٬۰۰۰ ريال", None, (90000, "IRR")),
        ("\ufdfc ۹۰٬۰۰۰", None, (90000, "IRR")), ("٩٠ ريال", "ar-SA", (90, "SAR")),
        ("٩٠ ريال", "ar", (90, None)), ("۲۰٪ ۸۰٬۰۰۰ تومان", None, (80000, "IRT")),
        ("۲۰٪ تخفیف ۸۰٬۰۰۰ تومان", None, (80000, "IRT")), ("قیمت (تومان): ۵۰۰", None, (500, "IRT")),
        ("۲ تا ۳ میلیون تومان", None, (2000000, "IRT", 3000000)), ("۵۰۰ افغانی", None, (500, "AFN")),
        ("قیمت قبلی: ۱۰۰ تومان قیمت: ۸۰ تومان", None, (80, "IRT")), ("رایگان", None, (0, None)),
        ("1.234,56 €", None, (1234.56, "EUR")), ("$1,234.56", None, (1234.56, "USD")),
        ("$1,234", None, (1234, "USD")), ("$5", "en-CA", (5, "CAD")), ("$5 CAD", None, (5, "CAD")),
        ("R$ 1.234,50", None, (1234.5, "BRL")), ("₹1,23,456", None, (123456, "INR")),
        ("Rs. 499", "en-IN", (499, "INR")), ("1.299,- €", "de", (1299, "EUR")),
        ("CHF 1'299.–", None, (1299, "CHF")), ("99 kr", "sv", (99, "SEK")), ("99 kr", None, (99, None)),
        ("¥1,200", "ja", (1200, "JPY")), ("1\xa0299,00\xa0zł", None, (1299, "PLN")),
        ("$10 – $20", None, (10, "USD", 20)), ("10-20 €", None, (10, "EUR", 20)),
        ("Was $30 Now $20", None, (20, "USD")), ("$20 (save $10)", None, (20, "USD")),
        ("2 for $5", None, (5, "USD")), ("$5 / 100 g", None, (5, "USD")), ("-$5", None, (-5, "USD")),
        ("19,99 € inkl. 19% MwSt.", None, (19.99, "EUR")), ("12.50", None, (12.5, None)),
        ("Shoes - $20", None, (20, "USD")), ("€19,99", None, (19.99, "EUR")),
        ("$30 $20", None, None), ("۱۰۰٬۰۰۰ ۸۰٬۰۰۰ تومان", None, None), ("19€99", None, None),
        ("$20 - $10", None, None), ("1.234 €", None, None), ("تماس بگیرید", None, None),
        ("20% off", None, None), ("$5 or €5", None, None), ("Save $10", None, None),
        ("تماس بگیرید: ۰۲۱۸۸۸۸۷۷۷۷", None, None), ("Only 3 left", None, None),
    ],
)  # fmt: skip
def test_prices(text, locale, expected):
    found = read(parse_price, text, locale)
    assert found == (expected and (*expected, None)[:3])


def test_a_country_domain_settles_what_the_language_leaves_open():
    assert read(parse_price, "$5", "es", base="https://tienda.com.mx/").currency == "MXN"
    assert read(parse_date, "01/02/2024", "en", base="https://a.co.uk/") == date(2024, 2, 1)
    assert read(parse_price, "$5", "en", base="https://startup.co/").currency == "USD"


@pytest.mark.parametrize(
    ("text", "locale", "expected"),
    [
        ("۱۴۰۳/۰۱/۰۱", None, "2024-03-20"), ("۱ فروردین ۱۴۰۳", None, "2024-03-20"),
        ("1403-01-01", "en", "2024-03-20"), ("۰۱/۰۲/۱۴۰۳", None, "2024-04-20"),
        ("چهارشنبه، ۱ فروردين‌ماه ۱۴۰۳ - ۱۴:۳۰", None, "2024-03-20T14:30:00"),
        ("سه شنبه بیست و یکم فروردین ۱۴۰۳", None, "2024-04-09"), ("اول حمل ۱۴۰۳", None, "2024-03-20"),
        ("۳۰ اسفند ۱۴۰۳", None, "2025-03-20"), ("۳۰ اسفند ۱۴۰۲", None, None), ("۱۴۰۳/۰۷/۳۱", None, None),
        ("۱۵ آذر ۹۸", None, "2019-12-06"), ("۹۸/۰۹/۱۵", None, "2019-12-06"), ("۰۳/۰۱/۰۲", "fa", None),
        ("فروردین ۱, ۱۴۰۳", None, "2024-03-20"), ("۲۰ مارس ۲۰۲۴", None, "2024-03-20"),
        ("۱ فروردین ۱۴۰۳ - 20 March 2024", None, "2024-03-20"),
        ("۱۴۰۳/۰۱/۰۱ ساعت ۲:۳۰ ب.ظ", None, "2024-03-20T14:30:00"),
        ("۱۴:۳۰ - ۱۴۰۳/۰۱/۰۱", None, "2024-03-20T14:30:00"),
        ("1403-01-01T14:30:00+03:30", None, "2024-03-20T14:30:00+03:30"),
        ("١٤٤٥/٠٩/١٠", "ar", None), ("١٤٢٠/٠٩/١٠", "ar", None), ("۱۴۴۵/۰۹/۱۰", "fa", None),
        ("2024-03-20T23:30:00-05:00", None, "2024-03-20T23:30:00-05:00"),
        ("2024-03-20 10:00:00 +0100", None, "2024-03-20T10:00:00+01:00"),
        ("Wed, 20 Mar 2024 10:00:00 GMT", None, "2024-03-20T10:00:00+00:00"),
        ("Wed Mar 20 10:00:00 UTC 2024", None, "2024-03-20T10:00:00+00:00"),
        ("March 20th, 2024 at 3:05 p.m. ET", None, "2024-03-20T15:05:00-04:00"),
        ("Mar. 20, 2024 12 AM", None, "2024-03-20T00:00:00"), ("20-Mar-24", None, "2024-03-20"),
        ("20 March 2024, 10:00-12:00", None, "2024-03-20"),
        ("20. März 2024, 10:15 Uhr", "de", "2024-03-20T10:15:00"), ("1er août 2024", None, "2024-08-01"),
        ("20 de marzo de 2024", "es", "2024-03-20"), ("2024年3月20日", None, "2024-03-20"),
        ("01/02/2024", "en-US", "2024-01-02"), ("01/02/2024", "en-GB", "2024-02-01"),
        ("01/02/2024", "fr", "2024-02-01"), ("01/02/2024", "en", None), ("01/02/2024", None, None),
        ("13/02/2024", None, "2024-02-13"), ("01.02.2024", None, "2024-02-01"),
        ("1710928800", None, "2024-03-20T10:00:00+00:00"),
        ("3 hours ago", None, "2024-03-19T19:00:00+00:00"), ("yesterday", None, "2024-03-18"),
        ("24 hours ago", None, "2024-03-18T22:00:00+00:00"), ("today", None, "2024-03-19"),
        ("vor 2 Tagen", "de", "2024-03-17"), ("دیروز", None, "2024-03-19"), ("پریروز", None, "2024-03-18"),
        ("دو ساعت قبل", None, "2024-03-19T23:30:00+03:30"), ("۳ روز پیش", None, "2024-03-17"),
        ("لحظاتی پیش", None, "2024-03-20T01:30:00+03:30"),
        ("دیروز ساعت ۱۴:۳۰", None, "2024-03-19T14:30:00+03:30"),
        ("March 2024", None, None), ("20 March", None, None), ("2024", None, None), ("5 min", None, None),
        ("2024-02-30", None, None), ("0000-00-00", None, None), ("0001-01-01T00:00:00Z", None, None),
        ("1 May 2024 to 3 May 2024", None, None), ("soon", None, None), ("10:30", None, None),
        ("2 hours 5 min", None, None), ("3 weeks", None, None),
    ],
)  # fmt: skip
def test_dates(text, locale, expected):
    found = read(parse_datetime, text, locale)
    assert (found and found.isoformat()) == expected


def test_a_zone_is_for_times_that_state_none():
    tehran = {"timezone": "Asia/Tehran"}
    assert str(read(parse_datetime, "2024-03-20 10:00", **tehran)) == "2024-03-20 10:00:00+03:30"
    assert str(read(parse_datetime, "2024-03-20T10:00Z", **tehran)) == "2024-03-20 10:00:00+00:00"


def test_jalali_days_follow_one_another_through_the_leap_years():
    day, leap_years = date(1991, 3, 21), []
    for year in range(1370, 1412):
        assert parse_date(f"{year}/1/1") == day
        is_leap = read(parse_date, f"{year}/12/30") is not None
        leap_years += [year] * is_leap
        day += timedelta(days=365 + is_leap)
    assert leap_years == [1370, 1375, 1379, 1383, 1387, 1391, 1395, 1399, 1403, 1408]


LOCALES = (
    "en_US en_GB en_IN de_DE de_CH fr_FR es_ES it_IT pt_BR nl_NL ru_RU tr_TR pl_PL sv_SE ja_JP"
)


@pytest.mark.parametrize("locale", LOCALES.split())
def test_what_cldr_writes_is_read_back(locale):
    chance, context = random.Random(locale), Context(locale)
    for _ in range(40):
        number = Decimal(chance.randrange(10 ** chance.randint(1, 9))) / chance.choice(
            [1, 100, 1000]
        )
        assert parse_number(format_decimal(number, locale=locale), context) == float(number)
        amount = round(number, 2)
        price = parse_price(format_currency(amount, "EUR", locale=locale), context)
        assert price == (float(amount), "EUR", None)
        day = date(2000, 1, 1) + timedelta(days=chance.randrange(12000))
        for style in "short", "medium", "long", "full":
            assert parse_date(format_date(day, style, locale), context) == day


def test_noise_gives_a_value_or_a_reason():
    chance = random.Random(1)
    pieces = [
        *"0123456789۱۲.,/-:٫٬ %$€+",
        "1403",
        "2024",
        "تومان",
        "هزار",
        " و ",
        "may",
        "دی",
        "pm",
        "²",
    ]
    read_count = 0
    for _ in range(1500):
        text = "".join(chance.choices(pieces, k=chance.randint(0, 12)))
        for parse in parse_number, parse_price, parse_datetime:
            with suppress(UnreadableError):
                parse(text, Context(chance.choice([None, "fa", "de", "en-US"])))
                read_count += 1
    assert 200 < read_count < 3000


def test_persian_is_spelt_one_way():
    assert persian.normalize("\u200fكتـــاب\u200c\u200cهاي ﻋﻠﻲ\u200c ۱۲") == "کتاب\u200cهای علی ۱۲"
    assert persian.fold("مُؤسّسهٔ آب\u200cها ١۲") == "موسسه اب ها 12"
    assert persian.is_arabic("في المدينة")
    assert not persian.is_arabic("علي كريمي")


def test_the_parsers_need_no_scrapy():
    code = (
        "import sys, webcrawl.mining.rules, webcrawl.mining.miner; print('scrapy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
