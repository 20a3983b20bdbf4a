"""Finding the URL in a line of a list or a table, as people write them."""

from __future__ import annotations

import csv
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice

from webcrawl.errors import UserError
from webcrawl.seeds.typed_urls import FILE_ENDINGS, HAS_PATH, HTTP, PADDING, shown, to_url, why_not
from webcrawl.urls import normalize

_SEPARATORS = "\t,;|"
_MOST_TITLE_LINES = 20
_MOST_LINES_IN_A_ROW = 100
# Most lines of a large file: one URL, or a domain with or without its rank.
_USUAL = re.compile(
    r"(?:(https?://[a-z0-9.:-]++(?:/[!#-+\--:<-{}~]*+)?)"
    rf"|(?:\d++[,;\t])?((?:[a-z0-9-]++\.)++(?!(?:{FILE_ENDINGS}|localhost)$)[a-z]{{2,}}+))$"
)
_COMMENT = re.compile(r'\s#(?:\s|[^,;\t|"#]*+(?:#|$))')
# A row may start with "#" too: a spreadsheet's error value, or a rank.
_COMMENT_LINE = re.compile(r"// |#(?!(?:\d*|N/A|[A-Z/0]+[!?])[,;\t|].)")
_COMPLETE_PATH = re.compile(rf"(?:/|\.(?:{FILE_ENDINGS}))$", re.I)
_REST_OF_PATH = re.compile(rf"[/=&%]|\.(?:{FILE_ENDINGS})$", re.I)
_URL_NAMES = r"urls?|uri|links?|href|seeds?|لینک|پیوند"
_SITE_NAMES = (
    r"domains?|host(?:name)?s?|(?:web ?)?sites?|home ?page|origin|address"
    r"|آدرس|نشانی|دامنه|(?:وب.?)?سایت"
)
# From the surest name for a column of seeds to the least sure.
_HEADINGS = [
    re.compile(pattern)
    for pattern in (
        rf"^(?:{_URL_NAMES})$",
        rf"^(?:{_SITE_NAMES})$",
        rf"\b(?:{_URL_NAMES})\b|url$",
        rf"\b(?:{_SITE_NAMES})\b",
    )
]


def _cells(line: str, separator: str) -> list[str]:
    if '"' in line:
        with suppress(csv.Error):
            return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return line.split(separator)


def _separator(line: str) -> str | None:
    unquoted = re.sub(r'"[^"]*"', "", line)
    if "\t" in unquoted:
        return "\t"
    found = [separator for separator in _SEPARATORS if separator in unquoted]

    def score(separator: str) -> tuple[bool, int]:
        cells = _cells(line, separator)[:50]
        is_clean = any(to_url(c) and not any(s in c for s in found) for c in cells)
        return is_clean, len(cells)

    return max(found, key=score, default=None) if len(found) != 1 else found[0]


def _may_be_one_url(line: str, separator: str) -> bool:
    """Whether the separators could as well be characters of a path or a query."""
    first, *rest = line.split(separator)
    return (
        bool(HAS_PATH.match(first))
        and not re.search(r'[\s"]', line)
        and not any(map(HTTP.match, rest))
        and to_url(first) is not None
    )


