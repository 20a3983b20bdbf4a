"""Finds the search forms on each page, and hands them to the submitter."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from scrapy import Request

from webcrawl.arguments import choice, count
from webcrawl.components.seeded import SeededSpider
from webcrawl.display import counted
from webcrawl.extraction.page import Document
from webcrawl.features.base import Feature
from webcrawl.features.forms.components.submissions import RECORDS, SUBMITTED, Submitter
from webcrawl.features.forms.inputs import search_form
from webcrawl.features.forms.markup import action_of, charset_of, read_forms
from webcrawl.features.forms.records import Found, Surveys
from webcrawl.features.forms.safety import refusal
from webcrawl.frontier.visit import Visit
from webcrawl.items import Page
from webcrawl.lru import LruDict

SEEN = "forms/seen"

_YES, _NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


class Forms(Feature):
    argument_names = ("forms",)

    def __init__(self, spider: SeededSpider) -> None:
        super().__init__(spider)
        self._on = choice("forms", str(self.arguments.get("forms", "false")), _YES + _NO) in _YES
        self._budget = count("FORM_MAX_SUBMISSIONS", spider.settings["FORM_MAX_SUBMISSIONS"], 1)
        self._seen_actions: LruDict[int, None] = LruDict(20_000)

    def open(self) -> None:
        self._surveys = surveys = Surveys(self.session.frontier.store)
        self._submitter = Submitter(self.session, surveys, self._budget, self.spider.text_extractor)

    def prepare(self, visit: Visit, request: Request) -> None:
        if self._on and visit.lease.entry.is_submission:
            self._submitter.prepare(visit)

    def read_page(self, visit: Visit, document: Document, page: Page) -> None:
        if not self._on:
            if document.form_actions and self._is_unusual(visit, document):
                self._find(visit, document)
        elif visit.lease.entry.is_submission:
            self._submitter.read_results(visit, document)
        else:
            forms = self._find(visit, document) if document.form_actions else []
            self._submitter.read_page(visit, document, forms)

    def _is_unusual(self, visit: Visit, document: Document) -> bool:
        """To be counted, a site's search box need not be read again on each of its pages."""
        url = document.url
        actions = ["" if url.endswith(action) else action for action in document.form_actions]
        seen_action = hash((visit.lease.host.id, *actions))
        if seen_action in self._seen_actions:
            return False
        self._seen_actions.keep(seen_action, None)
        return True

    def _find(self, visit: Visit, document: Document) -> list[Found]:
        forms, here = [], document.url.partition("?")[0]
        for written in read_forms(document.html):
            action = action_of(written, document.url, document.resolve)
            if action is None or refusal(written, action):
                continue
            if form := search_form(written, action, charset_of(written, document.encoding)):
                forms.append(Found(form, action == here, visit.lease.entry.depth + 1, visit.key))
        if forms:
            visit.deferred.append(partial(self._count, visit.lease.host.id, forms))
        return forms

    def _count(self, host_id: bytes, forms: list[Found]) -> None:
        self.session.tally[SEEN] += sum(self._surveys.count(host_id, found) for found in forms)

    def report(self) -> Iterator[tuple[str, str]]:
        tally = self.session.total().tally
        if seen := tally.get(SEEN):
            text = f"{counted(seen, 'search form')} seen"
            if self._on:
                submitted, records = tally.get(SUBMITTED, 0), tally.get(RECORDS, 0)
                yield "Forms", f"{text}; {submitted:,} submissions found {records:,} new records"
            else:
                yield "Forms", f"{text}; -a forms=true submits {'them' if seen > 1 else 'it'}"
