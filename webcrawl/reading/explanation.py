"""What became of a URL, in words, for `webcrawl why` and the dashboard."""

from __future__ import annotations

from typing import Any

from webcrawl.display import public, timestamp
from webcrawl.errors import UserError
from webcrawl.frontier.history import History, Known
from webcrawl.frontier.records import State
from webcrawl.outcome import EXPLANATIONS, Group, Outcome
from webcrawl.seeds.typed_urls import shown, to_url, why_not
from webcrawl.urls import host_of, route_of

_STATES = {
    State.QUEUED: "queued",
    State.IN_MEMORY: "queued",
    State.FETCHED: "fetched",
    State.FAILED: "failed",
    State.REFUSED: "kept out",
    State.SKIPPED: "kept out",
    State.SET_ASIDE: "set aside",
}
_ARGUMENT_BEHIND = {
    Outcome.OUT_OF_SCOPE: "scope",
    Outcome.DENIED: "deny",
    Outcome.NOT_ALLOWED: "allow",
    Outcome.TOO_DEEP: "max_depth",
}


def explain(history: History, text: str, arguments: dict[str, Any]) -> dict[str, Any]:
    if (url := to_url(text)) is None:
        raise UserError(f"{shown(text)}: {why_not(text)}")
    if (known := history.find(url + route_of(text)) or history.find(url)) is None:
        similar = [public(other) for other in _spellings(url) if history.find(other)]
        host = history.host(host_of(url))
        note = "No seed, page or sitemap that has been read names it."
        note += f" Its host has given {host.pages:,} pages." if host else ""
        return {"url": public(url), "state": "unknown", "note": note, "similar": similar}
    record, chain = known.record, history.chain(known)
    return {
        **_step(known),
        "note": _note(known, arguments),
        "decision": known.decision,
        "found_at": _time(record.found_at),
        "fetched_at": _time(record.fetched_at),
        "depth": record.depth,
        "warc": record.archived._asdict() if record.archived else None,
        "hints": record.hints or {},
        "chain": list(map(_step, chain)),
        "chain_is_whole": not (chain[0] if chain else known).record.via,
    }


def _step(known: Known) -> dict[str, Any]:
    record = known.record
    return {
        "url": public(record.url),
        "state": _STATES[record.state],
        "cause": record.cause or None,
        "status": record.status or None,
    }


def _note(known: Known, arguments: dict[str, Any]) -> str | None:
    state, outcome = known.record.state, Group.SKIPPED.because(known.record.cause)
    if state is State.SET_ASIDE:
        return "It is tried again later, or when the crawl is resumed."
    if known.parked:
        return f"Its host is parked: {known.parked}."
    if _STATES[state] == "queued":
        names = [name for name in ("max_pages", "max_pages_per_host") if arguments.get(name)]
    else:
        names = [name for name in [_ARGUMENT_BEHIND.get(outcome, "")] if name in arguments]
    if names:
        return "The crawl has " + " ".join(_as_given(name, arguments[name]) for name in names)
    return EXPLANATIONS[outcome].format(known.decision) if outcome in EXPLANATIONS else None


def _as_given(name: str, value: Any) -> str:
    return " ".join(f"-a {name}={one}" for one in (value if isinstance(value, list) else [value]))


def _spellings(url: str) -> list[str]:
    """The same address with the other scheme, with or without www. and a closing slash."""
    host, _, target = url.partition("://")[2].partition("/")
    path, mark, query = target.partition("?")
    bare, stem = host.removeprefix("www."), path.rstrip("/")
    spellings = (
        f"{scheme}://{name}/{other_path}{mark}{query}"
        for scheme in ("https", "http")
        for name in (bare, f"www.{bare}")
        for other_path in (stem, f"{stem}/")
    )
    return [other for other in dict.fromkeys(map(to_url, spellings)) if other]


def _time(seconds: float) -> str | None:
    return timestamp(seconds) if seconds else None