class SeedLines:
    """Reads one file. `sample` is its first lines, if they can be had without waiting."""

    def __init__(self, name: str, on_bad: Callable[[str], None], sample: list[str]) -> None:
        self._name = name
        self._on_bad = on_bad
        self._sample = sample
        self._separator: str | None = None
        #: The header's URL columns, best first, if it has one. The first row with a URL picks one.
        self._columns: list[int] = []
        self._width = 0
        self._verdict = cache(self._is_table)
        self._has_started = False
        #: Bad lines before the first seed. They are titles, and not reported, if a table follows.
        self._pending: list[str] = []

    def urls(self, lines: Iterable[str]) -> Iterator[str]:
        numbered = enumerate(lines, 1)
        ahead: deque[tuple[int, str]] = deque()
        is_usual = _USUAL.match
        for entry in numbered:
            if self._has_started and not self._columns and (usual := is_usual(entry[1])):
                url = normalize(usual[1] or f"https://{usual[2]}/")
                if url:
                    yield url
                    continue
            ahead.append(entry)
            while ahead:
                number, line = ahead.popleft()
                if line.count('"') % 2:
                    line = self._whole_row(line, ahead, numbered)
                yield from self._read(number, line)
        self._report_pending()

    def _whole_row(
        self, line: str, ahead: deque[tuple[int, str]], numbered: Iterator[tuple[int, str]]
    ) -> str:
        """Join the lines of a quoted cell. A quote that is never closed costs no other line."""
        if not re.search(r'[,;\t|]"|^"(?!http)', line) or line.startswith("#"):
            return line
        row = line
        for count in range(_MOST_LINES_IN_A_ROW):
            if count == len(ahead):
                ahead.extend(islice(numbered, 1))
                if count == len(ahead):
                    break
            following = ahead[count][1]
            row += following
            if '"' in following and not re.match(
                r'(?:[^"]|"")*+(?:"(?:[,;\t|]|\s*$)|$)', following
            ):
                break
            if row.count('"') % 2 == 0:
                for _ in range(count + 1):
                    ahead.popleft()
                return row
        return line

    def _read(self, number: int, line: str) -> list[str]:
        text = line.strip(PADDING)
        if not text.strip(_SEPARATORS + '" '):
            return []
        if (not self._has_started and self._take_header(line)) or _COMMENT_LINE.match(text):
            return []
        urls, bad_text = self._in_columns(line) if self._columns else self._anywhere(text)
        if urls:
            self._has_started = True
            self._report_pending()
            return urls
        problem = f"{self._name}, line {number}: {why_not(bad_text)}: {shown(bad_text or text)}"
        if self._has_started or "://" in text or len(self._pending) >= _MOST_TITLE_LINES:
            self._report_pending()
            self._on_bad(problem)
        else:
            self._pending.append(problem)
        return []

    def _report_pending(self) -> None:
        while self._pending:
            self._on_bad(self._pending.pop(0))

    def _take_header(self, line: str) -> bool:
        separator = _separator(line)
        cells = _cells(line, separator) if separator else [line]
        if line.startswith("#") and cells[0].strip() != "#":
            return False
        names = [cell.strip(PADDING + '"').lower().replace("_", " ") for cell in cells]
        # A lone cell that merely mentions sites is a title.
        headings = _HEADINGS if sum(map(bool, names)) > 1 else _HEADINGS[:2]
        columns = [
            i for heading in headings for i, name in enumerate(names) if heading.search(name)
        ]
        if not columns or "://" in line or any(map(to_url, cells)):
            return False
        self._separator, self._columns, self._width = separator, columns, len(cells)
        self._pending.clear()
        return True

    def _in_columns(self, line: str) -> tuple[list[str], str]:
        cells = _cells(line, self._separator) if self._separator else [_COMMENT.split(line, 1)[0]]
        if self._separator and len(cells) > self._width:
            # A URL in the last column, with commas and without quotes.
            last = self._separator.join(cells[self._width - 1 :]).strip().rstrip(self._separator)
            if _may_be_one_url(last, self._separator):
                cells[self._width - 1] = last
        bad_text = ""
        for column in self._columns:
            text = cells[column].strip(PADDING) if column < len(cells) else ""
            if url := to_url(text):
                self._columns = [column]
                return [url], ""
            if "://" in text or (not text and len(cells) > 1):
                return [], text
            bad_text = bad_text or text
        if not self._has_started and (urls := self._anywhere(line.strip(PADDING))[0]):
            self._columns = []  # the header was a title after all
            return urls, ""
        return [], bad_text or line

    def _anywhere(self, text: str) -> tuple[list[str], str]:
        text = _COMMENT.split(text, 1)[0].rstrip(PADDING)
        separator = _separator(text)
        if separator and _may_be_one_url(text, separator) and not self._is_row(text, separator):
            separator = None
        cells = _cells(text, separator) if separator else _words(text)
        cells = [cell for cell in (cell.strip(PADDING) for cell in cells) if cell]
        # Next to a full URL, a cell such as "Amazon.com" is a name.
        candidates = [cell for cell in cells if "://" in cell] or cells
        urls = [url for url in map(to_url, candidates) if url]
        if urls and separator and not self._has_started:
            self._pending.clear()
        is_list = len(urls) == len(cells) and not any(
            cell[-1].isdigit() and "/" not in cell for cell in cells[1:]
        )
        bad_text = candidates[0] if len(candidates) == 1 else text
        return urls if is_list else urls[:1], bad_text

    def _is_row(self, text: str, separator: str) -> bool:
        """For a line that could also be one URL. The other lines decide, if there are any."""
        verdict = self._verdict(separator)
        return _url_ends_at(text, separator) if verdict is None else verdict

    def _is_table(self, separator: str) -> bool | None:
        rows = [row.strip() for row in self._sample if "." in row and not row.startswith("#")]
        parted = [row for row in rows if separator in row]
        if len(rows) < 2:
            return None
        if len(parted) * 2 <= len(rows):
            return False
        if any(_url_ends_at(r, separator) or not _may_be_one_url(r, separator) for r in parted):
            return True
        if parted == rows and not any(_REST_OF_PATH.search(r.split(separator, 1)[1]) for r in rows):
            raise UserError(
                f"{self._name}: is {separator!r} part of the URL in {shown(rows[0])}? "
                f"Add a first line: 'url' if it is, or 'url{separator}other' if it is not."
            )
        return False


def _url_ends_at(row: str, separator: str) -> bool:
    first, second, *_ = row.split(separator, 2)
    return bool(_COMPLETE_PATH.search(first)) and not _REST_OF_PATH.search(second)


def _words(text: str) -> list[str]:
    """Split at spaces, unless they may be part of a path or the line is prose."""
    words = text.split()
    if len(words) < 2:
        return words
    if all(map(HTTP.match, words)) or (
        len(words) == 2 and re.fullmatch(r"\d+[.)]?|[-*•]", words[0])
    ):
        return words
    is_whole = not HAS_PATH.match(words[0]) or _COMPLETE_PATH.search(words[0])
    return words if is_whole and HTTP.match(text) and to_url(words[0]) else [text]
