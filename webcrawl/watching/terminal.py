"""Alerts and lists of watches, for people or as JSON Lines."""

from __future__ import annotations

import json
import sys

import msgspec
from rich.console import Console
from rich.text import Text

from webcrawl.display import counted, printable, readable
from webcrawl.watching.records import Alert, bracketed
from webcrawl.watching.store import Store
from webcrawl.watching.webhooks import backlog

_STYLES = {"match": "bold yellow", "removed": "red", "added": "green"}


class Terminal:
    def __init__(self, *, as_json: bool) -> None:
        self._as_json, self._console = as_json, Console(soft_wrap=True)

    def alert(self, alert: Alert) -> None:
        lines = Text()
        lines.append(f"Watch {alert.watch}, {alert.watch_name}: {alert.summary}\n", "bold")
        lines.append(f"   {alert.title}\n" if alert.title else "")
        lines.append(f"   {readable(alert.url)}\n", "green")
        for passage in alert.passages:
            lines.append("   > ")
            for role, text in passage:
                lines.append(bracketed(role, text), _STYLES.get(role))
            lines.append("\n")
        lines.append(f"   {alert.raised_at} {alert.id}\n", "dim")
        self._print(alert, lines)

    def watches(self, store: Store) -> None:
        for watch_id, watch, route in store.listings():
            raised, (waiting, cause) = store.count(watch_id), backlog(store, watch_id)
            notes = [counted(raised, "alert")]
            notes += [f"feed {printable(route.feed)}"] if route.feed else []
            notes += ["webhook"] if route.webhook else []
            notes += [f"{waiting:,} not posted ({cause or 'not tried yet'})"] if waiting else []
            row: dict[str, object] = {"id": watch_id, "kind": watch.kind, "name": watch.name}
            row |= {"added_at": watch.added_at, "alerts": raised, "feed": route.feed}
            row |= {"webhook": bool(route.webhook), "not_posted": waiting, "error": cause}
            line = f"{watch_id:>3}  {watch.kind:<5}  {watch.name}"
            self._print(row, Text.assemble(line, (f"\n{'':12}{', '.join(notes)}", "dim")))

    def _print(self, value: object, lines: Text) -> None:
        """In one write, so that a kill leaves no half of an alert."""
        if self._as_json:
            text = json.dumps(msgspec.to_builtins(value)) + "\n"
        else:
            with self._console.capture() as captured:
                self._console.print(lines)
            text = captured.get()
        sys.stdout.write(text)
        sys.stdout.flush()


def note(message: str) -> None:
    print(printable(message), file=sys.stderr)
