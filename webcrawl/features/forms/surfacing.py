"""Which query a search form gets next, after Madhavan et al., "Google's Deep-Web Crawl" (2008).

A *template* is a set of inputs that are filled together. Each input is first tried alone. A query
gets one more input only if its results were distinct and cut short, so the product of the options
is never walked. The template that has lately brought the most new records goes next.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from webcrawl.features.forms.inputs import Kind, Query, SearchForm
from webcrawl.features.forms.keywords import Keywords, Numbers

_START, _PAGES, _CHECKS = "start", "pages", "checks"
_SITE_WORDS, _RESULT_WORDS, _NUMBERS, _REFINED = "site", "results", "numbers", "refined"

_MOST_FILLED, _MOST_TEMPLATES, _MOST_WAITING, _SIGNATURES_KEPT = 4, 48, 60, 200
#: A submission costs one credit, and a new record earns two.
_FIRST_CREDIT, _CREDIT_PER_INPUT, _MOST_CREDIT = 10, 6, 50
#: A miss is a submission with no new record. So many in a row end a template.
_MOST_MISSES, _MOST_NUMBER_MISSES = 10, 20
_FIRST_TRIES = 2
#: Fewer results are never taken for a list that was cut short.
_LEAST_LIMIT = 5
_CHECKS_TO_IGNORE = 2


class Submission(Struct, array_like=True):
    template: str
    query: Query
    #: For a later page of results: its number and address, and the rows before it.
    page: int = 1
    url: str = ""
    rows_before: int = 0
    #: For a check of whether a menu matters: the menu, and the signature before it was changed.
    menu: int = -1
    signature: int = 0


class Answer(NamedTuple):
    rows: int
    #: The same for the same records, in whatever order.
    signature: int
    #: The texts of the records that this form had not given before.
    fresh: Sequence[str]
    #: How many of those the crawl did not know of either.
    new: int
    next_page: str | None


class _Refinement(Struct, array_like=True):
    """A query that is to be asked again with each option of one more menu."""

    query: Query
    menu: int
    #: How many results it had. 0 if it is refined whatever their number.
    rows: int
    done: int = 0


class _Template(Struct, array_like=True):
    tries: int = 0
    #: A running mean of new records for each submission.
    rate: float = 0
    misses: int = 0
    ready: list[Submission] = []
    refinements: list[_Refinement] = []


class Plan(Struct, array_like=True):
    """Chooses one form's submissions by what earlier ones brought. Its size is bounded."""

    form: SearchForm
    credit: int
    templates: dict[str, _Template] = {}
    keywords: dict[int, Keywords] = {}
    numbers: dict[int, Numbers] = {}
    #: For each menu under check, how often it changed nothing; -1 once it has mattered.
    unchanged: dict[int, int] = {}
    #: The menus that change nothing, such as a sort order.
    ignored: list[int] = []
    signatures: list[int] = []
    #: The most results that one query has had.
    result_limit: int = _LEAST_LIMIT
    records: int = 0

    @classmethod
    def of(cls, form: SearchForm, site_words: Sequence[str]) -> Plan:
        varied = len(form.inputs) - len(form.positions(Kind.FIXED))
        plan = cls(form, min(_FIRST_CREDIT + _CREDIT_PER_INPUT * varied, _MOST_CREDIT))
        plan.templates[_START] = _Template(ready=[Submission(_START, {})])
        for box in form.positions(Kind.TEXT):
            plan.keywords[box] = Keywords()
            plan.templates[f"{_SITE_WORDS} {box}"] = _Template()
            plan.templates[f"{_RESULT_WORDS} {box}"] = _Template()
        for box in form.positions(Kind.YEAR, Kind.POSTCODE):
            plan.numbers[box] = Numbers.of(4 if form.inputs[box].kind is Kind.YEAR else 5)
            plan.templates[f"{_NUMBERS} {box}"] = _Template()
        plan._refine({}, overflow=0, always=True)
        plan.suggest(site_words)
        return plan

    @property
    def has_found_nothing(self) -> bool:
        """Up to two "no results" notices may have been mistaken for records."""
        return self.records <= 2

    def suggest(self, site_words: Sequence[str]) -> None:
        for keywords in self.keywords.values():
            keywords.suggest(site_words)
        for numbers in self.numbers.values():
            numbers.learn(site_words)

    def try_again(self, site_words: Sequence[str]) -> None:
        """More of the site has been read, and its words may do better."""
        self.suggest(site_words)
        if self.keywords or self.numbers:
            self.credit = max(self.credit, 2)
            for template in self.templates.values():
                template.misses = min(template.misses, _MOST_MISSES - 1)

    def next(self) -> Submission | None:
        if self.credit <= 0:
            return None
        for name in sorted(self.templates, key=self._priority, reverse=True):
            template = self.templates[name]
            limit = _MOST_NUMBER_MISSES if name.startswith(_NUMBERS) else _MOST_MISSES
            is_active = template.misses < limit or name == _CHECKS
            if (
                is_active
                and (submission := self._next_from(name, template))
                and self._fill_required(submission)
            ):
                # It counts as a miss until its answer says otherwise, as none may come.
                self.credit, template.misses = self.credit - 1, template.misses + 1
                template.tries += 1
                template.rate *= 1 - _weight_of_latest(template)
                return submission
        return None

    def _priority(self, name: str) -> tuple[bool, bool, float]:
        template = self.templates[name]
        may_go_first = not name.startswith(_SITE_WORDS) or self.has_found_nothing
        untried = may_go_first and template.tries < _FIRST_TRIES
        return name in (_START, _CHECKS), untried, template.rate - template.misses / 1000

    def _next_from(self, name: str, template: _Template) -> Submission | None:
        kind, _, position = name.partition(" ")
        if kind in (_SITE_WORDS, _RESULT_WORDS, _NUMBERS):
            value = self._value(kind, int(position))
            return None if value is None else Submission(name, {int(position): value})
        while template.ready:
            submission = template.ready.pop()
            if name != _CHECKS or self.unchanged[submission.menu] >= 0:
                return submission
        while template.refinements:
            step = template.refinements[0]
            options = self.form.inputs[step.menu].options
            ignored = not {step.menu, *step.query}.isdisjoint(self.ignored)
            if not (ignored or step.done >= len(options) or 0 < step.rows < self.result_limit):
                # Each option once, in an order that samples the whole menu early. 7919 is prime.
                option = options[step.done * 7919 % len(options)]
                step.done += 1
                return Submission(name, {**step.query, step.menu: option})
            del template.refinements[0]
        return None

    def _value(self, kind: str, box: int) -> str | None:
        if kind == _NUMBERS:
            return self.numbers[box].take()
        keywords = self.keywords[box]
        return keywords.from_site() if kind == _SITE_WORDS else keywords.from_results()

    def _fill_required(self, submission: Submission) -> bool:
        """Fill the boxes that must not be empty. False if there is nothing to put in one."""
        for box in (*self.keywords, *self.numbers):
            if self.form.inputs[box].required and box not in submission.query:
                kinds = [_NUMBERS] if box in self.numbers else [_RESULT_WORDS, _SITE_WORDS]
                if not (value := next(filter(None, (self._value(k, box) for k in kinds)), None)):
                    return False
                submission.query[box] = value
        return True

    def observe(self, submission: Submission, answer: Answer) -> None:
        if template := self.templates.get(submission.template):
            template.rate += answer.new * _weight_of_latest(template)
            template.misses = 0 if answer.new else template.misses
        self.credit = min(self.credit + 2 * answer.new, _MOST_CREDIT)
        self.records += len(answer.fresh)
        distinct = answer.signature not in self.signatures
        if distinct:
            self.signatures = [*self.signatures[-_SIGNATURES_KEPT:], answer.signature]
        if submission.template == _CHECKS:
            self._judge_menu(submission, answer)
        rows = submission.rows_before + answer.rows
        self.result_limit = max(self.result_limit, rows)
        overflowed = rows >= self.result_limit
        self._learn_values(submission, answer, overflowed=overflowed or bool(answer.next_page))
        if submission.template != _CHECKS:
            self._queue_follow_ups(submission, answer, rows, distinct=distinct)

    def _learn_values(self, submission: Submission, answer: Answer, *, overflowed: bool) -> None:
        for box, keywords in self.keywords.items():
            keywords.learn(answer.fresh)
            if submission.template == f"{_RESULT_WORDS} {box}":
                keywords.adjust(overflowed=overflowed)
        for box, numbers in self.numbers.items():
            numbers.learn(answer.fresh)
            if answer.new and box in submission.query:
                numbers.succeeded(submission.query[box])

    def _queue_follow_ups(
        self, submission: Submission, answer: Answer, rows: int, *, distinct: bool
    ) -> None:
        query = submission.query
        if answer.next_page and distinct:
            later = Submission(_PAGES, query, submission.page + 1, answer.next_page, rows)
            ready = self.templates.setdefault(_PAGES, _Template()).ready
            ready.insert(len(ready) if answer.new else 0, later)
            del ready[:-_MOST_WAITING]
        elif query and (distinct or answer.rows <= 1):
            overflow = rows if distinct and rows >= self.result_limit else 0
            self._refine(query, overflow, always=self.has_found_nothing and len(query) == 1)
        if submission.page == 1 and not answer.next_page and 2 < rows < self.result_limit:
            self._check_menus(query, answer.signature)

    def _refine(self, query: Query, overflow: int, *, always: bool) -> None:
        inputs = self.form.inputs
        last = max((place for place in query if inputs[place].kind is Kind.MENU), default=-1)
        for menu in self.form.positions(Kind.MENU) if len(query) < _MOST_FILLED else ():
            # Without an option for "any", the default has shown only some of the records.
            anyway = always or (inputs[menu].required and menu not in self.ignored)
            name = " ".join(map(str, [_REFINED, *sorted(query), menu]))
            room = name in self.templates or len(self.templates) < _MOST_TEMPLATES
            if menu > last and (anyway or overflow) and room:
                waiting = self.templates.setdefault(name, _Template()).refinements
                if len(waiting) < _MOST_WAITING:
                    waiting.append(_Refinement(query, menu, 0 if anyway else overflow))

    def _check_menus(self, query: Query, signature: int) -> None:
        """Test which menus only sort. That takes a whole list: sorting changes a truncated one."""
        for menu in self.form.positions(Kind.MENU):
            if menu not in self.unchanged:
                self.unchanged[menu] = 0
                field = self.form.inputs[menu]
                others = [value for value in field.options if value != query.get(menu)]
                self.templates.setdefault(_CHECKS, _Template()).ready += [
                    Submission(_CHECKS, {**query, menu: value}, menu=menu, signature=signature)
                    for value in others[:_CHECKS_TO_IGNORE]
                ]

    def _judge_menu(self, check: Submission, answer: Answer) -> None:
        menu = check.menu
        if answer.signature != check.signature:
            self.unchanged[menu] = -1
        elif self.unchanged[menu] >= 0:
            self.unchanged[menu] += 1
            if self.unchanged[menu] == _CHECKS_TO_IGNORE:
                self.ignored.append(menu)


def _weight_of_latest(template: _Template) -> float:
    return max(1 / max(template.tries, 1), 0.25)
