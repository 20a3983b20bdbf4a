"""Which forms are taken for searches, and what submitting one asks for."""

from random import Random

import pytest

from webcrawl.extraction.page import Document
from webcrawl.features.forms.inputs import Kind, search_form
from webcrawl.features.forms.markup import action_of, charset_of, read_forms
from webcrawl.features.forms.results import Search, boilerplate_of, read_results
from webcrawl.features.forms.safety import refusal
from webcrawl.features.forms.words import NEXT

PAGE = "http://site.example/dir/page?x=1"


def searches(html, charset="utf-8"):
    body = html.encode(charset, "xmlcharrefreplace")
    document, found = Document(PAGE, body, f"text/html; charset={charset}"), []
    for form in read_forms(document.html) if document.form_actions else ():
        action = action_of(form, PAGE, document.resolve)
        if action and not refusal(form, action):
            found.append(search_form(form, action, charset_of(form, document.encoding)))
    return list(filter(None, found))


@pytest.mark.parametrize(
    "html",
    [
        "<form role=search action=/><input type=search name=s><input type=hidden name=post_type "
        "value=product></form>",
        "<FORM ACTION=/book/search METHOD=GET><INPUT NAME=title><INPUT TYPE=submit></FORM>",
        '<form action=/x><input name=t placeholder="جست‌وجو…"><button>برو</button></form>',
        "<form action=/x><input name=t><button>Rechercher</button><button type=reset>Cancel",
        "<form action=/x><input id=mobile-search name=s><button type=button>Cancel</button></form>",
        "<form action=/x><input name=wd><input type=submit value=搜索一下></form>",
        "<form action=/x><select name=c><option value=0>All towns<option>Post Falls</select>",
        "<form action=/x><select name=c><option>a<option>b</select><button>Show</button></form>",
        "<form action=/shop><input name=q><select name=order><option>asc<option>desc</select>",
        "<form id=f action=/x></form><input form=f name=t><button form=f>Найти</button>",
        '<form action="http://mail.example/search"><input name=t><a href=/in>Log in</a></form>',
    ],
)
def test_search_forms_are_recognised(html):
    assert len(searches(html)) == 1


@pytest.mark.parametrize(
    "inside",
    [
        "<input type=password name=x>",
        "</div></td></table><input type=password name=x>",
        "</form><input type=file name=x form=f>",
        "<input type=EMAIL name=x>",
        "<textarea name=x></textarea>",
        "<input name=userEmail>",
        "<input name=x autocomplete=given-name>",
        "<label for=a>Your name</label><input id=a name=x>",
        "<label>شماره موبايل <input name=x></label>",
        "<input type=hidden name=x value=me@site.example>",
        "<input type=hidden name=action value=save>",
        "<input type=hidden name=_method value=PUT>",
        "<input type=hidden name=add-to-cart value=7>",
        "<input type=hidden name=x value=logout>",
        "<select name=x><option value=keep>a<option value=delete>b</select>",
        "<input type=number name=qty>",
        "<button formmethod=post>Search</button>",
        "<button formaction=/items/remove>Search</button>",
        "<button>Search</button><button>Send</button>",
        "</form><button form=f>Unsubscribe</button>",
        "<input type=image alt='Buy now' src=b.png>",
        "<button>افزودن به سبد</button>",
        "<button>ثبت رأی</button>",
        "<button>Löschen</button>",
        "<button>Se désabonner</button>",
        "<button>Çıkış</button>",
        "<button>Отписаться</button>",
        "<button>カートに入れる</button>",
        "<h2>Our newsletter</h2>",
    ],
)
def test_one_sign_of_writing_outweighs_every_sign_of_searching(inside):
    form = "<div><form id=f action=/search><input type=search name=q>{}</form>"
    assert searches(form.format(""))
    assert not searches(form.format(inside))


@pytest.mark.parametrize(
    "html",
    [
        "<form action=/search method=POST><input name=q></form>",
        "<form action=/search method=dialog><input name=q></form>",
        "<form action=/search/save><input name=q></form>",
        "<form action=/doLogout.php><input name=q></form>",
        "<form action=mailto:a@site.example><input name=q></form>",
        "<form action=/catalog/x><select name=n><option>1<option>2</select><button>Osta</button>",
        "<form action=/x>How did you find us? <input type=radio name=a value=1><button>OK</button>"
        "<button>View results</button></form>",
        "<form action=/x><select name=lang><option>en<option>fa</select><button>Show</button>",
        "<!-- <form action=/search><input name=q></form> --><form></form>",
    ],
)
def test_other_forms_are_left_alone(html):
    assert not searches(html)


