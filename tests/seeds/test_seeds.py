import contextlib
import gzip
import os
import random
import sys
from pathlib import Path

import pytest

from webcrawl.errors import UserError
from webcrawl.seeds.reader import LONGEST_LINE, check_seeds, read_seeds
from webcrawl.urls import normalize

BOTH = ["https://a.test/", "https://b.test/"]


def read(spec):
    problems = []
    return list(read_seeds(str(spec), problems.append)), problems


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "seeds.txt"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return save


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("https://a.test,https://b.test", BOTH),
        ("a.test, B.test,", BOTH),
        ("https://a.test/,b.test", BOTH),
        ("https://a.test/ https://b.test/", BOTH),
        ("https://a.test/x,1,y.html,https://b.test", ["https://a.test/x,1,y.html", BOTH[1]]),
        ("https://a.test/?sites=c.com,d.com", ["https://a.test/?sites=c.com,d.com"]),
        ("https://a.test/@35.7,51.4,12z", ["https://a.test/@35.7,51.4,12z"]),
        ("a.test/robots.txt", ["https://a.test/robots.txt"]),
        ("127.0.0.1,localhost,[::1]", ["http://127.0.0.1/", "http://localhost/", "http://[::1]/"]),
        ("a.test:8080/x,b.test:443", ["http://a.test:8080/x", BOTH[1]]),
        ("مثال.ایران", ["https://xn--mgbh0fb.xn--mgba3a4f16a/"]),
    ],
)
def test_urls_in_an_argument(spec, expected):
    check_seeds(spec)
    assert read(spec) == (expected, [])


@pytest.mark.parametrize(
    "content",
    [
        "# sites\n\nhttps://a.test/ # news, mostly\n  b.test\t\n",
        "\ufeffa.test\r\nb.test\r\n",
        "a.test\rb.test",
        "\u200fhttps://a.test/\u200e\n<https://b.test/>\n",
        "1,a.test\n2,b.test\n",
        "1 a.test\n2 b.test\n",
        "a.test, b.test\n",
        "a.test,192.0.2.1\nb.test,192.0.2.2\n",
        "Rank,Domain\n1,a.test\n2,b.test\n",
        "#N/A,a.test\n#2,b.test\n#3 c.test\n#c.test,4\n",
        "URL\na.test\nb.test\n",
        "#,url\n1,a.test\n2,b.test\n",
        "Our sites, March\n\nSite name;Logo URL;URL\nA.com;http://c.test/;a.test\n;;\nB;;b.test\n",
        "Site list,,\n1,a.test,x\n2,b.test,y\n",
        "Top sites, by rank\n1,a.test\n2,b.test\n",
        'name,url\n"A, the\nhttps://c.test/\nfirst",a.test\n"B ""2""","https://b.test"\n',
        'url,size\na.test,"5\nb.test,"6"\n',
        "A.com\thttps://a.test/\nB.com\thttps://b.test/\n",
        "https://a.test/,news\nhttps://b.test/,shop\n",
        "ردیف,آدرس سایت\n۱,a.test\n۲,b.test\n",
        "sep=;\nnom;lien\nA;a.test\nB;b.test\n",
        gzip.compress(b"1,a.test\n2,b.test\n", mtime=0),
    ],
)
def test_files_as_people_keep_them(saved, content):
    check_seeds(saved(content))
    assert read(saved(content)) == (BOTH, [])


def test_commas_in_a_list_and_in_a_table(saved):
    urls = ["https://a.test/x,1,y.html", "https://a.test/?ids=1,2", "https://a.test/x;v=1"]
    assert read(saved("\n".join(urls))) == (urls, [])
    urls.append("https://a.test/maps/,3")
    assert read(saved("\n".join(urls + BOTH * 2))) == (urls + BOTH * 2, [])
    assert read(saved(f"n,url\n1,{urls[0]}\n2,{urls[1]},,")) == (urls[:2], [])
    table = "https://a.test/x,news\nhttps://b.test/,shop\n"
    assert read(saved(table)) == (["https://a.test/x", BOTH[1]], [])
    unclear = "https://a.test/x,1\nhttps://a.test/y,2\n"
    with pytest.raises(UserError, match="Add a first line"):
        check_seeds(saved(unclear))
    assert read(saved("url\n" + unclear))[0] == unclear.split()
    assert read(saved("url,other\n" + unclear))[0] == ["https://a.test/x", "https://a.test/y"]


