"""What a value's page says about how to read it."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from babel import Locale

#: Longer text is not one number, price or date.
LONGEST_VALUE = 500
#: Is told of each text that cannot be read, and the reason.
Complain = Callable[[str, str], None]

_COUNTRY_DOMAIN = re.compile(r"https?://[^/]*\.([a-z]{2})(?::\d+)?(?:/|$)")
_GENERIC_DOMAINS = frozenset("ai cc co eu fm gg io ly me sh so to tv ws".split())  # noqa: SIM905
_REGION = re.compile(r"-([A-Za-z]{2})(?:-|$)")


class UnreadableError(ValueError):
    """There is a value, but it cannot be read without guessing. The message says why."""


class PageTooCostlyError(Exception):
    """Reading the page would take time or memory out of all proportion to its size."""


class Markup(str):
    """An element's HTML, as opposed to text that happens to hold angle brackets."""

    __slots__ = ()


class Data(str):
    """A value written for programs, as in JSON-LD, where a dot is the decimal mark."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Context:
    #: A language tag, such as "fa" or "en-GB".
    locale: str | None = None
    #: The URL against which links are resolved, and the codec in which their queries are sent.
    base: str | None = None
    encoding: str = "utf-8"
    #: When the page was served, which is what "yesterday" counts from.
    now: datetime | None = None
    #: The IANA zone of times that state none.
    timezone: str | None = None

    @property
    def language(self) -> str | None:
        return self.locale[:3].rstrip("-_").lower() if self.locale else None

    @property
    def region(self) -> str | None:
        """The locale's country, or else that of the site's domain."""
        if self.locale and (region := _REGION.search(self.locale.replace("_", "-"))):
            return region[1].upper()
        domain = _COUNTRY_DOMAIN.match(self.base or "")
        if domain is None or domain[1] in _GENERIC_DOMAINS:
            return None
        return "GB" if domain[1] == "uk" else domain[1].upper()

    @property
    def conventions(self) -> Locale | None:
        return find_locale(self.language, self.region) if self.language else None


#: For a value that comes with no page.
UNKNOWN = Context()


@lru_cache(maxsize=256)
def find_locale(language: str, region: str | None = None) -> Locale | None:
    """CLDR's conventions for a language, in the given country if it has its own."""
    from babel import Locale, UnknownLocaleError

    for name in (f"{language}_{region}", language) if region else (language,):
        try:
            locale = Locale.parse(name)
        except (UnknownLocaleError, ValueError):
            continue
        if locale.territory in (region, None):
            return locale
    return None
