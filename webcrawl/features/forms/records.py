"""The FORMS and FORM_RECORDS tables: each search form's progress, under its action's host."""

from __future__ import annotations

import re

from msgspec import Struct, msgpack

from webcrawl.features.forms.inputs import SearchForm
from webcrawl.features.forms.surfacing import Plan
from webcrawl.frontier import keys
from webcrawl.frontier.records import encode
from webcrawl.frontier.store import Store
from webcrawl.frontier.table import Table
from webcrawl.urls import host_of

#: The kinds of key, which follow the host's id.
_COUNTED, _OFFERED, _NAMES, _SURVEY, _TARGET = b"c", b"o", b"r", b"s", b"t"
_FORMS_PER_HOST, _TARGETS_PER_FORM = 32, 64
#: So many targets in a row that give nothing end a form.
_FRUITLESS_TARGETS = 2
_NUMBER = re.compile(r"\d+")


class Found(Struct, array_like=True):
    """A form as a page showed it."""

    form: SearchForm
    #: Its action is the URL of its own page.
    in_place: bool
    depth: int
    via: bytes
    words: list[str] = []
    #: Hashes of its page's text, which is boilerplate on the result pages.
    boilerplate: list[int] = []

    @property
    def host_id(self) -> bytes:
        return keys.host_id(host_of(self.form.action))

    @property
    def name(self) -> bytes:
        """Shared by copies that differ only in a hidden value, a number or their page."""
        path = "" if self.in_place else self.form.action.partition(";")[0].split("/", 3)[3]
        return keys.digest(f"{self.in_place} {_NUMBER.sub('0', path)} {self.form.names()}")


class Survey(Struct, array_like=True):
    """One form's progress. Its targets are its variants, such as one for each category."""

    found: Found
    plan: Plan
    submissions: int = 0
    #: The key of the last submission's URL.
    latest: bytes = b""
    #: The keys of all its targets, and the number of the current one.
    targets: list[bytes] = []
    current: int = 0
    #: New records from the current target, and how many before it gave none.
    new: int = 0
    fruitless: int = 0
    retries: int = 0
    #: The tags that hold its results' rows.
    layout: str = ""
    #: One of its submissions was refused, as by robots.txt or the scope.
    refused: bool = False


def survey_key(found: Found) -> bytes:
    return found.host_id + _SURVEY + found.name


def _target_key(found: Found) -> bytes:
    return keys.FORMS + found.host_id + _TARGET + keys.digest(found.form.target())


class Surveys(Table[Survey]):
    def __init__(self, store: Store) -> None:
        super().__init__(store, Survey, keys.FORMS)

    def count(self, host_id: bytes, found: Found) -> bool:
        """True the first time that a form is seen on the pages of a host."""
        names = [found.name, keys.digest(found.form.target())]
        marks = [keys.FORMS + host_id + _COUNTED + name for name in names]
        if any(map(self._store.get, marks)):
            return False
        for mark in marks:
            self._store.put(mark, b"1")
        return True

    def was_offered(self, host_id: bytes, found: Found) -> bool:
        """Whether a host's pages have passed this form on to another worker."""
        return bool(self._store.get(keys.FORMS + host_id + _OFFERED + found.name))

    def note_offered(self, host_id: bytes, found: Found) -> None:
        self._store.put(keys.FORMS + host_id + _OFFERED + found.name, b"1")

    def wants(self, found: Found) -> bool:
        if self._store.get(_target_key(found)):
            return False
        if survey := self.get(survey_key(found)):
            return len(survey.targets) < _TARGETS_PER_FORM and survey.fruitless < _FRUITLESS_TARGETS
        return len(self.on_host(found.host_id)) < _FORMS_PER_HOST

    def add(self, found: Found) -> Survey:
        """Take in a form that it `wants`."""
        key, target = survey_key(found), _target_key(found)
        self._store.put(target, encode(found))
        if (survey := self.get(key)) is None:
            survey = Survey(found, Plan.of(found.form, found.words))
            names = keys.FORMS + found.host_id + _NAMES
            self._store.put(names, (self._store.get(names) or b"") + found.name)
        survey.targets.append(target)
        return self.put(key, survey)

    def move_on(self, survey: Survey) -> bool:
        """Turn to the next target, if there is one that is worth it."""
        fruitless = survey.fruitless + 1 if survey.new <= 2 else 0
        if survey.current + 1 >= len(survey.targets) or survey.fruitless >= _FRUITLESS_TARGETS:
            return False
        survey.fruitless, survey.new = fruitless, 0
        if fruitless >= _FRUITLESS_TARGETS:
            return False
        survey.current, survey.layout = survey.current + 1, ""
        saved = self._store.get(survey.targets[survey.current]) or b""
        survey.found = found = msgpack.decode(saved, type=Found)
        survey.plan = Plan.of(found.form, found.words)
        return True

    def on_host(self, host_id: bytes) -> list[bytes]:
        names = self._store.get(keys.FORMS + host_id + _NAMES) or b""
        prefix = host_id + _SURVEY
        return [prefix + names[start : start + 8] for start in range(0, len(names), 8)]

    def has_given(self, key: bytes, record: bytes) -> bool:
        return bool(self._store.get(keys.FORM_RECORDS + key + record))

    def note_given(self, key: bytes, record: bytes) -> None:
        self._store.put(keys.FORM_RECORDS + key + record, b"1")
