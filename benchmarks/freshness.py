"""Simulates revisits with the crawler's own policies, and reports how fresh they keep a corpus.

    python benchmarks/freshness.py [--pages 5000] [--draws 10] [--plot docs/freshness.svg]

Pages change as Poisson processes, at rates log-uniform from yearly to hourly. Importance follows
rank^-0.8, whatever the rate, and the budget is one fetch a page a week. Every fetch is paid
for from the crawler's allowance, so no policy can overspend. Freshness is the share of importance
whose copy is current, integrated exactly over days 120 to 240. The ceiling is the expected
freshness of the best possible plan for the same pages, given their true rates.
"""

from __future__ import annotations

import argparse
import math
from bisect import bisect
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from heapq import heappop, heappush
from pathlib import Path
from random import Random
from statistics import fmean

from webcrawl.features.revisits.change_rates import DAY, HOUR, RATES, Belief, Evidence, SiteRates
from webcrawl.features.revisits.freshness import TIERS, Census, Planner, lateness, learn, tier_of
from webcrawl.features.revisits.terms import Allowance, Terms

DAYS, WARM_UP, WEEK = 240, 120, 7 * DAY
PAGES_A_SITE = 100


@dataclass
class Page:
    rate: float
    weight: float
    site: SiteRates
    checked_at: float = 0.0
    #: When the copy stops being current.
    stale_at: float = 0.0
    evidence: Evidence = field(default_factory=Evidence)
    worth: bytes = b""


class Uniform:
    name = "uniform revisits"

    def __init__(self, pages: list[Page], pace: float) -> None:
        self._interval = len(pages) / pace

    def plan(self, page: Page) -> float:
        return self._interval


class Estimated:
    name = "estimated rates (the crawler)"

    def __init__(self, pages: list[Page], pace: float) -> None:
        terms = Terms("continuous")
        self._planner, self._census = Planner(terms.least, terms.most), Census()
        self._pace = pace
        for page in pages:
            self._appraise(page)

    def belief(self, page: Page) -> Belief:
        belief = page.evidence.update(page.site.prior())
        learn(page.site, page.evidence, belief)
        return belief

    def _appraise(self, page: Page) -> None:
        if page.worth:
            self._planner.count(self._census, page.worth, -1)
        page.worth = self._planner.worth(self.belief(page), page.weight)
        self._planner.count(self._census, page.worth)

    def plan(self, page: Page) -> float:
        if page.evidence.checks:
            self._appraise(page)
        return self._planner.interval(page.worth, self._planner.price(self._census, self._pace))


class Known(Estimated):
    name = "true rates"

    def belief(self, page: Page) -> Belief:
        return [max(1 - abs(math.log2(rate / page.rate)), 0) for rate in RATES]


@dataclass
class Result:
    by_day: list[float]
    fetches: int
    longest_wait: float

    @property
    def freshness(self) -> float:
        return sum(self.by_day[WARM_UP:]) / (DAYS - WARM_UP)


