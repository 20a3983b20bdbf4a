"""Describe an image. A JPEG is decoded only at the scale that its thumbnail needs."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime
from importlib import import_module
from typing import Any

from PIL import Image, UnidentifiedImageError
from PIL.ExifTags import IFD, Base

from webcrawl.features.media.decoders.jobs import Description, Job
from webcrawl.features.media.decoders.pictures import (
    HASHED_SIDE,
    as_jpeg,
    fitted,
    on_white,
    perceptual_hash,
)

# The process's memory limit is the guard. Pillow's own would refuse panoramas that scale cheaply.
Image.MAX_IMAGE_PIXELS = None

_PLUGINS = {"webp": "WebP", "avif": "Avif", "tiff": "Tiff", "ico": "Ico"}
_ORIENTATIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)
_ZONE = re.compile(r"[+-]\d\d:\d\d")


def describe(job: Job, description: Description) -> None:
    side = max(job.thumbnail_size, 2 * HASHED_SIDE)
    if job.format == "heic":
        description.error = "there is no decoder for HEIC"
        return
    read = _read_vector if job.format == "svg" else _read_raster
    if (small := read(job, description, side)) is None:
        description.unwanted = "image too small"
        return
    small = on_white(small)
    description.fields["phash"] = perceptual_hash(small)
    if job.thumbnail_size:
        small.thumbnail((job.thumbnail_size, job.thumbnail_size))
        description.thumbnail = as_jpeg(small)


def _is_large_enough(job: Job, description: Description, width: int, height: int) -> bool:
    description.fields.update(width=width, height=height)
    return width >= job.least_size[0] and height >= job.least_size[1]


def _read_vector(job: Job, description: Description, side: int) -> Image.Image | None:
    from webcrawl.features.media.decoders.svg import Drawing

    drawing = Drawing(job.path)
    if drawing.size and not _is_large_enough(job, description, *drawing.size):
        return None
    return drawing.render(side)


def _read_raster(job: Job, description: Description, side: int) -> Image.Image | None:
    if plugin := _PLUGINS.get(job.format):  # else Pillow would load all that it has
        module: Any = import_module(f"PIL.{plugin}ImagePlugin")
        if job.format == "avif":  # a thread for each core would use up the memory limit
            module.DEFAULT_MAX_THREADS = 1
    try:
        image = Image.open(job.path, formats=[job.format.upper()])
    except UnidentifiedImageError:
        raise ValueError("its header is damaged") from None
    with image:
        orientation = None
        with suppress(Exception):  # damaged EXIF is common, and the picture is still good
            # To look for EXIF at its end, Pillow would decode a whole PNG before its size is known.
            if job.format != "png" or "exif" in image.info:
                orientation = _read_exif(image.getexif(), description.fields)
        if job.format == "tiff":  # Pillow turns these itself
            orientation = None
        width, height = image.size[::-1] if orientation in _SIDEWAYS else image.size
        if not _is_large_enough(job, description, width, height):
            return None
        small = _shrunk(image, side)
    return small.transpose(_ORIENTATIONS[orientation]) if orientation in _ORIENTATIONS else small


def _shrunk(image: Image.Image, side: int) -> Image.Image:
    size = fitted(*image.size, min(side, max(image.size)))
    image.draft(None, size)
    if image.mode.startswith("I"):
        image = image.convert("I").point(lambda value: value / 257).convert("L")
    elif image.has_transparency_data:
        image = image.convert("RGBA")
    elif image.mode not in ("RGB", "L"):
        image = image.convert("RGB")
    return image.resize(size, Image.Resampling.HAMMING, reducing_gap=1.5)


def _read_exif(exif: Image.Exif, fields: dict[str, Any]) -> Any:
    """Adds the camera and the time to `fields`, and gives the orientation."""
    make, model = _text(exif.get(Base.Make)), _text(exif.get(Base.Model))
    repeats_make = make and model.lower().startswith(make.split()[0].lower())
    fields["camera"] = (model if repeats_make else f"{make} {model}".strip()) or None
    details = exif.get_ifd(IFD.Exif)
    zone = _text(details.get(Base.OffsetTimeOriginal))
    for value in details.get(Base.DateTimeOriginal), exif.get(Base.DateTime):
        with suppress(ValueError):
            taken = datetime.fromisoformat(_text(value).replace(":", "-", 2)[:19])
            fields["taken_at"] = taken.isoformat() + (zone if _ZONE.fullmatch(zone) else "")
            break
    orientation = exif.get(Base.Orientation)
    return orientation if isinstance(orientation, int) else None


def _text(value: object) -> str:
    return value.partition("\0")[0].strip()[:200] if isinstance(value, str) else ""
