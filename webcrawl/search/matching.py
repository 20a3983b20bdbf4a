"""A parsed query as tantivy runs it, on the crawl's index or on a few new documents."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

import tantivy
from tantivy import Occur

from webcrawl.search.analysis import HALF_SPACE
from webcrawl.search.query import Query, Tags, Term, Words
from webcrawl.search.schema import SCHEMA, WEIGHTS, name_term
from webcrawl.search.spacing import Lexicon, Spelling, is_persian

_MANY_SPELLINGS = 16
#: The bonus if the query equals a title or a part of one. It is multiplied by that name's rarity.
_NAME_WEIGHT = 2.0


class Plan:
    def __init__(self, query: Query, searcher: tantivy.Searcher) -> None:
        self._searcher, self._lexicon = searcher, Lexicon(searcher)
        clauses = [(Occur.MustNot, self._term(term, [])) for term in query.excluded]
        #: What to highlight: for each term, its spellings.
        self.sought: list[list[Spelling]] = []
        for group in self._with_compounds_joined(query.groups):
            clauses.append((Occur.Must, _any(self._term(term, self.sought) for term in group)))
        if query.excluded and not query.groups:
            clauses.append((Occur.Must, tantivy.Query.all_query()))
        self.query = tantivy.Query.boolean_query(clauses + self._name_bonus(query))

    def in_title(self) -> tantivy.Query:
        """Matches a document whose title has all that is sought."""
        terms = (_any(_in_field("title", one) for one in spellings) for spellings in self.sought)
        return tantivy.Query.boolean_query([(Occur.Must, term) for term in terms])

    def _name_bonus(self, query: Query) -> list[tuple[Occur, tantivy.Query]]:
        terms = (term for group in query.groups for term in group)
        name = name_term(" ".join(term.text for term in terms if isinstance(term, Words)))
        if not (named := self._lexicon.frequency("names", name)):
            return []
        bonus = _NAME_WEIGHT * math.log1p(self._searcher.num_docs / named)
        return [(Occur.Should, tantivy.Query.const_score_query(_in_field("names", (name,)), bonus))]

    def _with_compounds_joined(self, groups: Iterable[tuple[Term, ...]]) -> list[tuple[Term, ...]]:
        """Loose words that are the halves of a compound become one term."""
        joined: list[tuple[Term, ...]] = []
        for group in groups:
            match (*joined[-1][-1:], group[0]) if joined else ():
                case (Words(before, False), Words(after, False)) if self._lexicon.is_compound(
                    before.split()[-1], after.split()[0]
                ):
                    joined[-1] = (*joined[-1][:-1], Words(before + HALF_SPACE + after), *group[1:])
                case _:
                    joined.append(group)
        return joined

    def _term(self, term: Term, sought: list[list[Spelling]]) -> tantivy.Query:
        if isinstance(term, Tags):
            tags = [(Occur.Must, _in_field("tags", (tag,))) for tag in term.tags]
            return tantivy.Query.const_score_query(tantivy.Query.boolean_query(tags), 0.0)
        sought.append(spellings := self._spellings(term))
        return _any(self._in_any_field(spellings))

    def _spellings(self, term: Words) -> list[Spelling]:
        units = self._units(term.text)
        found: list[Spelling] = [()]
        for unit in units:
            endings = self._lexicon.spellings(unit)
            if len(units) == 1 and not term.quoted:
                endings += self._lexicon.plurals(unit)
            found = [start + ending for start in found for ending in endings]
            if len(found) > _MANY_SPELLINGS:  # they multiply along a phrase
                found = [*filter(self._occurs, found)][:_MANY_SPELLINGS]
        return sorted(found)

    def _units(self, text: str) -> list[Spelling]:
        units: list[Spelling] = []
        for chunk in text.split(" "):
            for number, word in enumerate(chunk.split()):
                last = units[-1][-1] if units else ""
                is_joined = number > 0 and is_persian(last + word)
                if is_joined or (last and self._lexicon.is_compound(last, word)):
                    units[-1] += (word,)
                else:
                    units.append((word,))
        return units

    def _occurs(self, spelling: Spelling) -> bool:
        query = _any(self._in_any_field([spelling]))
        return bool(self._searcher.search(query, 1, count=False).hits)

    def _in_any_field(self, spellings: list[Spelling]) -> Iterator[tantivy.Query]:
        for field, weight in WEIGHTS.items():
            choices = [
                # A phrase scores as the sum of its words, which would favour parted spellings.
                tantivy.Query.boost_query(
                    _in_field(field, spelling), weight * min(map(len, spellings)) / len(spelling)
                )
                for spelling in spellings
                if all(self._lexicon.frequency(field, word) for word in spelling)
            ]
            if choices:
                yield tantivy.Query.disjunction_max_query(choices) if choices[1:] else choices[0]


def _in_field(field: str, spelling: Spelling) -> tantivy.Query:
    if len(spelling) == 1:
        return tantivy.Query.term_query(SCHEMA, field, spelling[0], "freq")
    return tantivy.Query.phrase_query(SCHEMA, field, list(spelling))


def _any(queries: Iterable[tantivy.Query]) -> tantivy.Query:
    return tantivy.Query.boolean_query([(Occur.Should, query) for query in queries])
