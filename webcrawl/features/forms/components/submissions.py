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
from webcrawl.components.session import Session
from webcrawl.extraction.page import Document
from webcrawl.features.forms import words as form_words
from webcrawl.features.forms.inputs import Kind
from webcrawl.features.forms.keywords import telling_words
from webcrawl.features.forms.records import Found, Survey, Surveys, survey_key
from webcrawl.features.forms.surfacing import Answer, Plan, Submission
from webcrawl.frontier import keys
from webcrawl.frontier.records import FORM, Entry, State, encode
from webcrawl.frontier.visit import Visit
from webcrawl.lru import MB, LruDict, size_of
from webcrawl.urls import host_of, origin_of

if TYPE_CHECKING:
    from webcrawl.features.forms.results import Results, Row

SUBMITTED, RECORDS = "forms/submissions", "forms/records"

#: A host's first pages give its forms words to search for.
_PAGES_FOR_WORDS, _WORDS_PER_HOST, _WORD_BYTES = 12, 60, 8 * MB
_RETRIES = 12
#: More links than nearly any result page has. The fewer there are, the more each is worth.
_LONG_LIST = 500


class _Hint(Struct, array_like=True):
    """What a submission's hint holds."""

    #: The survey's key in the store, and the number of its target.
    survey: bytes
    target: int
    submission: Submission
    #: The form itself, on its way to the worker that owns its action's host.
    found: Found | None = None

    @property
    def key(self) -> bytes:
        return self.survey[keys.AFTER_TABLE]

    def as_hints(self) -> dict[str, str]:
        return {FORM: b64encode(encode(self)).decode()}

    @staticmethod
    def of(entry: Entry) -> _Hint:
        return msgpack.decode(b64decode((entry.hints or {})[FORM]), type=_Hint)


