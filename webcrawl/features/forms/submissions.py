"""Puts a form's queries in the frontier one at a time, and learns from what comes back.

A submission is an ordinary entry, and its hint says which form and query it stands for. A survey
changes only in a visit's deferred steps, so each step and the entry it queues commit together.
"""

from __future__ import annotations

from base64 import b64decode, b64encode
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from msgspec import Struct, msgpack

from webcrawl import clock
from webcrawl.components.seeded import SeededSpider
from webcrawl.extraction.page import Document
from webcrawl.features.forms import words as form_words
from webcrawl.features.forms.inputs import Kind
from webcrawl.features.forms.keywords import telling_words
from webcrawl.features.forms.records import Found, Survey, Surveys, survey_key
from webcrawl.features.forms.surfacing import Answer, Plan, Submission
from webcrawl.features.ordering.importance import Inlinks, importance, link_weights, priority_of
from webcrawl.frontier import keys
from webcrawl.frontier.records import FORM, Entry, State, decode_url, encode
from webcrawl.frontier.visits import Visit
from webcrawl.lru import MB, LruDict, size_of
from webcrawl.urls import host_of, origin_of

if TYPE_CHECKING:
    from webcrawl.features.forms.results import Results, Row

SUBMITTED, RECORDS = "forms/submissions", "forms/records"

#: A host's first pages lend their words to its forms.
_PAGES_FOR_WORDS, _WORDS_PER_HOST, _WORD_BYTES = 12, 60, 8 * MB
_RETRIES = 12
#: More links than nearly any result page has. The fewer there are, the more each is worth.
_LONG_LIST = 500


class _Ticket(Struct, array_like=True):
    """What a submission's hint holds."""

    survey: bytes
    target: int
    submission: Submission
    #: The form itself, on its way to the worker that owns its action's host.
    found: Found | None = None

    def as_hints(self) -> dict[str, str]:
        return {FORM: b64encode(encode(self)).decode()}

    @staticmethod
    def of(entry: Entry) -> _Ticket:
        return msgpack.decode(b64decode((entry.hints or {})[FORM]), type=_Ticket)


