"""Describe a PDF."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import datetime
from typing import Any

import pypdfium2  # type: ignore[import-untyped]
import pypdfium2.raw as pdfium  # type: ignore[import-untyped]

from webcrawl.features.media.decoders.jobs import Description, Job
from webcrawl.features.media.decoders.pdf_text import page_text
from webcrawl.features.media.decoders.pictures import as_jpeg
from webcrawl.features.media.decoders.reading_order import ordinary_letters

MAX_TEXT = 16_000_000
MAX_LINKS = 50_000

_LONGEST_URL = 8192
#: PDFium keeps what it has parsed until the document is closed.
_PAGES_PER_OPENING = 500
_DATE = re.compile(r"(?:D:)?(\d{4})(\d\d)?(\d\d)?(\d\d)?(\d\d)?(\d\d)?(?:(Z)|([+-]\d\d)'?(\d\d)?)?")


def describe(job: Job, description: Description) -> None:
    fields = description.fields
    try:
        document = pypdfium2.PdfDocument(job.path)
    except pypdfium2.PdfiumError as error:
        if error.err_code not in (pdfium.FPDF_ERR_PASSWORD, pdfium.FPDF_ERR_SECURITY):
            raise ValueError("it is damaged") from None
        fields["encrypted"], description.error = True, "it needs a password"
        return
    with closing(document):
        fields.update(
            pages=len(document),
            encrypted=pdfium.FPDF_GetSecurityHandlerRevision(document) != -1,
            title=_metadata(document, "Title"),
            author=_metadata(document, "Author"),
            created_at=_date(_metadata(document, "CreationDate")),
            modified_at=_date(_metadata(document, "ModDate")),
        )
    _read_pages(job, description)


def _read_pages(job: Job, description: Description) -> None:
    texts: list[str] = []
    links: dict[str, None] = {}
    size, has_images, fields = 0, False, description.fields
    for number, document in _each_page(job.path, fields["pages"]):
        try:
            with closing(document[number]) as page, closing(page.get_textpage()) as text:
                if found := page_text(text):
                    texts.append(found)
                    size += len(found)
                elif not texts and not has_images:
                    has_images = pdfium.FPDFPage_CountObjects(page) > 0
                if len(links) < MAX_LINKS:
                    links.update(dict.fromkeys(_links(document, page, text, found)))
                if number == 0 and job.thumbnail_size:
                    picture = page.render(scale=(job.thumbnail_size - 0.01) / max(page.get_size()))
                    description.thumbnail = as_jpeg(picture.to_pil().convert("RGB"))
        except pypdfium2.PdfiumError:
            description.error = description.error or f"page {number + 1} is damaged"
        if size > MAX_TEXT:
            fields["truncated"] = "text"
            break
    fields.update(text="\n\n".join(texts)[:MAX_TEXT], image_only=has_images and not texts)
    description.links = list(links)[:MAX_LINKS]


def _each_page(path: str, pages: int) -> Iterator[tuple[int, Any]]:
    for first in range(0, pages, _PAGES_PER_OPENING):
        with closing(pypdfium2.PdfDocument(path)) as document:
            for number in range(first, min(first + _PAGES_PER_OPENING, pages)):
                yield number, document


def _links(document: Any, page: Any, text_page: Any, text: str) -> Iterator[str]:
    """Those that can be clicked, and addresses that are written out."""
    place, link = ctypes.c_int(0), pdfium.FPDF_LINK()
    buffer = ctypes.create_string_buffer(_LONGEST_URL)
    while pdfium.FPDFLink_Enumerate(page, place, link):
        action = pdfium.FPDFLink_GetAction(link)
        size = pdfium.FPDFAction_GetURIPath(document, action, buffer, len(buffer)) if action else 0
        if 1 < size <= len(buffer):
            yield buffer.value.decode(errors="replace")
    if "://" not in text and "www." not in text:
        return
    web_links = pdfium.FPDFLink_LoadWebLinks(text_page)
    utf16_buffer = (ctypes.c_ushort * _LONGEST_URL)()
    try:
        for index in range(pdfium.FPDFLink_CountWebLinks(web_links)):
            length = pdfium.FPDFLink_GetURL(web_links, index, utf16_buffer, len(utf16_buffer))
            yield bytes(utf16_buffer)[: 2 * length].decode("utf-16-le", "replace").rstrip("\0")
    finally:
        pdfium.FPDFLink_CloseWebLinks(web_links)


def _metadata(document: Any, key: str) -> str | None:
    with suppress(UnicodeError):
        value = document.get_metadata_value(key)[:4096].replace("\0", "")
        return " ".join(ordinary_letters(value).split()) or None
    return None


def _date(value: str | None) -> str | None:
    if not value or (found := _DATE.match(value)) is None:
        return None
    year, month, day, hour, minute, second, utc, zone, zone_minutes = found.groups("")
    clock = ":".join(part or "00" for part in (hour, minute, second))
    offset = f"{zone}:{zone_minutes or '00'}" if zone else utc
    with suppress(ValueError):
        text = f"{year}-{month or '01'}-{day or '01'}T{clock}{offset}"
        return datetime.fromisoformat(text).isoformat().replace("+00:00", "Z")
    return None