def test_a_submission_holds_what_a_browser_would_send_for_the_widest_search():
    (form,) = searches("""
        <base href=/b/><form action="find?lost=1"><input name=q value="Type here">
        <input type=hidden name=db value="a&amp;b&copy=1"><input name=off disabled>
        <input name=trap style="display: none"><input type=checkbox name=used>
        <input type=radio name=r value=x><input type=radio name=r value=y checked>
        <select name=c><option value=0>All<option selected> New  York <option disabled>Z</select>
        <select name=sort><option>a<option selected>b</select>
        <select name=per_page><option>20<option>100</select>
        <input name=year><input name=zip><input name=min_price>
        <button name=go value=1>Search</button><button name=other>Find</button></form>
    """)
    assert form.url({0: "a b"}) == (
        "http://site.example/b/find?q=a+b&db=a%26b%26copy%3D1&trap=&r=y&c=0&sort=b&per_page=100"
        "&year=&zip=&min_price=&go=1"
    )
    varied = {f.name: (f.kind, f.options) for f in form.inputs if f.kind is not Kind.FIXED}
    assert varied == {
        "q": (Kind.TEXT, []),
        "used": (Kind.MENU, ["on"]),
        "r": (Kind.MENU, ["x"]),
        "c": (Kind.MENU, ["New York"]),
        "year": (Kind.YEAR, []),
        "zip": (Kind.POSTCODE, []),
    }


@pytest.mark.parametrize(
    ("page", "accepted", "sent"),
    [
        ("utf-8", "", "%DB%8C%DA%A9"),
        ("windows-1256", "", "%ED%98"),
        ("windows-1256", "nonsense UTF-8", "%DB%8C%DA%A9"),
        ("utf-8", "windows-1256", "%ED%98"),
        ("utf-8", "utf-16", "%DB%8C%DA%A9"),
    ],
)
def test_words_are_sent_in_the_charset_of_the_form(page, accepted, sent):
    (form,) = searches(f'<form accept-charset="{accepted}"><input name=q></form>', page)
    assert form.url({0: "یک"}) == f"http://site.example/dir/page?q={sent}"


FRAME = "<ul><li><a href=/>Home page</a><li><a href=/a>About us</a><li>Open daily</ul>{}"


def results(main, word="tea"):
    url = f"http://site.example/find?q={word}"
    document = Document(url, FRAME.format(main).encode(), "text/html; charset=utf-8")
    search = Search(url, 1, {"q"}, [word], boilerplate_of(FRAME.format("")), NEXT.within)
    return read_results(document.html, document.resolve, search)


@pytest.mark.parametrize(
    "row",
    [
        "<div><a href='/r/{n}?q={q}'>Record {n}</a> in <a href=/shelf>a shelf</a></div>",
        "<dt><a href=/r/{n}>R{n}</a></dt><dd>A long account of record {n}</dd>",
        "<h3><a href=/r/{n}>R{n}</a></h3><p>A long account of record {n}</p>",
        "<tr><td>Record {n}</td><td>its price</td><td>its size</td></tr>",
        "<p><a href='/find?id={n}&q={q}'>{n}00</a></p>",
    ],
)
def test_a_record_is_the_same_whichever_query_lists_it(row):
    def listing(word, numbers):
        rows = "".join(row.format(n=n, q=word) for n in numbers)
        holder = "table" if "<tr" in row else "div"
        found = results(f"<h1>Results for {word}</h1><{holder}>{rows}</{holder}>", word)
        assert not found.variations
        return {row.identity for row in found.rows}

    first, second = listing("tea", range(6)), listing("rice", range(4, 9))
    assert (len(first), len(second), len(first & second)) == (6, 5, 2)


def test_notices_that_echo_the_query_are_all_alike():
    notice = "<p>Nothing for <b>{}</b> in {} ms</p><p>Try fewer words</p>"
    first, second = results(notice.format("tea", 3)), results(notice.format("rice", 14), "rice")
    assert [row.identity for row in first.rows] == [row.identity for row in second.rows]


@pytest.mark.parametrize(
    ("href", "label"),
    [
        ("/find?q=tea&amp;start=10", "۲"),
        ("/find/page/2/?q=tea", "2"),
        ("/find?q=tea&amp;cursor=x", "Next ›"),
        ("/find?token=x", "صفحه بعد"),
    ],
)
def test_the_next_page_is_found(href, label):
    found = results(f"<nav><a href='/find?q=tea&sort=up'>Up</a><a href='{href}'>{label}</a></nav>")
    assert found.next_page == "http://site.example" + href.replace("&amp;", "&")
    assert "http://site.example/find?q=tea&sort=up" in found.variations


def test_any_jumble_of_tags_can_be_read():
    pieces = """<form </form> <input <select </select> <option <button <label </label> > > > name=q
        type=radio type=number min=1 max=x form=f id=f value=" ' <a href=?q=1 <li> <p> text &#0;
        accept-charset=é <!-- --> <textarea> \0 multiple required action=//[ 2"""
    random = Random(1)
    for _ in range(1500):
        html = " ".join(random.choices(pieces.split(), k=40))
        for form in searches(html):
            assert form.url({}).startswith("http://site.example/")
        assert all(isinstance(row.identity, str) for row in results(html).rows)
