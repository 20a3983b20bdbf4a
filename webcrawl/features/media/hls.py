"""Read HLS playlists (RFC 8216)."""

from __future__ import annotations

import re
from typing import NamedTuple

from webcrawl.urls import normalize

MAX_PLAYLIST_BYTES = 8 * 2**20
MAX_SEGMENTS = 20_000

_ATTRIBUTE = re.compile(r'(?<![A-Z0-9-])([A-Z0-9-]++)=(?:"([^"]*+)"|([^,]*+))')
_RANGE = re.compile(r"\s*(\d{1,18})(?:@(\d{1,18}))?\s*")


class UnusableStreamError(Exception):
    """Its message is the cause under which the stream is counted as skipped."""


class Segment(NamedTuple):
    url: str
    start: int = 0
    #: None for the whole file.
    length: int | None = None


def choose_tracks(playlist: str, base: str) -> list[str]:
    """The best variant's playlist, and its audio's if separate. Empty for a media playlist."""
    variants: list[tuple[dict[str, str], str]] = []
    audio_tracks: list[dict[str, str]] = []
    pending = None
    for tag, value in _lines(playlist):
        if tag == "#EXT-X-STREAM-INF":
            pending = _attributes(value)
        elif tag == "#EXT-X-MEDIA" and (media := _attributes(value)).get("TYPE") == "AUDIO":
            audio_tracks.append(media)
        elif not tag and pending is not None:
            variants.append((pending, value))
            pending = None
    if not variants:
        return []
    best, address = max(variants, key=lambda variant: _quality(variant[0]))
    group = [audio for audio in audio_tracks if audio.get("GROUP-ID") == best.get("AUDIO")]
    audio = max(group, key=lambda audio: audio.get("DEFAULT") == "YES", default={})
    return [_resolve(uri, base) for uri in (address, audio.get("URI")) if uri]


def read_segments(playlist: str, base: str) -> list[list[Segment]]:
    """Runs of segments. Each run, with its bytes joined, is a file that can be played."""
    runs: list[list[Segment]] = []
    init_segment: Segment | None = None
    span: str | None = None
    new_run, count = True, 0
    lines = _lines(playlist)
    _check_downloadable(lines)
    for tag, value in lines:
        if tag == "#EXT-X-MAP":
            found = _attributes(value)
            given = _segment(_resolve(found.get("URI", ""), base), found.get("BYTERANGE"), None)
            init_segment, new_run = given, new_run or given != init_segment
        elif tag == "#EXT-X-DISCONTINUITY":
            new_run = True
        elif tag == "#EXT-X-BYTERANGE":
            span = value
        elif not tag:
            if (count := count + 1) > MAX_SEGMENTS:
                raise UnusableStreamError("too large")
            segment = _segment(_resolve(value, base), span, runs[-1][-1] if runs else None)
            if new_run:
                runs.append([init_segment] if init_segment else [])
            runs[-1].append(segment)
            new_run, span = False, None
    if not runs:
        raise UnusableStreamError("broken playlist")
    return runs


def _check_downloadable(lines: list[tuple[str, str]]) -> None:
    if any(tag == "#EXT-X-KEY" and _attributes(v).get("METHOD") != "NONE" for tag, v in lines):
        raise UnusableStreamError("encrypted stream")
    if ("#EXT-X-ENDLIST", "") not in lines and ("#EXT-X-PLAYLIST-TYPE", "VOD") not in lines:
        raise UnusableStreamError("live stream")


def _lines(playlist: str) -> list[tuple[str, str]]:
    """Tags with their values. An address has an empty tag."""
    lines = [line for text in playlist.lstrip("\ufeff").splitlines() if (line := text.strip())]
    if not lines or not lines[0].startswith("#EXTM3U"):
        raise UnusableStreamError("broken playlist")
    return [line.partition(":")[::2] if line[0] == "#" else ("", line) for line in lines]


def _attributes(text: str) -> dict[str, str]:
    return {name: quoted or bare.strip() for name, quoted, bare in _ATTRIBUTE.findall(text)}


def _quality(variant: dict[str, str]) -> tuple[bool, int]:
    rate = variant.get("BANDWIDTH", "")[:18]
    return "RESOLUTION" in variant, int(rate) if rate.isdecimal() else 0


def _resolve(address: str, base: str) -> str:
    if not address or (url := normalize(address, base)) is None:
        raise UnusableStreamError("broken playlist")
    return url


def _segment(url: str, span: str | None, before: Segment | None) -> Segment:
    if span is None:
        return Segment(url)
    if (found := _RANGE.fullmatch(span)) is None:
        raise UnusableStreamError("broken playlist")
    follows = before.start + (before.length or 0) if before and before.url == url else 0
    return Segment(url, int(found[2] or follows), int(found[1]))
