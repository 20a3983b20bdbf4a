"""Tell a file's format from its first bytes. Names and headers are too often wrong."""

from __future__ import annotations

import re
from typing import NamedTuple

IMAGES, VIDEO, PDF = KINDS = ("images", "video", "pdf")
#: The kind of any other file.
OTHER = "other"
#: Enough of a file's start to tell its format.
SNIFFED_BYTES = 4096


class Format(NamedTuple):
    kind: str
    name: str
    extension: str
    content_type: str


MP4 = Format(VIDEO, "mp4", "mp4", "video/mp4")
HLS = Format(VIDEO, "hls", "mp4", "video/mp4")
_PDF = Format(PDF, "pdf", "pdf", "application/pdf")
_SVG = Format(IMAGES, "svg", "svg", "image/svg+xml")

# The first match wins. None stands for sound alone, in a container that could hold video.
_SIGNATURES: list[tuple[bytes, Format | None]] = [
    (rb"\xff\xd8\xff", Format(IMAGES, "jpeg", "jpg", "image/jpeg")),
    (rb"\x89PNG\r\n\x1a\n", Format(IMAGES, "png", "png", "image/png")),
    (rb"GIF8[79]a", Format(IMAGES, "gif", "gif", "image/gif")),
    (rb"RIFF....WEBP", Format(IMAGES, "webp", "webp", "image/webp")),
    (rb"BM.{12}[\x0c(48@l|]\0\0\0", Format(IMAGES, "bmp", "bmp", "image/bmp")),
    (rb"II\*\0|MM\0\*", Format(IMAGES, "tiff", "tif", "image/tiff")),
    (rb"\0\0\x01\0[\x01-\x40]\0...\0[\0\x01]\0", Format(IMAGES, "ico", "ico", "image/x-icon")),
    (rb"\0\0..ftyp(?:....){0,8}?avi[fs]", Format(IMAGES, "avif", "avif", "image/avif")),
    (rb"\0\0..ftyp(?:hei[cxms]|hev[cx]|m[is]f1)", Format(IMAGES, "heic", "heic", "image/heic")),
    (rb"\0\0..ftyp(?:M4[ABP] |F4[AB] |crx )", None),
    (rb"\0\0..ftypqt  |\0...(?:moov|mdat|wide)", Format(VIDEO, "mov", "mov", "video/quicktime")),
    (rb"\0\0..ftyp", MP4),
    (rb"\x1a\x45\xdf\xa3.{1,60}?webm", Format(VIDEO, "webm", "webm", "video/webm")),
    (rb"\x1a\x45\xdf\xa3", Format(VIDEO, "matroska", "mkv", "video/x-matroska")),
    (rb"\0\0\x01\xba", Format(VIDEO, "mpeg", "mpg", "video/mpeg")),
    (rb"\0\0\x01\xb3", Format(VIDEO, "mpegvideo", "mpg", "video/mpeg")),
    (rb"G[\0\x1f@_].[\x10-\x3f].{184}G.{187}G", Format(VIDEO, "mpegts", "ts", "video/mp2t")),
    (rb"RIFF....AVI ", Format(VIDEO, "avi", "avi", "video/x-msvideo")),
    (rb"FLV\x01", Format(VIDEO, "flv", "flv", "video/x-flv")),
    (rb"OggS\0.{1,400}?\x80theora", Format(VIDEO, "ogg", "ogv", "video/ogg")),
    (rb"(?:\xef\xbb\xbf)?#EXTM3U.*?#EXT-X-", HLS),
    # Readers forgive a little before the header, such as a script's warning.
    (rb"(?:\xef\xbb\xbf)?\s*+%PDF-", _PDF),
    (
        rb"(?:\xef\xbb\xbf)?(?:\s*+(?:<\?[^>]*+>|<!--(?>.*?-->)|<!DOCTYPE\s++svg[^>\[]*+"
        rb"(?:\[[^\]]*+\]\s*+)?>))*\s*+<(?:svg:)?svg[\s>]",
        _SVG,
    ),
]
_SIGNATURE = re.compile(b"|".join(b"(%b)" % pattern for pattern, _ in _SIGNATURES), re.DOTALL)
# A PDF header, then its binary comment or first object. A page about PDFs rarely quotes both.
_LATE_PDF = re.compile(rb"%PDF-\d\.\d *[\r\n]+(?:%[\x80-\xff]{4}|\d+ \d+ obj\s*<<)")
_PAGE_START = re.compile(rb"<(?:!doctype|html|head|body|pre)", re.IGNORECASE)

_OTHER_SIGNATURES = {
    b"PK\x03\x04": ("zip", "application/zip"),
    b"\x1f\x8b": ("gz", "application/gzip"),
    b"7z\xbc\xaf": ("7z", "application/x-7z-compressed"),
    b"Rar!\x1a": ("rar", "application/vnd.rar"),
    b"ID3": ("mp3", "audio/mpeg"),
    b"fLaC": ("flac", "audio/flac"),
    b"OggS": ("ogg", "audio/ogg"),
}
# Formats that bytes alone cannot tell apart, such as text or zipped documents.
_DECLARED_EXTENSIONS = {
    "text/plain": "txt",
    "text/csv": "csv",
    "text/xml": "xml",
    "application/xml": "xml",
    "application/json": "json",
    "application/epub+zip": "epub",
    "application/msword": "doc",
    "application/vnd.ms-excel": "xls",
    "application/vnd.oasis.opendocument.text": "odt",
    "application/vnd.oasis.opendocument.spreadsheet": "ods",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": "docx",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
    "application/vnd.openxmlformats-officedocument.presentationml.presentation": "pptx",
    "audio/mpeg": "mp3",
    "audio/mp4": "m4a",
    "audio/wav": "wav",
}


def sniff_media(start: bytes) -> Format | None:
    """The format of an image, a video or a PDF that starts with these bytes."""
    if found := _SIGNATURE.match(start, 0, SNIFFED_BYTES):
        return _SIGNATURES[(found.lastindex or 0) - 1][1]
    at = start.find(b"%PDF-", 0, 1024)
    late = at > 0 and _LATE_PDF.match(start, at) and not _PAGE_START.search(start, 0, at)
    return _PDF if late else None


def other_format(start: bytes, content_type: str) -> Format:
    """For a file of none of the three kinds. Its extension comes from a closed list."""
    declared = content_type.partition(";")[0].strip().lower()
    known = (found for magic, found in _OTHER_SIGNATURES.items() if start.startswith(magic))
    extension, true_type = next(known, ("bin", "application/octet-stream"))
    if declared in _DECLARED_EXTENSIONS and (
        extension == "bin" or (extension == "zip" and not declared.startswith("text/"))
    ):
        extension, true_type = _DECLARED_EXTENSIONS[declared], declared
    return Format(OTHER, extension, extension, true_type)
