"""A spider with no code: `-a rules=shop.toml` names its seeds, links and fields."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from scrapy.http import Response

from webcrawl.bounds import Bounds
from webcrawl.errors import UserError
from webcrawl.mining import MiningSpider

if TYPE_CHECKING:
    from webcrawl.mining.miner import Mined


class ExtractSpider(MiningSpider):
    name = "extract"
    argument_names = (*MiningSpider.argument_names, "rules", "rules_digest")

    def __init__(self, name: str | None = None, rules: str = "", **arguments: Any) -> None:
        super().__init__(name, **{**(self._load(rules) if rules else {}), **arguments})
        self._results: WeakKeyDictionary[Response, Mined] = WeakKeyDictionary()

    def _load(self, spec: str) -> dict[str, Any]:
        """Take up the rules, and return the arguments by which they identify the crawl."""
        from webcrawl.mining.miner import Miner
        from webcrawl.mining.rules import is_inline, read_rules

        rules = read_rules(spec)
        self.miner = Miner(rules)
        place = spec if is_inline(spec) else str(Path(spec).expanduser().absolute())
        return {**rules.arguments, "rules": place, "rules_digest": rules.digest}

    def configure(self, saved: dict[str, Any] | None) -> Bounds:
        if "rules" in self.arguments:
            digest = self.arguments["rules_digest"]
            if saved is None and "seeds" not in self.arguments:
                raise UserError('Say where to start: seeds = ["URL"] in the rules, or -a seeds=')
        elif saved:
            digest = self._load(saved["rules"])["rules_digest"]
        else:
            raise UserError("Name the rules file: -a rules=FILE")
        if saved and saved["rules_digest"] != digest:
            raise UserError(
                "The rules have changed since this crawl began, so its table would be mixed. "
                "Put them back, or name a new CRAWL_DIR (add -s REPLAY_DIR=OLD_FOLDER to mine "
                "the pages that are already fetched)."
            )
        return super().configure(saved)

    def _mined(self, response: Response) -> Mined:
        """One pass over the page finds both its links and its items."""
        if response not in self._results:
            self._results[response] = self.miner.mine(self.page(response))
        return self._results[response]

    def links(self, response: Response) -> Iterable[str]:
        return self._mined(response).links

    def parse_page(self, response: Response) -> Iterable[dict[str, Any]]:
        mined = self._mined(response)
        if mined.lacking and (visit := self.visit_of(response)):
            visit.counts += [f"lacking/{name}" for name in mined.lacking]
        return mined.items
