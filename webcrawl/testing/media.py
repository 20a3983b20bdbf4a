"""Pictures, videos and PDFs made in code. The same seed gives the same picture."""

from __future__ import annotations

import io
import random
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import av
from PIL import Image, ImageDraw

_ARABIC = re.compile("[\u0600-\u06ff]")
_LEFT_TO_RIGHT = re.compile(r"[A-Za-z](?:[ -~]*[A-Za-z0-9])?|\d+")


def landscape(seed: object, size: tuple[int, int] = (640, 400), sun: float = 0.3) -> Image.Image:
    """Hills under a sky. `sun` is how far across it the sun stands."""
    chance, (width, height) = random.Random(str(seed)), size
    shade = Image.linear_gradient("L").resize(size)
    sky = Image.new("RGB", size, (chance.randrange(120), chance.randrange(90, 170), 220))
    picture = Image.composite(Image.new("RGB", size, (250, 225, 190)), sky, shade)
    draw = ImageDraw.Draw(picture)
    draw.circle((width * sun, height / 4), height / 10, "gold")
    for row in range(4):
        ridge = [(width * x / 6, height * (0.3 + row / 7 + chance.random() / 4)) for x in range(7)]
        green = (90 - 20 * row, 150 - 25 * row + chance.randrange(30), 110 - 22 * row)
        draw.polygon([*ridge, (width, height), (0, height)], green)
    return picture


def image_file(
    seed: object, format: str = "JPEG", size: tuple[int, int] = (640, 400), **options: Any
) -> bytes:
    encoded = io.BytesIO()
    landscape(seed, size).save(encoded, format, **options)
    return encoded.getvalue()


def write_video(
    target: Any,
    container: str = "mp4",
    codec: str = "libx264",
    seconds: int = 2,
    sound: str | None = None,
    options: dict[str, str] | None = None,
) -> None:
    """The sun crosses a landscape of 160 by 96, at 25 frames a second."""
    with av.open(target, "w", format=container, options=options or {}) as output:
        stream: Any = output.add_stream(codec, rate=25, options={"g": "25"})
        stream.width, stream.height, stream.pix_fmt = 160, 96, "yuv420p"
        audio: Any = output.add_stream(sound, rate=48_000, layout="mono") if sound else None
        for number in range(25 * seconds):
            picture = landscape("video", (160, 96), number / (25 * seconds))
            output.mux(stream.encode(av.VideoFrame.from_image(picture)))  # type: ignore[no-untyped-call,unused-ignore]
            if audio:
                silence = av.AudioFrame(format="s16", layout="mono", samples=1920)
                silence.planes[0].update(bytes(silence.planes[0].buffer_size))
                silence.sample_rate, silence.pts = 48_000, number * 1920
                output.mux(audio.encode(silence))
        for used in filter(None, (stream, audio)):
            output.mux(used.encode())


def video_file(container: str = "mp4", codec: str = "libx264", sound: str | None = None) -> bytes:
    encoded = io.BytesIO()
    write_video(encoded, container, codec, sound=sound)
    return encoded.getvalue()


def pdf_file(
    pages: Sequence[str], title: str = "", author: str = "", links: Iterable[str] = ()
) -> bytes:
    """A page for each text. Persian is drawn as real files draw it: shaped, from the left."""
    drawn = [[_as_drawn(line) for line in page.splitlines()] for page in pages]
    letters = sorted({letter for page in drawn for line in page for letter in line})
    codes = {letter: f"{code:02x}" for code, letter in enumerate(letters, 33)}
    names = "".join(f"/uni{ord(letter):04X}" for letter in letters)
    widths = " ".join("300" if letter in " .,il" else "600" for letter in letters)
    notes = "".join(
        f"<</Subtype/Link/Rect[0 0 9 9]/A<</S/URI/URI<{link.encode().hex()}>>>>>" for link in links
    )
    kids = " ".join(f"{5 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>",
        f"<</Title{_string(title)}/Author{_string(author)}/CreationDate(D:20240320093000+03'30')>>",
        f"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/FirstChar 33/LastChar {32 + len(letters)}"
        f"/Widths[{widths}]/Encoding<</Differences[33{names}]>>>>",
    ]
    for number, page in enumerate(drawn):
        lines = "".join(f"<{''.join(map(codes.__getitem__, line))}>'" for line in page)
        content = f"BT/F 11 Tf 16 TL 50 800 Td{lines} ET"
        objects += (
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Resources<</Font<</F 4 0 R>>>>"
            f"/Contents {6 + 2 * number} 0 R/Annots[{'' if number else notes}]>>",
            f"<</Length {len(content)}>>stream\n{content}\nendstream",
        )
    return _assemble(objects)


def _assemble(objects: list[str]) -> bytes:
    file, table = io.StringIO(), ["0000000000 65535 f \n"]
    file.write("%PDF-1.7\n")
    for number, body in enumerate(objects, 1):
        table.append(f"{file.tell():010} 00000 n \n")
        file.write(f"{number} 0 obj\n{body}\nendobj\n")
    trailer = f"<</Size {len(table)}/Root 1 0 R/Info 3 0 R>>\nstartxref\n{file.tell()}\n%%EOF\n"
    file.write(f"xref\n0 {len(table)}\n{''.join(table)}trailer\n{trailer}")
    return file.getvalue().encode()


def _string(text: str) -> str:
    return f"<feff{text.encode('utf-16-be').hex()}>"


@cache
def _shapes() -> dict[tuple[str, str], str]:
    found = {}
    for shape in map(chr, (*range(0xFB50, 0xFC00), *range(0xFE80, 0xFEFD))):
        if parts := unicodedata.decomposition(shape).split():
            found["".join(chr(int(code, 16)) for code in parts[1:]), parts[0][1:-1]] = shape
    return found


def _as_drawn(line: str) -> str:
    if not _ARABIC.search(line):
        return line
    shapes, letters = _shapes(), ["", *re.findall("لا|.", line), ""]
    shaped = []
    for before, letter, after in zip(letters, letters[1:], letters[2:], strict=False):
        joins_before = (before, "initial") in shapes and (letter, "final") in shapes
        joins_after = (letter, "initial") in shapes and (after, "final") in shapes
        form = (("isolated", "initial"), ("final", "medial"))[joins_before][joins_after]
        shaped.append(shapes.get((letter, form), letter))
    text = _LEFT_TO_RIGHT.sub(lambda run: run[0][::-1], "".join(shaped).replace("\u200c", ""))
    return text[::-1].translate(str.maketrans("()«»", ")(»«"))
