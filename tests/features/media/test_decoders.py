"""Each decoder, called as a worker calls it."""

import io
import random

import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base

from webcrawl.extraction.file_formats import other_format, sniff_media
from webcrawl.features.media import hls
from webcrawl.features.media.decoders.jobs import Job
from webcrawl.features.media.decoders.reading_order import reading_order
from webcrawl.features.media.decoders.worker import describe
from webcrawl.testing.media import image_file, landscape, pdf_file, video_file

RED_SQUARE = '<svg xmlns="http://www.w3.org/2000/svg" {}><rect width="40" height="20" fill="red"/>'


@pytest.fixture
def read(tmp_path):
    def read(data):
        found = sniff_media(data)
        (tmp_path / "body").write_bytes(data)
        path = str(tmp_path / "body")
        return describe(Job(kind=found.kind, format=found.name, path=path, least_size=(8, 8)))

    return read


def thumbnail(description):
    return Image.open(io.BytesIO(description.thumbnail))


def distance(one, other):
    return (int(one.fields["phash"], 16) ^ int(other.fields["phash"], 16)).bit_count()


@pytest.mark.parametrize("name", ["jpeg", "png", "gif", "webp", "avif", "bmp", "tiff"])
def test_a_picture_hashes_alike_in_every_format_and_size(read, name):
    data = image_file("hills", name, (320, 200))
    found = read(data)
    assert (sniff_media(data).name, found.error) == (name, None)
    assert (found.fields["width"], found.fields["height"]) == (320, 200)
    assert thumbnail(found).size == (256, 160)
    assert distance(found, read(image_file("hills", size=(1600, 1000), quality=30))) <= 6
    assert distance(found, read(image_file("other hills"))) > 12


def test_exif_gives_the_date_the_camera_and_the_way_up(read):
    exif = Image.Exif()
    exif.update({Base.Make: "Canon", Base.Model: "Canon EOS 5D\0", Base.Orientation: 6})
    exif.get_ifd(IFD.Exif).update(
        {Base.DateTimeOriginal: "2023:03:21 08:15:00", Base.OffsetTimeOriginal: "+03:30"}
    )
    found = read(image_file("a", exif=exif))
    assert found.fields["camera"] == "Canon EOS 5D"
    assert found.fields["taken_at"] == "2023-03-21T08:15:00+03:30"
    assert (found.fields["width"], found.fields["height"]) == (400, 640)
    assert thumbnail(found).size == (160, 256)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGBA", "I;16", "CMYK"])
def test_every_colour_mode_gets_a_thumbnail(read, mode):
    data = io.BytesIO()
    landscape("a").convert("L").convert(mode).save(data, "JPEG" if mode == "CMYK" else "PNG")
    assert thumbnail(read(data.getvalue())).size == (256, 160)


def test_a_tracking_pixel_is_unwanted_and_a_cut_picture_keeps_its_size(read):
    assert read(image_file("a", "GIF", (1, 1))).unwanted == "image too small"
    cut = read(image_file("a")[:2000])
    assert cut.fields["width"] == 640 and "truncated" in cut.error


@pytest.mark.parametrize("size", ['width="30pt" height="20"', 'viewBox="0,0,40,20" width="100%"'])
def test_an_svg_is_measured_and_drawn(read, size):
    found = read(f'<?xml version="1.0"?><!-- x -->{RED_SQUARE.format(size)}</svg>'.encode())
    assert (found.fields["width"], found.fields["height"]) == (40, 20)
    red, green, _ = thumbnail(found).getpixel((200, 100))
    assert red > 240 and green < 20


def test_an_svg_cannot_show_a_local_file(read, tmp_path):
    Image.new("RGB", (9, 9), "blue").save(tmp_path / "private.png")
    image = f'<image width="40" height="20" href="{tmp_path}/private.png"/></svg>'
    found = read((RED_SQUARE.format('width="40" height="20"') + image).encode())
    assert thumbnail(found).getpixel((128, 64))[0] > 240


@pytest.mark.parametrize(
    ("container", "encoder", "sound", "codec"),
    [
        ("mp4", "libx264", "aac", "h264"),
        ("webm", "libvpx", None, "vp8"),
        ("mpeg", "mpeg2video", "mp2", "mpeg2video"),
        ("mpegts", "libx264", "aac", "h264"),
    ],
)
def test_a_video_is_described(read, container, encoder, sound, codec):
    found = read(video_file(container, encoder, sound))
    assert found.error is None
    assert found.fields == {
        "container": container,
        "video_codec": codec,
        "audio_codec": sound,
        "width": 160,
        "height": 96,
        "frame_rate": 25,
        "duration": pytest.approx(2, abs=0.15),
    }
    assert thumbnail(found).size == (160, 96)