def make_pages(count: int, random: Random) -> list[Page]:
    weights = [rank**-0.8 for rank in range(1, count + 1)]
    mean = sum(weights) / count
    sites = [SiteRates() for _ in range(count // PAGES_A_SITE + 1)]
    slowest, fastest = math.log(1 / (365 * DAY)), math.log(1 / HOUR)
    return [
        Page(math.exp(random.uniform(slowest, fastest)), weight / mean, random.choice(sites))
        for weight in weights
    ]


def simulate(kind: type[Uniform | Estimated], count: int, seed: int) -> Result:
    random = Random(seed)
    pages, pace, end = make_pages(count, random), count / WEEK, DAYS * DAY
    policy, result = kind(pages, pace), Result([0.0] * DAYS, 0, 0.0)

    def close_period(page: Page, now: float) -> None:
        start, stop = page.checked_at, min(page.stale_at, now)
        for day in range(int(start / DAY), math.ceil(stop / DAY)):
            fresh = min(stop, (day + 1) * DAY) - max(start, day * DAY)
            result.by_day[day] += page.weight * fresh / (count * DAY)
        result.longest_wait = max(result.longest_wait, now - start)

    for page in pages:
        page.stale_at = random.expovariate(page.rate)
    lines: list[list[tuple[float, int]]] = [[(math.inf, 0)] for _ in range(TIERS)]

    def schedule(number: int, now: float) -> None:
        interval = policy.plan(pages[number])
        heappush(lines[tier_of(interval)], (now + interval, number))

    for number in range(count):
        schedule(number, 0.0)
    now, allowance = 0.0, Allowance()
    savings = Terms("continuous", round(pace * DAY)).savings(pace * DAY)
    while True:
        now = max(now, min(line[0][0] for line in lines))
        now += max(1 - allowance.left(now, pace * DAY, savings), 0) / pace
        if now >= end:
            break
        allowance.left(now, pace * DAY, savings)
        allowance.spent += 1
        tier = max(range(TIERS), key=lambda tier: lateness(tier, now - lines[tier][0][0]))
        page = pages[number := heappop(lines[tier])[1]]
        close_period(page, now)
        page.evidence.observe(now - page.checked_at, changed=page.stale_at <= now)
        page.checked_at, page.stale_at = now, now + random.expovariate(page.rate)
        schedule(number, now)
        result.fetches += now >= WARM_UP * DAY
    for page in pages:
        close_period(page, end)
    return result


def ceiling(count: int, seed: int) -> float:
    """Solves the Lagrange condition of Cho and Garcia-Molina, with no greatest interval."""
    pages = make_pages(count, Random(seed))
    misses = [1e-4 * 1.01**step for step in range(1240)]  # changes between two fetches
    gains = [-math.expm1(-n) - n * math.exp(-n) for n in misses]
    low, high = 1.0, 1e9
    for _ in range(30):
        price = math.sqrt(low * high)
        places = ((page, bisect(gains, price * page.rate / page.weight)) for page in pages)
        plan = [(page, misses[place]) for page, place in places if place < len(misses)]
        too_many = sum(page.rate / n for page, n in plan) > count / WEEK
        low, high = (price, high) if too_many else (low, price)
    return sum(page.weight * -math.expm1(-n) / n for page, n in plan) / count


def average(results: list[Result]) -> Result:
    by_day = list(map(fmean, zip(*(result.by_day for result in results), strict=True)))
    fetches = round(fmean(result.fetches for result in results))
    return Result(by_day, fetches, max(result.longest_wait for result in results))


def plot(results: dict[str, Result]) -> str:
    def x(day: float) -> float:
        return 55 + day * 2.5

    def y(freshness: float) -> float:
        return 320 - (min(max(freshness, 0.3), 0.9) - 0.3) * 450

    parts = [
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 680 365" '
        'font-family="sans-serif" font-size="13"><rect width="680" height="365" fill="white"/>',
        '<text x="55" y="28" font-size="15">Weighted freshness, one fetch a page a week</text>',
        f'<rect x="{x(WARM_UP)}" y="50" width="{x(DAYS) - x(WARM_UP)}" height="270" '
        'fill="#f3f3f3"/>',
        f'<text x="{x(DAYS / 2)}" y="357" text-anchor="middle">day</text>',
    ]
    for tenth in range(3, 10):
        height = f"{y(tenth / 10):.0f}"
        parts.append(f'<path d="M55 {height}H655" stroke="#ddd"/>')
        parts.append(f'<text x="28" y="{height}" dy="4">0.{tenth}</text>')
    for day in range(0, DAYS + 1, 30):
        parts.append(f'<text x="{x(day)}" y="338" text-anchor="middle">{day}</text>')
    colours = "#0072b2", "#d55e00", "#666"
    for row, (name, result) in enumerate(results.items()):
        points = " ".join(f"{x(d + 0.5):.0f},{y(f):.0f}" for d, f in enumerate(result.by_day))
        colour, label = colours[row], f"{name}: {result.freshness:.3f}"
        parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}"/>')
        parts.append(f'<text x="370" y="{68 + 18 * row}" fill="{colour}">{label}</text>')
    return "\n".join(parts) + "\n</svg>\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--pages", type=int, default=5000)
    parser.add_argument("--draws", type=int, default=10, help="how many sets of pages")
    parser.add_argument("--jobs", type=int, help="processes; by default one for each core")
    parser.add_argument("--plot", type=Path, help="write an SVG here")
    options = parser.parse_args()
    seeds, results = range(options.draws), {}
    budget = options.pages * (DAYS - WARM_UP) / 7
    ceilings = [ceiling(options.pages, seed) for seed in seeds]
    print(f"{'ceiling':<30} freshness {fmean(ceilings):.3f}", *(f"{c:.3f}" for c in ceilings))
    for kind in Known, Estimated, Uniform:
        with ProcessPoolExecutor(options.jobs) as pool:
            draws = list(pool.map(partial(simulate, kind, options.pages), seeds))
        result = results[kind.name] = average(draws)
        print(
            f"{kind.name:<30} freshness {result.freshness:.3f}",
            *(f"{draw.freshness:.3f}" for draw in draws),
            f"\n{'':<30} {result.fetches / budget:.1%} of the budget, "
            f"longest wait {result.longest_wait / DAY:.0f} days",
        )
    if options.plot:
        options.plot.write_text(plot(results))


if __name__ == "__main__":
    main()
