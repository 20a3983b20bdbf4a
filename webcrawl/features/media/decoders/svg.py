"""Measure and draw an SVG, without letting it name any other file."""

from __future__ import annotations

import io
import re
from pathlib import Path

from lxml import etree  # type: ignore[import-untyped,unused-ignore]
from PIL import Image
from resvg_py import svg_to_bytes

from webcrawl.features.media.decoders.pictures import fitted

_LENGTH = re.compile(r"\s*((?:\d*\.)?\d+(?:e[+-]?\d{1,2})?)\s*+(px|pt|pc|mm|cm|in|em|)\s*", re.I)
_PIXELS = {"pt": 4 / 3, "pc": 16, "mm": 96 / 25.4, "cm": 96 / 2.54, "in": 96, "em": 16}
#: What a browser gives a drawing that states no size.
_DEFAULT_SIZE = (300.0, 150.0)


class Drawing:
    def __init__(self, path: str) -> None:
        parser = etree.XMLParser(resolve_entities="internal", no_network=True, huge_tree=True)
        self._root = root = etree.fromstring(Path(path).read_bytes().lstrip(), parser)
        box = [_pixels(part) for part in root.get("viewBox", "").replace(",", " ").split()[2:]]
        self._has_box = len(box) == 2 and all(box)
        width, height = _pixels(root.get("width", "")), _pixels(root.get("height", ""))
        #: None if it takes the size of the place where it is shown.
        self.size: tuple[int, int] | None = None
        if self._has_box:
            width = width or (height * box[0] / box[1] if height else box[0])
            height = height or width * box[1] / box[0]
        if width and height:
            self.size = round(width), round(height)
        self._extent = (width, height) if self.size else _DEFAULT_SIZE

    def render(self, side: int) -> Image.Image:
        root = self._root
        for element in root.iter(etree.Element):
            for name, value in element.items():
                # The renderer would read a path from this machine's disk.
                if name.endswith("href") and not _is_self_contained(element.tag, value):
                    del element.attrib[name]
        if not self._has_box:
            root.set("viewBox", "0 0 {} {}".format(*self._extent))
        width, height = fitted(*self._extent, side)
        root.attrib.update({"width": str(width), "height": str(height)})
        if not root.tag.startswith("{"):
            root.set("xmlns", "http://www.w3.org/2000/svg")
        has_text = next(root.iter("{*}text"), None) is not None
        source = etree.tostring(root, encoding="unicode")
        png = svg_to_bytes(source, dpi=96, skip_system_fonts=not has_text)
        return Image.open(io.BytesIO(png), formats=["PNG"]).convert("RGBA")


def _is_self_contained(tag: str, address: str) -> bool:
    if address.startswith("#"):
        return not tag.lower().endswith("image")
    return address.startswith("data:image/") and "," in address.partition("#")[0]


def _pixels(length: str) -> float:
    found = _LENGTH.fullmatch(length)
    return min(float(found[1]) * _PIXELS.get(found[2].lower(), 1), 1e9) if found else 0.0
