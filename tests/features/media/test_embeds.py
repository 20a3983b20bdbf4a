from webcrawl.extraction.page import Document


def read(markup):
    return Document("http://localhost/a/", markup.encode(), "text/html; charset=utf-8")


def embeds(markup):
    found = read(markup).embeds
    return {url.removeprefix("http://localhost/a/"): tuple(embed) for url, embed in found.items()}


def test_every_way_of_showing_media_is_found():
    assert embeds("""
        <meta property="og:image" content="share"><meta property="og:image:alt" content="Shared">
        <meta property="og:video" content="trailer">
        <IMG src="data:image/gif;base64,AA" data-src="lazy" alt=" نمای  شهر ">
        <img src=""><img src="#"><noscript><img src="plain?a=1&amp;b=2"></noscript>
        <picture><source srcset="w,1.avif 1x, w2.avif 2x,w3"><img src="w" alt="Wide"></picture>
        <video poster="poster" title="Film"><source src="film"><source src="film2"></video>
        <audio><source src="song"></audio><embed src="game" type="application/x-shockwave-flash">
        <object data="paper" type="application/pdf"></object><embed src="unknown">
        <!-- <img src="hidden"> -->
    """) == {
        "share": ("images", "Shared"),
        "trailer": ("video", ""),
        "lazy": ("images", "نمای شهر"),
        "plain?a=1&b=2": ("images", ""),
        **dict.fromkeys(("w", "w,1.avif", "w2.avif", "w3"), ("images", "Wide")),
        "poster": ("images", "Film"),
        "film": ("video", "Film"),
        "film2": ("video", ""),
        "paper": ("pdf", ""),
        "unknown": (None, ""),
    }


def test_links_have_their_words():
    page = read("""
        <a href="x"></a><a href="x#top">The <b>report</b></a><a href="x">Again</a>
        <a href="mailto:a@localhost">Write</a><a href="/y"><img alt="A map"></a>
    """)
    assert page.anchors == {"http://localhost/a/x": "The report", "http://localhost/y": "A map"}


def test_deep_nests_and_long_lists_are_read_in_proportion():
    filler = "a" * 1_000_000
    assert "x" in embeds("<video>" * 1500 + f'<img src="x" data-src="data:{filler}">')
    assert embeds('<img srcset="' + "," * 1_000_000 + 'x">') == {"x": ("images", "")}
    assert read("<a href=x><div>" * 900 + filler).anchors == {"http://localhost/a/x": "a" * 300}