class Submitter:
    """A form has at most one submission in the frontier."""

    def __init__(
        self, session: Session, surveys: Surveys, budget: int | None, extractor: str
    ) -> None:
        self._session, self._surveys, self._budget = session, surveys, budget
        self._extractor = "precise" if extractor == "precise" else "fast"
        self._site_words: LruDict[bytes, list[str]] = LruDict(_WORD_BYTES, size_of)

    def read_page(self, visit: Visit, document: Document, forms: list[Found]) -> None:
        """Start the forms of an ordinary page, and give its words to those that need some."""
        host = visit.lease.host
        wanted = [] if document.nofollow else [f for f in forms if self._is_wanted(host.id, f)]
        if not wanted and host.pages >= _PAGES_FOR_WORDS:
            return
        text = f"{document.title}\n{document.text(self._extractor)}"
        words = telling_words(text, document.language)
        earlier = self._site_words.get(host.id, [])
        mixed = list(dict.fromkeys(words[:20] + earlier + words[20:]))
        self._site_words.keep(host.id, mixed[:_WORDS_PER_HOST])
        visit.deferred.append(partial(self._give_words, host.id, words))
        if wanted:
            from webcrawl.features.forms.results import boilerplate_of

            boilerplate = boilerplate_of(document.html)
            for found in wanted:
                found.words, found.boilerplate = mixed, boilerplate
                visit.deferred.append(partial(self._start, host.id, found))

    def _give_words(self, host_id: bytes, words: list[str]) -> None:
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
            hint = _Hint(keys.FORMS + survey_key(found), 0, first, found)
            self._session.admission.admit(self._entry(found, hint))

    def _wake(self, key: bytes, survey: Survey) -> None:
        self._surveys.put(key, survey)
        if not self._is_queued(survey.latest):
            self._submit_next(key, survey)

    def _is_queued(self, url_key: bytes) -> bool:
        record = url_key and self._session.frontier.record(url_key)
        return bool(record and record.state is State.QUEUED)

    def _entry(self, found: Found, hint: _Hint) -> Entry:
        """It waits behind the records that are already found, and no longer."""
        url = hint.submission.url or found.form.url(hint.submission.query)
        priority = self._priority(found.depth)
        return Entry(url, found.depth, priority, found.via, hints=hint.as_hints())

    def _priority(self, depth: int) -> int:
        """That of the last record on a result page at this depth."""
        ranked = (priority(depth, _LONG_LIST) for priority in self._session.hooks.link_priority)
        return next(ranked, -depth - 1)

    def _submit_next(self, key: bytes, survey: Survey) -> None:
        self._surveys.put(key, survey)
        while self._budget is None or survey.submissions < self._budget:
            if (submission := survey.plan.next()) is None:
                if self._surveys.move_on(survey):
                    continue
                return
            hint = _Hint(keys.FORMS + key, survey.current, submission)
            if self._queue(survey, self._entry(survey.found, hint)):
                survey.submissions += 1
                return

    def _queue(self, survey: Survey, entry: Entry) -> bool:
        """False if its turn would never come, which would leave the form waiting."""
        session, name = self._session, host_of(entry.url)
        if name != host_of(survey.found.form.action) and session.admission.is_remote(entry):
            return False
        host, robots = session.frontier.hosts[name], session.preflight.robots
        file = robots.get(host, origin_of(entry.url), clock.now())
        if (file and file.refusal(entry.url)) or session.admission.refusal(host, entry):
            if not survey.refused:  # one is enough to put the reason on record
                survey.refused = True
                session.admission.admit(entry)
            return False
        key = keys.url_key(host.id, entry.url)
        if session.admission.has_seen(entry):
            # If a link has queued the same URL, that entry takes the hint.
            record = session.frontier.record(key)
            waiting = session.frontier.waiting_entry(host, record) if record else None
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

    def _survey_of(self, hint: _Hint) -> Survey | None:
        """None after a redirect to another worker's host, or once the form has moved on."""
        survey = self._surveys.get(hint.key)
        if survey is None or survey.current != hint.target:
            return None
        return None if hint.found and hint.found.form != survey.found.form else survey

    def read_results(self, visit: Visit, document: Document) -> None:
        from webcrawl.features.forms.results import Search, read_results

        hint = _Hint.of(visit.lease.entry)
        survey = self._survey_of(hint)
        if (found := hint.found or (survey.found if survey else None)) is None:
            return
        form, submission = found.form, hint.submission
        search = Search(
            document.url,
            submission.page,
            {field.name for field in form.inputs},
            [v for n, v in submission.query.items() if form.inputs[n].kind is not Kind.MENU],
            found.boilerplate,
            form_words.NEXT.within,
            survey.layout if survey else "",
        )
        results = read_results(document.html, document.resolve, search)
        document.drop_links(results.variations | {results.next_page or ""})
        if not visit.revisit:
            # Before its links are followed, after which all would be known.
            unknown = [self._is_unknown(hint.key, row) for row in results.rows]
            visit.deferred.insert(0, partial(self._observe, hint, results, unknown))

    def _is_unknown(self, key: bytes, row: Row) -> bool:
        if self._surveys.has_given(key, keys.digest(row.identity)):
            return False
        admission, links = self._session.admission, map(Entry, row.links[:1])
        return all(admission.is_remote(link) or not admission.has_seen(link) for link in links)

    def _adopt(self, hint: _Hint) -> None:
        """Take up a form from another worker's page, whose first query has just been made."""
        found = hint.found
        if found and not self._is_remote(found) and self._surveys.wants(found):
            survey = self._surveys.add(found)
            if not survey.submissions:
                survey.plan.next()
                survey.submissions = 1

    def _observe(self, hint: _Hint, results: Results, unknown: Sequence[bool]) -> None:
        self._adopt(hint)
        if (survey := self._survey_of(hint)) is None:
            return
        key, fresh, new, signature = hint.key, [], 0, 0
        for row, is_unknown in zip(results.rows, unknown, strict=True):
            record = keys.digest(row.identity)
            signature ^= int.from_bytes(record[:7])
            if not self._surveys.has_given(key, record):
                self._surveys.note_given(key, record)
                fresh.append(row.text)
                new += is_unknown
        answer = Answer(len(results.rows), signature, fresh, new, results.next_page)
        survey.plan.observe(hint.submission, answer)
        if len(fresh) > 1:  # a notice may have many lines too, but not new ones
            survey.layout = results.layout or survey.layout
        survey.new += new
        self._session.tally[RECORDS] += new
        self._surveys.put(key, survey)

    def _finish(self, visit: Visit) -> None:
        if visit.superseded or visit.revisit:  # a retry follows, or it has had its turn
            return
        hint = _Hint.of(visit.lease.entry)
        self._adopt(hint)
        if (survey := self._surveys.get(hint.key)) is None:
            return
        is_latest = visit.key == survey.latest
        self._session.tally[SUBMITTED] += is_latest or not survey.latest
        if is_latest or not self._is_queued(survey.latest):
            self._submit_next(hint.key, survey)