def test_a_bad_line_costs_only_itself(saved):
    lines = ["oops", "a.test", "ftp://me:hunter2@c.test/", "\x1b[2J", "x" * LONGEST_LINE * 2]
    path = saved("\n".join([*lines, "http://", "me@c.test", "b.test"]))
    urls, problems = read(path)
    assert urls == BOTH
    assert [problem.removeprefix(f"{path}, line ") for problem in sorted(problems)] == [
        "1: not a URL or a domain: 'oops'",
        "3: only http and https can be crawled: 'ftp://c.test/'",
        "4: not a URL or a domain: '\\x1b[2J'",
        f"5: longer than {LONGEST_LINE} characters",
        "6: not a valid URL: 'http://'",
        "7: not a URL or a domain: 'me@c.test'",
    ]


def test_a_cut_or_damaged_gzip_file_is_refused_before_its_first_seed(saved):
    data = gzip.compress("".join(f"s{n}.test\n" for n in range(9000)).encode())
    chance = random.Random(3)
    cuts = [data[:size] for size in (1, 5, 11, 200, len(data) - 500, len(data) - 1)]
    spots = chance.sample(range(10, len(data)), 30)
    flips = [data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :] for at in spots]
    for content in cuts + flips:
        with pytest.raises(UserError, match=r"seeds\.txt is cut short or damaged"):
            check_seeds(saved(content))


def test_a_pipe_that_is_cut_is_an_error_and_the_mended_one_goes_on(web, crawls, saved):
    site = web.site()
    first, last = site.page("/first"), site.page("/last")
    filler = random.Random(1).randbytes(50_000).hex()
    data = gzip.compress(f"{first}\n# {filler}\n{last}\n".encode())

    with Path(saved(data[:-9000])).open("rb") as cut:
        output = crawls.run(seeds="-", popen={"stdin": cut}, expect=1).output
    with Path(saved(data)).open("rb") as whole:
        crawls.run(seeds="-", popen={"stdin": whole})

    assert "standard input is cut short or damaged" in output
    assert "Traceback" not in output
    assert crawls.urls() == [first, last]


def test_plain_mistakes_are_refused_at_once(saved, tmp_path):
    for spec in ("missing.txt", "lists/seeds", "/no/such.csv", "top.csv.gz", "a.test,more.txt"):
        with pytest.raises(UserError, match="does not exist"):
            check_seeds(spec)
    for spec in ("", "htp://a.test", "seeds"):
        with pytest.raises(UserError, match="no URL"):
            check_seeds(spec)
    with pytest.raises(UserError, match="directory"):
        check_seeds(str(tmp_path))
    binary = [
        b"PK\x03\x04\x14\0\0\0",
        "a.test".encode("utf-16"),
        gzip.compress("a.test".encode("utf-16")),
        b"%PDF-1.7\n" + b"a\n" * 20 + bytes(9),
    ]
    for content in binary:
        with pytest.raises(UserError, match="not UTF-8 text"):
            check_seeds(saved(content))
    with pytest.raises(UserError, match="no URL"):
        check_seeds(saved("# nothing yet\n"))


def test_standard_input_is_read_as_it_arrives(monkeypatch):
    reader, writer = os.pipe()
    with os.fdopen(reader) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        check_seeds("-")
        seeds = read_seeds("-", pytest.fail)
        for url in BOTH:
            os.write(writer, url.encode() + b"\r\n")
            assert next(seeds) == url
        os.close(writer)
        assert list(seeds) == []


def test_no_input_crashes_the_reader(saved):
    chance = random.Random(7)
    pieces = [*',;\t|"\n\n\r #/?@:[].%\x1b\ufeff', "http://", "a.test", "url", "1", "س", "\udcff"]
    found = 0
    for _ in range(1500):
        text = "".join(chance.choices(pieces, k=chance.randrange(30)))
        for spec in ("a.test," + text, saved(text.encode(errors="surrogateescape"))):
            with contextlib.suppress(UserError):
                check_seeds(spec)
                urls, problems = read(spec)
                assert all(normalize(url) == url for url in urls)
                assert all(problem.isprintable() for problem in problems)
                found += len(urls)
    assert found > 500