class Submitter:
    def __init__(self, spider: SeededSpider, surveys: Surveys, budget: int | None) -> None:
        self._session, self._surveys, self._budget = spider.session, surveys, budget
        self._extractor = "precise" if spider.settings["TEXT_EXTRACTOR"] == "precise" else "fast"
        self._site_words: LruDict[bytes, list[str]] = LruDict(_WORD_BYTES, size_of)

    def read_page(self, visit: Visit, document: Document, forms: list[Found]) -> None:
        """Start the forms of an ordinary page, and lend its words to those that need some."""
        host = visit.lease.host
        wanted = [] if document.nofollow else [f for f in forms if self._is_wanted(host.id, f)]
        if not wanted and host.pages >= _PAGES_FOR_WORDS:
            return
        text = f"{document.title}\n{document.text(self._extractor)}"
        words = telling_words(text, document.language)
        earlier = self._site_words.get(host.id, [])
        mixed = list(dict.fromkeys(words[:20] + earlier + words[20:]))
        self._site_words.keep(host.id, mixed[:_WORDS_PER_HOST])
        visit.deferred.append(partial(self._lend_words, host.id, words))
        if wanted:
            from webcrawl.features.forms.results import furniture_of

            furniture = furniture_of(document.html)
            for found in wanted:
                found.words, found.furniture = mixed, furniture
                visit.deferred.append(partial(self._start, host.id, found))

    def _lend_words(self, host_id: bytes, words: list[str]) -> None:
        for key in self._surveys.on_host(host_id):
            survey = self._surveys.get(key)
            if survey and survey.plan.has_found_nothing and survey.retries < _RETRIES:
                survey.retries += 1
                survey.plan.try_again(words)
                self._wake(key, survey)

    def _is_remote(self, found: Found) -> bool:
        return self._session.admission.is_remote(Entry(found.form.action, via=found.via))

    def _is_wanted(self, host_id: bytes, found: Found) -> bool:
        if self._is_remote(found):
            return not self._surveys.was_offered(host_id, found)
        return self._surveys.wants(found)

    def _start(self, host_id: bytes, found: Found) -> None:
        if not self._is_wanted(host_id, found):
            return
        if not self._is_remote(found):
            self._wake(survey_key(found), self._surveys.add(found))
        elif first := Plan.of(found.form, found.words).next():
            self._surveys.note_offered(host_id, found)
            ticket = _Ticket(survey_key(found), 0, first, found)
            self._session.admission.admit(self._entry(found, ticket))

    def _wake(self, key: bytes, survey: Survey) -> None:
        self._surveys.changed(key)
        if not self._is_queued(survey.latest):
            self._submit_next(key, survey)

    def _is_queued(self, url_key: bytes) -> bool:
        saved = url_key and self._session.frontier.store.get(url_key)
        return bool(saved and decode_url(saved).state is State.QUEUED)

    def _entry(self, found: Found, ticket: _Ticket) -> Entry:
        """It waits behind the records that are already found, and no longer."""
        url = ticket.submission.url or found.form.url(ticket.submission.query)
        priority, now = self._priority(found.depth), int(clock.now())
        return Entry(url, found.depth, priority, found.via, now, hints=ticket.as_hints())

    def _priority(self, depth: int) -> int:
        """That of the last record on a result page at this depth."""
        if self._session.admission.recount is None:  # breadth-first
            return -depth - 1
        return priority_of(importance(Inlinks(*link_weights(None, depth, _LONG_LIST)), depth + 1))

    def _submit_next(self, key: bytes, survey: Survey) -> None:
        self._surveys.changed(key)
        while self._budget is None or survey.submissions < self._budget:
            if (submission := survey.plan.next()) is None:
                if self._surveys.move_on(survey):
                    continue
                return
            ticket = _Ticket(key, survey.current, submission)
            if self._queue(survey, self._entry(survey.found, ticket)):
                survey.submissions += 1
                return

    def _queue(self, survey: Survey, entry: Entry) -> bool:
        """False if its turn would never come, which would leave the form waiting."""
        session, name = self._session, host_of(entry.url)
        if name != host_of(survey.found.form.action) and session.admission.is_remote(entry):
            return False
        host, robots = session.frontier.hosts[name], session.preflight.robots
        verdict = robots.verdict(host, origin_of(entry.url), clock.now())
        if (verdict and verdict.refusal(entry.url)) or session.admission.refusal(host, entry):
            if not survey.refused:  # one is enough to put the reason on record
                survey.refused = True
                session.admission.admit(entry)
            return False
        key = keys.url_key(host.id, entry.url)
        if session.admission.has_seen(entry):
            # If a link has queued the same URL, that entry takes the hint.
            record = decode_url(session.frontier.store.get(key) or b"")
            waiting = session.frontier.waiting_entry(host, record)
            if waiting is None or waiting.is_submission or waiting.request is not None:
                return False
            session.admission.admit(entry)
        elif session.admission.admit(entry) is None:
            return False
        survey.latest = key
        return True

    def prepare(self, visit: Visit) -> None:
        """The next query follows this one, whether it gives a page, an error or a redirect."""
        visit.deferred.append(partial(self._finish, visit))

    def _survey_of(self, ticket: _Ticket) -> Survey | None:
        """None after a redirect to another worker's host, or once the form has moved on."""
        survey = self._surveys.get(ticket.survey)
        if survey is None or survey.current != ticket.target:
            return None
        return None if ticket.found and ticket.found.form != survey.found.form else survey

    def read_results(self, visit: Visit, document: Document) -> None:
        from webcrawl.features.forms.results import Search, read_results

        ticket = _Ticket.of(visit.lease.entry)
        survey = self._survey_of(ticket)
        if (found := ticket.found or (survey.found if survey else None)) is None:
            return
        form, submission = found.form, ticket.submission
        search = Search(
            document.url,
            submission.page,
            {field.name for field in form.inputs},
            [v for n, v in submission.query.items() if form.inputs[n].kind is not Kind.MENU],
            found.furniture,
            form_words.NEXT.within,
            survey.layout if survey else "",
        )
        results = read_results(document.html, document.resolve, search)
        document.drop_links(results.variations | {results.next_page or ""})
        if not visit.revisit:
            # Before its links are followed, after which all would be known.
            unknown = [self._is_unknown(ticket.survey, row) for row in results.rows]
            visit.deferred.insert(0, partial(self._observe, ticket, results, unknown))

    def _is_unknown(self, key: bytes, row: Row) -> bool:
        if self._surveys.has_given(key, keys.digest(row.identity)):
            return False
        admission, links = self._session.admission, map(Entry, row.links[:1])
        return all(admission.is_remote(link) or not admission.has_seen(link) for link in links)

    def _adopt(self, ticket: _Ticket) -> None:
        """Take up a form from another worker's page, whose first query has just been made."""
        found = ticket.found
        if found and not self._is_remote(found) and self._surveys.wants(found):
            survey = self._surveys.add(found)
            if not survey.submissions:
                survey.plan.next()
                survey.submissions = 1

    def _observe(self, ticket: _Ticket, results: Results, unknown: Sequence[bool]) -> None:
        self._adopt(ticket)
        if (survey := self._survey_of(ticket)) is None:
            return
        key, fresh, new, signature = ticket.survey, [], 0, 0
        for row, is_unknown in zip(results.rows, unknown, strict=True):
            record = keys.digest(row.identity)
            signature ^= int.from_bytes(record[:7])
            if not self._surveys.has_given(key, record):
                self._surveys.note_given(key, record)
                fresh.append(row.text)
                new += is_unknown
        answer = Answer(len(results.rows), signature, fresh, new, results.next_page)
        survey.plan.observe(ticket.submission, answer)
        if len(fresh) > 1:  # a notice may have many lines too, but not new ones
            survey.layout = results.layout or survey.layout
        survey.new += new
        self._session.tally[RECORDS] += new
        self._surveys.changed(key)

    def _finish(self, visit: Visit) -> None:
        if visit.superseded or visit.revisit:  # a retry follows, or it has had its turn
            return
        ticket = _Ticket.of(visit.lease.entry)
        self._adopt(ticket)
        if (survey := self._surveys.get(ticket.survey)) is None:
            return
        is_latest = visit.key == survey.latest
        self._session.tally[SUBMITTED] += is_latest or not survey.latest
        if is_latest or not self._is_queued(survey.latest):
            self._submit_next(ticket.survey, survey)
