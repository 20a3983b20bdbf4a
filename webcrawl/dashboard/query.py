"""What a request asks for."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from urllib.parse import urlencode

from webcrawl.errors import UserError

_LAST_PAGE = 100_000


@dataclass(frozen=True, slots=True)
class Query:
    path: str
    values: Mapping[str, str]
    #: False when an open page is refreshing itself.
    eager: bool

    def text(self, name: str) -> str:
        return self.values.get(name, "").strip()

    def choice(self, name: str, choices: Collection[str], default: str) -> str:
        if (value := self.text(name) or default) not in choices:
            raise UserError(f"{name} must be one of {', '.join(choices)}")
        return value

    def page(self, last: int = _LAST_PAGE) -> int:
        given = self.text("page") or "1"
        if not (given.isdecimal() and len(given) < 10 and 1 <= int(given) <= last):
            raise UserError(f"page must be a number from 1 to {last:,}")
        return int(given)

    def link(self, **changes: object) -> str:
        """This view with other values, and on its first page unless told otherwise."""
        values = {**self.values, "page": None, **changes}
        return f"{self.path}?{urlencode({k: v for k, v in values.items() if v})}"
