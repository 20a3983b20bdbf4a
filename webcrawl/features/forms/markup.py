"""A page's forms, with the controls, the action and the charset that a browser gives each."""

from __future__ import annotations

import re
from collections.abc import Callable

from frostwork.encoding import codec_name, resolve_label
from msgspec import Struct

from webcrawl.extraction import tokens
from webcrawl.extraction.tokens import FLAGS, NAME_END, OPAQUE, TAG_REST

_MOST_FORMS, _MOST_CONTROLS, _MOST_OPTIONS, _MOST_TAGS = 64, 600, 500, 20_000
_LONGEST_TAG, _LONGEST_TEXT = 4096, 400

_TAGS = re.compile(
    rf"<(?=[/!?bfilnost])(?:(/?(?:form|input|select|option|button|label|textarea)){NAME_END}"
    rf"({TAG_REST})|{OPAQUE})",
    FLAGS,
)
_LINKS_AND_TAGS = re.compile(rf"<a{NAME_END}[^<]*+|<[a-z/!]{TAG_REST}", FLAGS)


class Option(Struct):
    value: str
    label: str
    selected: bool


class Control(Struct):
    #: The type of an input or a button, or else "select" or "textarea".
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
    #: It was too large to read whole, so there is no telling what it does.
    incomplete: bool = False


def read_forms(html: str) -> list[Form]:
    reader = _Reader()
    end = 0
    for number, tag in enumerate(_TAGS.finditer(html)):
        if number > _MOST_TAGS:
            return []
        reader.text(html[end : min(tag.start(), end + _LONGEST_TAG)])
        end = tag.end()
        if tag[1]:
            reader.tag(tag[1].lower(), tag[2])
    return reader.finish()


def _append_text(before: str, words: str) -> str:
    return f"{before} {words}".strip()[:_LONGEST_TEXT]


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

    def text(self, markup: str) -> None:
        if not (self._form or self._control or self._label) or not (markup := markup.strip()):
            return
        words = " ".join(tokens.decode_entities(_LINKS_AND_TAGS.sub(" ", markup)).split())
        if option := self._option:
            option.label = _append_text(option.label, words)
            if not self._option_has_value:
                option.value = option.label
        elif control := self._control or self._label:
            control.label = _append_text(control.label, words)
        elif self._form:
            self._form.wording = _append_text(self._form.wording, words)

    def tag(self, name: str, rest: str) -> None:
        attributes = tokens.read_attributes(rest[:_LONGEST_TAG])
        self._option = None
        if name == "form":
            if self._form is None:
                self._form = Form(attributes, incomplete=len(rest) > _LONGEST_TAG)
                self._forms.append(self._form)
        elif name == "/form":
            self._form = self._control = None
        elif name in ("label", "/label"):
            self._close_label()
            self._label = Control(name, attributes) if name == "label" else None
        elif name == "option":
            self._add_option(attributes)
        elif name in ("/select", "/button"):
            self._control = None
        elif name[0] != "/":
            self._add_control(name, attributes)
            if self._form and len(rest) > _LONGEST_TAG:
                self._form.incomplete = True

    def _add_option(self, attributes: dict[str, str]) -> None:
        value = attributes.get("value")
        self._option = Option(value or "", "", "selected" in attributes)
        self._option_has_value = value is not None
        select = self._control
        if select and len(select.options) < _MOST_OPTIONS and "disabled" not in attributes:
            select.options.append(self._option)

    def _add_control(self, name: str, attributes: dict[str, str]) -> None:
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
        if self._label:
            self._labelled.append(control)

    def _close_label(self) -> None:
        if label := self._label:
            if target := label.attributes.get("for"):
                self._labels_by_id[target] = label.label
            for control in self._labelled:
                control.label = _append_text(control.label, label.label)
            if self._form and not self._labelled:
                self._form.wording = _append_text(self._form.wording, label.label)
        self._label, self._labelled = None, []

    def finish(self) -> list[Form]:
        self._close_label()
        by_id = {form.attributes.get("id"): form for form in reversed(self._forms)}
        for control, enclosing in self._controls:
            attributes = control.attributes
            owner = by_id.get(attributes["form"]) if "form" in attributes else enclosing
            if owner and len(owner.controls) >= _MOST_CONTROLS:
                owner.incomplete = True
            elif owner:
                label_for = self._labels_by_id.get(attributes.get("id", ""), "")
                control.label = control.label or label_for
                owner.controls.append(control)
        return self._forms[:_MOST_FORMS]


def submitter(form: Form) -> Control | None:
    """The button that Enter presses."""
    buttons = (c for c in form.controls if c.kind in ("submit", "image"))
    return next((button for button in buttons if "disabled" not in button.attributes), None)


def action_of(form: Form, page_url: str, resolve: Callable[[str], str | None]) -> str | None:
    """The URL that the form is sent to, without its query, which the form's data replaces."""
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
