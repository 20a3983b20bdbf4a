"""Makes watches from what a user gives, or says what is wrong with it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from webcrawl.display import printable, public, readable, timestamp
from webcrawl.errors import UserError
from webcrawl.extraction.page import Document
from webcrawl.extraction.sniffing import sniff_kind
from webcrawl.reading import Crawl
from webcrawl.search import parse_query
from webcrawl.search.tags import filter_tags
from webcrawl.seeds.typed_urls import HTTP, shown, to_url, why_not
from webcrawl.watching.copies import FEWEST_LETTERS, letters
from webcrawl.watching.records import Route, Watch
from webcrawl.watching.store import Store

_LONGEST_TEXT = 2_000_000
_LARGEST_FILE = 50_000_000
_LONGEST_NAME = 60


def query_watch(query: str) -> Watch:
    if error := parse_query(query).error:
        raise UserError(error)
    return Watch(kind="query", subject=_encodable(query), name=_name(query))


def url_watch(crawl: Crawl, text: str) -> Watch:
    if (url := to_url(_encodable(text))) is None:
        raise UserError(f"{shown(text)}: {why_not(text)}")
    page = crawl.page(url, max_body=1)
    subject = " ".join(dict.fromkeys([url, page.url if page else url]))
    return Watch(kind="url", subject=subject, name=printable(readable(public(url))))


def text_watch(text: str, allowed: Sequence[str] = ()) -> Watch:
    if len(text) > _LONGEST_TEXT:
        raise UserError(f"A text may have at most {_LONGEST_TEXT:,} characters: watch it in parts")
    if len(letters(text := _encodable(text))) < FEWEST_LETTERS:
        raise UserError(
            f"A text needs at least {FEWEST_LETTERS} letters. "
            "Watch a phrase with --query '\"the phrase\"', and a file's text with --file"
        )
    try:
        sites = [filter_tags("site", site.strip()) for one in allowed for site in one.split(",")]
    except ValueError as error:
        raise UserError(str(error).replace("site:", "--except", 1)) from None
    return Watch(kind="text", subject=" ".join(text.split()), name=_name(text), allowed=sites)


def read_text(path: Path) -> str:
    """Of a plain text, HTML or PDF file."""
    with path.open("rb") as file:
        data = file.read(_LARGEST_FILE + 1)
    if len(data) > _LARGEST_FILE:
        raise UserError(f"{path} is larger than {_LARGEST_FILE // 1_000_000} MB")
    if data.startswith(b"%PDF-"):
        return _pdf_text(path)
    is_html = path.suffix.lower() in (".html", ".htm", ".xhtml")
    content_type = "text/html" if is_html else "text/plain"
    if not sniff_kind(data, content_type) or data.startswith(b"{\\rtf"):
        raise UserError(f"{path} is not plain text, HTML or PDF: save it as one of those")
    return Document("http://localhost/", data, content_type).text()


def _pdf_text(path: Path) -> str:
    from webcrawl.features.media.decoders.jobs import Description, Job
    from webcrawl.features.media.decoders.pdf import describe

    description = Description()
    try:
        describe(Job(kind="pdf", format="pdf", path=str(path), thumbnail_size=0), description)
    except ValueError as error:
        description.error = str(error)
    if not (text := description.fields.get("text")):
        raise UserError(f"Cannot read {path}: {description.error or 'it holds no text'}")
    return str(text)


def webhook_url(text: str) -> str:
    url = to_url(_encodable(text))
    if not (url and HTTP.match(text.strip())):
        raise UserError("--webhook takes a URL that starts with https:// or http://")
    return url


def add_watch(crawl: Crawl, store: Store, watch: Watch, route: Route) -> tuple[int, bool]:
    """Its id, and whether it is new."""
    watch.added_at, watch.sources = timestamp(), [source.id for source in crawl.sources]
    ends = {file: length for file, length in crawl.cursor().items() if "/items/" in file}
    return store.add(watch, route, {} if watch.past else ends)


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _name(text: str) -> str:
    name = printable(" ".join(text.split()[:_LONGEST_NAME]))
    return name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME].rsplit(" ", 1)[0] + " …"