def test_the_video_decoder_opens_nothing_that_a_file_names(tmp_path, web):
    site = web.site()
    (tmp_path / "local.ts").write_bytes(video_file("mpegts"))
    remote = site.file("/remote.ts", video_file("mpegts"))
    for text in (
        f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{remote}\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile local.ts\n",
    ):
        (path := tmp_path / "list.m3u8").write_text(text)
        found = describe(Job(kind="video", format="mp4", path=str(path)))
        assert found.error and not found.fields
    assert not site.hits


def test_a_pdf_gives_its_text_metadata_and_links(read):
    pages = ["First page", "See http://localhost/written today"]
    found = read(pdf_file(pages, "گزارش سالانه", "The Archive", ["/clicked"]))
    assert found.fields == {
        "pages": 2,
        "title": "گزارش سالانه",
        "author": "The Archive",
        "created_at": "2024-03-20T09:30:00+03:30",
        "modified_at": None,
        "encrypted": False,
        "image_only": False,
        "text": "\n\n".join(pages),
    }
    assert found.links == ["/clicked", "http://localhost/written"]
    assert max(thumbnail(found).size) == 256


def test_persian_comes_out_in_reading_order_as_ordinary_letters(read):
    text = (
        "سلام بر کلاس بزرگ پژوهش در سال ۱۴۰۳.\n"
        "این برنامه با Python 3 نوشته شده (نسخه 12) و «رایگان» است.\n"
        "An English line stays as it is."
    )
    assert read(pdf_file([text])).fields["text"] == text


def test_a_scan_is_marked_and_so_is_a_file_with_a_password(read):
    scan = read(image_file("a", "PDF"))
    assert (scan.fields["image_only"], scan.fields["text"], scan.error) == (True, "", None)
    keys = f"/O<{'ab' * 32}>/U<{'cd' * 32}>"
    lock = f"/ID[<00><00>]/Encrypt<</Filter/Standard/V 1/R 2/P -4{keys}>>/Root".encode()
    locked = read(pdf_file(["secret"]).replace(b"/Root", lock))
    assert (locked.fields, locked.error) == ({"encrypted": True}, "it needs a password")


def test_reordering_neither_loses_nor_invents_a_letter():
    chance = random.Random(4)
    for _ in range(500):
        glyphs = chance.choices("سلام ab12۱۲٣.,-%", k=chance.randrange(1, 30))
        assert sorted(reading_order(glyphs, chance.random() < 0.5)) == sorted(glyphs)


def test_the_bytes_tell_the_type():
    assert sniff_media(b"<b>Warning</b>: x\n" + pdf_file(["a"])).name == "pdf"
    for other in (
        b"<!DOCTYPE html><svg viewBox='0 0 1 1'>",
        b"<html><pre>" + pdf_file(["a"]),
        b"BMW sells cars, and Google sells adverts" * 20,
        b"\0\0\0\x20ftypM4A \0\0\0\0",
        b"#EXTM3U\nsong.mp3\n",
    ):
        assert sniff_media(other) is None
    assert other_format(b"a,b\n", "text/csv; charset=utf-8").extension == "csv"
    assert other_format(b"PK\x03\x04", "text/csv").extension == "zip"
    assert other_format(b"#!/bin/sh", "application/../../x.sh").extension == "bin"


def test_a_playlist_is_read_into_runs():
    text = (
        '#EXTM3U\r\n#EXT-X-MAP:URI="all.mp4",BYTERANGE="10@0"\n#EXT-X-BYTERANGE:5@10\nall.mp4\n'
        "#EXT-X-BYTERANGE:7\nall.mp4\n#EXT-X-DISCONTINUITY\n/ad.m4s\n#EXT-X-ENDLIST"
    )
    whole, ad = "http://localhost/v/all.mp4", "http://localhost/ad.m4s"
    assert hls.read_segments(text, "http://localhost/v/") == [
        [(whole, 0, 10), (whole, 10, 5), (whole, 15, 7)],
        [(whole, 0, 10), (ad, 0, None)],
    ]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("a.ts", "live stream"),
        ('#EXT-X-KEY:METHOD=AES-128,URI="k"\na.ts\n#EXT-X-ENDLIST', "encrypted stream"),
        ("file:///video.ts\n#EXT-X-ENDLIST", "broken playlist"),
        ("a.ts\n" * 20_001 + "#EXT-X-ENDLIST", "too large"),
    ],
    ids=range(4),
)
def test_a_stream_that_cannot_be_kept_says_why(lines, cause):
    with pytest.raises(hls.UnusableStreamError, match=cause):
        hls.read_segments(f"#EXTM3U\n{lines}", "http://localhost/")
