"""Describe a video, and join a stream's segments. FFmpeg sees only the files handed to it."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from webcrawl.features.media.decoders.jobs import Description, Job
from webcrawl.features.media.decoders.pictures import as_jpeg, fitted

# Playlists and the like, which name other files, are not among these.
_SAFE_OPTIONS = {
    "format_whitelist": "mov,matroska,mpeg,mpegvideo,mpegts,avi,flv,ogg,aac,mp3,ac3,eac3",
    "protocol_whitelist": "none",
}
#: Videos often open on black, so the poster is taken this far in.
_POSTER_AT = 0.1
_POSTER_PACKETS = 2000
#: What is taken from each of a stream's tracks, by the number of tracks.
_TYPES: dict[int, list[tuple[str, ...]]] = {1: [("video", "audio")], 2: [("video",), ("audio",)]}
_Timed = tuple[float, Any]


@contextmanager
def _opened(path: str) -> Iterator[InputContainer]:
    with (
        Path(path).open("rb") as file,
        av.open(file, "r", container_options=_SAFE_OPTIONS, metadata_errors="replace") as container,
    ):
        yield container


def describe(job: Job, description: Description) -> None:
    if job.tracks:
        _join(job.tracks, job.path)
    with _opened(job.path) as container:
        covers = av.stream.Disposition.attached_pic
        stream = next((s for s in container.streams.video if not s.disposition & covers), None)
        if stream is None:
            if not container.streams.audio:
                raise ValueError("it has no stream that can be read")
            description.unwanted = "sound without video"
            return
        fields, rate = description.fields, stream.average_rate or stream.guessed_rate
        if job.format.startswith("mpeg"):  # these state no average, and the estimate is rough
            rate = stream.guessed_rate or rate
        fields["container"] = "mp4" if job.tracks else job.format
        fields["frame_rate"] = round(float(rate), 3) if rate else None
        fields["audio_codec"] = next(map(_codec_name, container.streams.audio), None)
        fields["video_codec"] = _codec_name(stream)
        if stream.codec_context is None:
            raise ValueError("its codec is unknown")
        fields.update(width=stream.width, height=stream.height)
        if container.duration and job.format != "mpegvideo":
            duration = container.duration / av.time_base
        else:
            duration = _measure_duration(job.path, stream.index)
        fields["duration"] = round(duration, 3)
        frame = _poster(container, stream, duration)
        width, height = frame.width * float(stream.sample_aspect_ratio or 1), frame.height
        if frame.rotation % 180:
            fields.update(width=frame.height, height=frame.width)
        if job.thumbnail_size:
            size = fitted(width, height, min(job.thumbnail_size, max(frame.width, frame.height)))
            picture = frame.reformat(*size, "rgb24", interpolation="AREA", threads=1).to_image()  # type: ignore[no-untyped-call,unused-ignore]
            description.thumbnail = as_jpeg(picture.rotate(frame.rotation, expand=True))


def _codec_name(stream: Any) -> str | None:
    return stream.codec_context.codec.canonical_name if stream.codec_context else None


def _measure_duration(path: str, index: int) -> float:
    """For a file that does not state its duration, such as a browser's recording."""
    with _opened(path) as container:
        stream = container.streams[index]
        end = 0
        for packet in container.demux(stream):
            end = max(end, (packet.pts or packet.dts or 0) + (packet.duration or 0))
        return float((end - (stream.start_time or 0)) * (stream.time_base or 0))


def _poster(container: InputContainer, stream: VideoStream, duration: float) -> av.VideoFrame:
    stream.codec_context.thread_count = 1
    start = container.start_time or 0
    for offset in int(duration * _POSTER_AT * av.time_base), None:
        with suppress(av.FFmpegError):
            container.seek(0 if offset is None else start + offset)
        for packet in islice(container.demux(stream), _POSTER_PACKETS):
            with suppress(av.InvalidDataError):
                for frame in packet.decode():
                    return frame
    raise ValueError("it has no frame that can be read")


def _join(tracks: list[list[str]], target: str) -> None:
    """Copy the tracks' packets into one MP4. Nothing is encoded again."""
    with Path(target).open("wb") as file, av.open(file, "w", format="mp4") as output:
        chosen: list[dict[str, Any]] = [{} for _ in tracks]
        starts = []
        # Sound in a track of its own takes the place of any that comes with the picture.
        for paths, streams, types in zip(tracks, chosen, _TYPES[len(tracks)], strict=True):
            with _opened(paths[0]) as first:
                starts.append(Fraction(first.start_time or 0, av.time_base))
                for stream in first.streams:
                    if stream.type in types and stream.type not in streams:
                        streams[stream.type] = output.add_stream_from_template(stream, opaque=True)
        # Tracks share a clock, unless one is bare audio, which has none.
        shared = max(starts) - min(starts) < 1
        delays = [start - min(starts) if shared else Fraction(0) for start in starts]
        timed_packets = map(_packets, tracks, chosen, delays)
        for _, packet in heapq.merge(*timed_packets, key=lambda timed: timed[0]):
            output.mux(packet)


def _packets(paths: list[str], streams: dict[str, Any], end: Fraction) -> Iterator[_Timed]:
    """Each file has a clock of its own, and is moved to where the one before it ended."""
    latest = dict.fromkeys(streams, Fraction(-3600))
    for path in paths:
        with _opened(path) as container:
            shift = end - Fraction(container.start_time or 0, av.time_base)
            firsts = {s.type: s for s in reversed(list(container.streams)) if s.type in streams}
            for packet in container.demux(*firsts.values()):
                if packet.dts is None or packet.pts is None:
                    continue
                kind, tick = packet.stream.type, packet.time_base
                step = round(shift / tick)
                dts = max(packet.dts + step, latest[kind] // tick + 1)  # MP4 wants them rising
                packet.dts, packet.pts = dts, max(packet.pts + step, dts)
                latest[kind] = dts * tick
                end = max(end, (packet.pts + (packet.duration or 0)) * tick)
                packet.stream = streams[kind]
                yield float(latest[kind]), packet
