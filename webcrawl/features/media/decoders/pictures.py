"""Thumbnails and perceptual hashes, for images, video frames and PDF pages alike."""

from __future__ import annotations

import io
import math
from operator import mul

from PIL import Image

HASHED_SIDE = 32
_FREQUENCIES = 8
_COSINES = [
    [math.cos((2 * x + 1) * u * math.pi / (2 * HASHED_SIDE)) for x in range(HASHED_SIDE)]
    for u in range(_FREQUENCIES)
]


def fitted(width: float, height: float, side: int) -> tuple[int, int]:
    """The size scaled so that its longer side is `side`."""
    scale = side / max(width, height)
    return max(round(width * scale), 1), max(round(height * scale), 1)


def on_white(image: Image.Image) -> Image.Image:
    if image.mode != "RGBA":
        return image
    background = Image.new("RGB", image.size, "white")
    background.paste(image, mask=image)
    return background


def as_jpeg(image: Image.Image) -> bytes:
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=80)
    return encoded.getvalue()


def perceptual_hash(image: Image.Image) -> str:
    """pHash: which of the 64 lowest frequencies are above their median."""
    side = HASHED_SIDE
    pixels = image.convert("L").resize((side, side), Image.Resampling.BOX).tobytes()
    rows = [pixels[start : start + side] for start in range(0, side * side, side)]
    across = [[sum(map(mul, wave, row)) for row in rows] for wave in _COSINES]
    # Rounded, or a flat picture's hash would be the noise of floating point.
    coefficients = [round(sum(map(mul, wave, column))) for wave in _COSINES for column in across]
    median = sorted(coefficients)[len(coefficients) // 2 - 1]
    bits = sum((value > median) << place for place, value in enumerate(reversed(coefficients)))
    return f"{bits:016x}"
