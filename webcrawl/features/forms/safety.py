"""Whether a form is safe to submit: it must look like a search, with no sign of anything else."""

from __future__ import annotations

import re
from collections.abc import Iterator

from webcrawl.features.forms import words
from webcrawl.features.forms.markup import Control, Form, submitter

_BUTTONS = ("submit", "image", "button")
_UNSAFE_KINDS = ("password", "file", "email", "tel", "textarea")
_HARMLESS_AUTOCOMPLETE = {"", "on", "off", "false", "nope", "postal-code", "country", "language"}
_MOBILE_SEARCH = re.compile(r"mobile[-_]?search|search[-_a-z]{0,8}mobile", re.IGNORECASE)
_FORM_NAMES = ("id", "name", "class", "role", "aria-label", "title")
_CONTROL_NAMES = ("name", "id", "placeholder", "aria-label", "title", "alt")
#: A menu or hidden field with such a name says what the server is to do.
_COMMANDS = words.Words("action act do op operation cmd command task mode method func* event bulk*")


def refusal(form: Form, action: str) -> str | None:
    """Why the form must not be submitted, or None if it is a search form."""
    controls = [control for control in form.controls if not _only_dismisses(control)]
    methods = [form.attributes.get("method", "")]
    methods += [control.attributes.get("formmethod", "") for control in controls]
    if any(method.strip().lower() not in ("", "get") for method in methods):
        return "is not sent by GET"
    if form.incomplete:
        return "is too large to judge"
    if any(map(_is_personal, controls)):
        return "asks for personal details"
    if _may_write(form, controls, action):
        return "may change something"
    if not _is_search(form, controls, action):
        return "does not look like a search"
    return None


def caption(control: Control) -> str:
    """All of a control's names and labels, joined by " | "."""
    named = [control.attributes.get(name, "") for name in _CONTROL_NAMES]
    return " | ".join([*named, control.label, control.value * (control.kind in _BUTTONS)])


def _only_dismisses(control: Control) -> bool:
    closes = control.kind == "button" and words.plain(control.label).startswith("cancel")
    return closes or control.kind == "reset"


def _is_personal(control: Control) -> bool:
    if control.kind in _UNSAFE_KINDS:
        return True
    if control.kind in _BUTTONS:
        return False
    if control.attributes.get("autocomplete", "").strip().lower() not in _HARMLESS_AUTOCOMPLETE:
        return True
    if control.kind in ("hidden", "radio", "checkbox"):
        return "@" in control.value or words.PERSONAL.within(control.name)
    return words.PERSONAL.within(_MOBILE_SEARCH.sub("", caption(control)))


def _action_paths(form: Form, action: str) -> Iterator[str]:
    """The URLs that it can be sent to, without the host, whose name says nothing of one form."""
    written = [control.attributes.get("formaction", "") for control in form.controls]
    for path in filter(None, [action, form.attributes.get("action", ""), *written]):
        yield path.partition("//")[2].partition("/")[2] if "//" in path[:8] else path


def _may_write(form: Form, controls: list[Control], action: str) -> bool:
    texts = [form.attributes.get(name, "") for name in _FORM_NAMES]
    paths = list(_action_paths(form, action))
    texts += [*paths, form.wording]
    commands: list[str] = []
    for control in controls:
        texts.append(caption(control))
        values = [control.value, *(option.value for option in control.options)]
        if control.kind in _BUTTONS:
            commands += [control.label, control.value, control.attributes.get("alt", "")]
            commands += [control.attributes.get(name, "") for name in ("aria-label", "title")]
        elif control.name == "_method" or _COMMANDS.matches(control.name):
            commands += values
            if control.name == "_method" and control.value.lower() != "get":
                return True
        elif control.kind == "hidden":
            texts.append(control.value)
            if words.ACTION_VERBS.matches(control.name) and not words.ALSO_NOUNS.matches(
                control.name
            ):
                return True
        elif any(map(words.STATE_CHANGING.matches, values)):
            return True
    if words.STATE_CHANGING.within(" | ".join(texts + commands)):
        return True
    harmless = "clear", "reset", "order by"
    commands = [command for command in commands if not words.plain(command).startswith(harmless)]
    return any(map(words.ACTION_VERBS.within, commands)) or any(map(_has_action_verb, paths))


def _has_action_verb(path: str) -> bool:
    parts = words.plain(path).split()
    nouns_allowed = words.SEARCHING.within(path) or words.SHOWING.within(path)
    return any(
        words.ACTION_VERBS.matches(part) and not (nouns_allowed and words.ALSO_NOUNS.matches(part))
        for part in parts
    )


def _is_search(form: Form, controls: list[Control], action: str) -> bool:
    inputs = [c for c in controls if c.name and c.kind not in ("hidden", *_BUTTONS)]
    if all(words.PREFERENCES.within(control.name) for control in inputs):
        return False
    boxes = [control for control in inputs if control.kind in ("text", "search")]
    if any(box.kind == "search" or words.QUERY_NAMES.matches(box.name) for box in boxes):
        return True
    button = submitter(form)
    pressed = caption(button) if button else ""
    signs = [form.attributes.get(name, "") for name in _FORM_NAMES]
    signs += [action.rstrip("/").partition("//")[2].partition("/")[2].rpartition("/")[2], pressed]
    # "Find a book" is a sign, and "How did you find us?" is not.
    for text in form.wording, *(part for c in inputs for part in caption(c).split(" | ")):
        parts = words.plain(text).split()
        signs += parts if len(parts) <= 3 else parts[:1]
    return (
        words.SEARCHING.within(" ".join(signs))
        or words.SHOWING.within(pressed)
        or any(words.ANY.within(menu.options[0].label) for menu in inputs if menu.options)
    )
