"""A page's forms, as a browser ties controls to them, and the URL that submitting one asks for."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from html import unescape
from urllib.parse import urlencode

from frostwork.encoding import codec_name, resolve_label
from msgspec import Struct

from webcrawl.extraction.tokens import FLAGS, NAME_END, OPAQUE, SPACE, TAG_REST, VALUE

_MOST_FORMS, _MOST_CONTROLS, _MOST_OPTIONS, _MOST_TAGS = 64, 600, 500, 20_000
_LONGEST_TAG, _LONGEST_WORDING = 4096, 400

_TAGS = re.compile(
    rf"<(?=[/!?bfilnost])(?:(/?(?:form|input|select|option|button|label|textarea)){NAME_END}"
    rf"({TAG_REST})|{OPAQUE})",
    FLAGS,
)
_ATTRIBUTE = re.compile(rf"([^{SPACE}/>=]++)[{SPACE}]*+({VALUE})?", FLAGS)
_NOT_WORDING = re.compile(rf"<a{NAME_END}[^<]*+|<[a-z/!]{TAG_REST}", FLAGS)
_ENDLESS_NUMBER = re.compile(r"&#[0-9]{100,};?")
# In an attribute, "&copy=1" is text, and only "&copy;" is a sign.
_REFERENCE = re.compile(r"&#?\w{1,32};")
#: Legacy Arabic code pages lack these, so Persian sites that use one hold the Arabic letters.
_STAND_INS = {"ی": "ي", "ک": "ك", "ۀ": "ه", **{chr(0x6F0 + n): str(n) for n in range(10)}}


class Option(Struct):
    value: str
    label: str
    selected: bool


class Control(Struct):
    #: An input's type, or "select" or "textarea". A button's is its type too.
    kind: str
    attributes: dict[str, str]
    label: str = ""
    options: list[Option] = []

    @property
    def name(self) -> str:
        return self.attributes.get("name", "")

    @property
    def value(self) -> str:
        return self.attributes.get("value", "")


class Form(Struct):
    attributes: dict[str, str]
    controls: list[Control] = []
    #: Its headings and other loose text, without links.
    wording: str = ""
    #: Past a limit, so that what it does cannot be told.
    incomplete: bool = False


def read_forms(html: str) -> list[Form]:
    reader = _Reader()
    end = 0
    for number, tag in enumerate(_TAGS.finditer(html)):
        if number > _MOST_TAGS:
            return []
        if reader.wants_text:
            reader.text(html[end : min(tag.start(), end + _LONGEST_TAG)])
        end = tag.end()
        if tag[1]:
            reader.tag(tag[1].lower(), tag[2])
    return reader.finish()


def _attributes(written: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, assigned in _ATTRIBUTE.findall(written[:_LONGEST_TAG]):
        value = assigned[1:].lstrip()
        if value[:1] in ("'", '"'):
            value = value[1:].removesuffix(value[0])
        found.setdefault(name.lower(), _REFERENCE.sub(lambda sign: unescape(sign[0]), value))
    return found


def _joined(before: str, words: str) -> str:
    return f"{before} {words}".strip()[:_LONGEST_WORDING]


class _Reader:
    """As in a browser, a form owns what comes before its end tag, however the rest is nested."""

    def __init__(self) -> None:
        self._forms: list[Form] = []
        self._controls: list[tuple[Control, Form | None]] = []
        self._form: Form | None = None
        #: The select or button that is open.
        self._control: Control | None = None
        self._option: Option | None = None
        self._option_has_value = False
        self._label: Control | None = None
        self._labelled: list[Control] = []
        self._labels_by_id: dict[str, str] = {}

    @property
    def wants_text(self) -> bool:
        return bool(self._form or self._control or self._label)

    def text(self, markup: str) -> None:
        if not (markup := markup.strip()):
            return
        words = " ".join(unescape(_ENDLESS_NUMBER.sub("", _NOT_WORDING.sub(" ", markup))).split())
        if option := self._option:
            option.label = _joined(option.label, words)
            if not self._option_has_value:
                option.value = option.label
        elif holder := self._control or self._label:
            holder.label = _joined(holder.label, words)
        elif self._form:
            self._form.wording = _joined(self._form.wording, words)

    def tag(self, name: str, rest: str) -> None:
        self._option = None
        if name == "form":
            if self._form is None:
                self._form = Form(_attributes(rest), incomplete=len(rest) > _LONGEST_TAG)
                self._forms.append(self._form)
        elif name == "/form":
            self._form = self._control = None
        elif name in ("label", "/label"):
            self._close_label()
            self._label = Control(name, _attributes(rest)) if name == "label" else None
        elif name == "option":
            self._add_option(_attributes(rest))
        elif name in ("/select", "/button"):
            self._control = None
        elif name[0] != "/":
            self._add_control(name, rest)

    def _add_option(self, attributes: dict[str, str]) -> None:
        value = attributes.get("value")
        self._option = Option(value or "", "", "selected" in attributes)
        self._option_has_value = value is not None
        select = self._control
        if select and len(select.options) < _MOST_OPTIONS and "disabled" not in attributes:
            select.options.append(self._option)

    def _add_control(self, name: str, rest: str) -> None:
        attributes = _attributes(rest)
        kind = attributes.get("type", "").strip().lower()
        if name == "input":
            kind = kind or "text"
        elif name == "button":
            kind = kind if kind in ("button", "reset") else "submit"
        else:
            kind = name
        control = Control(kind, attributes)
        self._control = control if name in ("select", "button") else None
        self._controls.append((control, self._form))
        if self._form and len(rest) > _LONGEST_TAG:
            self._form.incomplete = True
        if self._label:
            self._labelled.append(control)

    def _close_label(self) -> None:
        if label := self._label:
            if target := label.attributes.get("for"):
                self._labels_by_id[target] = label.label
            for control in self._labelled:
                control.label = _joined(control.label, label.label)
            if self._form and not self._labelled:
                self._form.wording = _joined(self._form.wording, label.label)
        self._label, self._labelled = None, []

    def finish(self) -> list[Form]:
        self._close_label()
        by_id = {form.attributes.get("id"): form for form in reversed(self._forms)}
        for control, around in self._controls:
            attributes = control.attributes
            owner = by_id.get(attributes["form"]) if "form" in attributes else around
            if owner and len(owner.controls) >= _MOST_CONTROLS:
                owner.incomplete = True
            elif owner:
                control.label = control.label or self._labels_by_id.get(
                    attributes.get("id", ""), ""
                )
                owner.controls.append(control)
        return self._forms[:_MOST_FORMS]


def submitter(form: Form) -> Control | None:
    """The button that Enter presses."""
    buttons = (c for c in form.controls if c.kind in ("submit", "image"))
    return next((button for button in buttons if "disabled" not in button.attributes), None)


def action_of(form: Form, page_url: str, resolve: Callable[[str], str | None]) -> str | None:
    """Without its query, which the form's own data replaces."""
    button = submitter(form)
    written = form.attributes.get("action", "")
    written = (button.attributes.get("formaction", written) if button else written).strip()
    url = resolve(written) if written else page_url
    return url and url.partition("?")[0]


def charset_of(form: Form, page_encoding: str) -> str:
    """The name of the Python codec that the form's data is sent in."""
    labels = form.attributes.get("accept-charset", "").replace(",", " ").split()
    encoding = next(filter(None, map(resolve_label, filter(str.isascii, labels))), page_encoding)
    codec = codec_name(encoding) or "utf-8"
    return "utf-8" if codec.lower().startswith("utf") else codec


def spelled_for(charset: str, word: str) -> str:
    """The word as a site in that charset would hold it."""
    return "".join(c if c.encode(charset, "ignore") else _STAND_INS.get(c, c) for c in word)


def submission_url(action: str, data: Iterable[tuple[str, str]], charset: str) -> str:
    return f"{action}?{urlencode(list(data), encoding=charset, errors='xmlcharrefreplace')}"
