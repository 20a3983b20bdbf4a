"""What sharing a crawl costs: workers, Redis, scrapy-redis, and more nodes.

    python benchmarks/cluster.py [rates] [rival] [nodes] [memory] [--hosts N] [--pages N]

The web is simulated in another process, whose CPU time is not counted. Redis's is, and it keeps
an append-only file. Needs `redis-server`, and scrapy-redis for `rival`.
"""

import argparse
import multiprocessing
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import harness

from webcrawl.cluster.board import decode_board
from webcrawl.cluster.redis_hub import board_key
from webcrawl.storage.folder import CrawlFolder
from webcrawl.testing import Web, news_web
from webcrawl.testing.redis_server import RedisServer

PARTS = "rates", "rival", "nodes", "memory"
NODE_PACE, PACED_SECONDS = 40, 15
#: It takes minutes over the whole web, so it is stopped early.
RIVAL_PAGES = 1500
#: It follows links and exports each page's text, but keeps no archive.
RIVAL = """
import scrapy

class Rival(scrapy.Spider):
    name = "rival"
    custom_settings = {
        "SCHEDULER": "scrapy_redis.scheduler.Scheduler",
        "DUPEFILTER_CLASS": "scrapy_redis.dupefilter.RFPDupeFilter",
        "CONCURRENT_REQUESTS": 64,
        "TELNETCONSOLE_ENABLED": False,
        "REMOTE_CONTROL_ENABLED": False,
        "COOKIES_ENABLED": False,
    }

    async def start(self):
        for url in open("seeds.txt").read().split():
            yield scrapy.Request(url)

    def parse(self, response):
        yield {"url": response.url, "text": " ".join(response.css("main ::text").getall())}
        yield from response.follow_all(css="a")
"""


def serve(pipe, hosts, pages):
    with Web() as web:
        pipe.send(news_web(web, hosts, pages))
        while not pipe.poll(1):  # the log is of no use here, and would only grow
            for log in web.hits, *(site.hits for site in web.sites):
                log.clear()


class Bench:
    def __init__(self, home, seeds, pages):
        self.home, self.hosts, self.pages = home, len(seeds), pages
        (home / "seeds.txt").write_text("\n".join(seeds))

    def start(self, program, *words, **settings):
        options = harness.scrapy_options(**{**harness.NO_DELAYS, **settings})
        return harness.start([sys.executable, "-m", program, *words, *options], self.home)

    def crawl(self, nodes=1, *arguments, **settings):
        """Returns the CPU seconds, the pages of each node, and the bytes of state and output."""
        with TemporaryDirectory(dir=self.home) as scratch:
            folders = [Path(scratch, str(number)) for number in range(nodes)]
            words = "crawl", "broad", "-a", "seeds=seeds.txt", *arguments
            cpu = cpu_of(
                self.start("webcrawl", *words, CRAWL_DIR=folder, LOG_ENABLED=False, **settings)
                for folder in folders
            )
            pages = [CrawlFolder(f).total().tally.get("fetched/pages", 0) for f in folders]
            output = sum(sum(CrawlFolder(folder).lengths().values()) for folder in folders)
        return cpu, pages, output

    def rate(self, **settings):
        cpu, pages, _ = self.crawl(**settings)
        assert sum(pages) == self.pages
        return self.pages / cpu

    def redis_rate(self):
        with RedisServer(self.home) as redis:
            cpu, pages, _ = self.crawl(REDIS_URL=redis.url)
            assert sum(pages) == self.pages
            return self.pages / (cpu + redis_cpu(redis))


def cpu_of(processes):
    """Each one's time includes that of its workers."""
    return sum(harness.finish(process).cpu_seconds for process in list(processes))


def redis_cpu(redis):
    return sum(t for name, t in redis.client.info("cpu").items() if "main_thread" not in name)


def rates(bench, repeats):
    """In turns, so that a change in the machine's speed touches all three alike."""
    runs = [(bench.rate(), bench.rate(CRAWL_WORKERS=2), bench.redis_rate()) for _ in range(repeats)]
    for number, name in enumerate(["one worker", "two workers", "a node and Redis"]):
        rate = statistics.median(run[number] for run in runs)
        shares = " ".join(f"{run[number] / run[0]:.0%}" for run in runs)
        print(f"{name:18}{rate:6.0f} pages per CPU second; of one worker's, run by run: {shares}")


def rival(bench):
    (bench.home / "rival.py").write_text(RIVAL)
    with RedisServer(bench.home) as redis:
        words = "runspider", "rival.py", "-O", "rival.jsonl"
        limit = {"LOG_LEVEL": "ERROR", "REDIS_URL": redis.url, "CLOSESPIDER_PAGECOUNT": RIVAL_PAGES}
        cpu = cpu_of([bench.start("scrapy", *words, **limit)]) + redis_cpu(redis)
        pages = len((bench.home / "rival.jsonl").read_bytes().splitlines())
        commands = redis.client.info("stats")["total_commands_processed"] / pages
    ours = bench.redis_rate()
    print(
        f"scrapy-redis      {pages / cpu:6.0f} pages per CPU second, {commands:.0f} commands each"
    )
    print(f"a node and Redis  {ours:6.0f}, which is {ours * cpu / pages:.1f} times that")


def nodes(bench):
    """First each node keeps one pace, as on a machine of its own. Then they share this one."""
    print("nodes  pages/s  commands/page  bytes/page  Redis µs/page  each node's pages")
    for paced in True, False:
        print(f"at {NODE_PACE} pages a second each" if paced else "the whole web, unthrottled")
        for count in 2, 4, 8:
            rate = NODE_PACE * count
            budget = ("-a", f"max_pages={PACED_SECONDS * rate}") if paced else ()
            with RedisServer(bench.home) as redis:
                began, delay = time.monotonic(), bench.hosts / rate if paced else 0
                _, pages, _ = bench.crawl(count, *budget, REDIS_URL=redis.url, DOWNLOAD_DELAY=delay)
                seconds, stats = time.monotonic() - began, redis.client.info("stats")
                traffic = stats["total_net_input_bytes"] + stats["total_net_output_bytes"]
                costs = stats["total_commands_processed"], traffic, redis_cpu(redis) * 1e6
                row = "{:14.2f} {:11.0f} {:14.0f}".format(*(cost / sum(pages) for cost in costs))
                print(f"{count:5} {sum(pages) / seconds:8.0f} {row}  {sorted(pages)}")


def memory(bench):
    """Stopped early most URLs are queued, and at the end all are fetched: two equations."""
    samples = []
    for arguments in ("-a", f"max_pages={bench.pages // 10}"), ():
        with RedisServer(bench.home) as redis:
            _, [pages], output = bench.crawl(1, *arguments, REDIS_URL=redis.url)
            client = redis.client
            queued = sum(decode_board(client.hget(board_key("broad"), "value")).queued)
            used = sum(client.memory_usage(key, samples=0) for key in client.keys("*:state"))
            samples.append((pages, queued, used))
    (early_pages, queued, early), (pages, _, used) = samples
    fetched = used / pages
    print(f"Redis memory: {fetched:.0f} bytes for a fetched URL, with its host's share,")
    print(f"  {(early - early_pages * fetched) / queued:.0f} for a queued one")
    print(f"Archive and items: {output / pages:.0f} bytes a page")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", default=PARTS, help=" ".join(PARTS))
    parser.add_argument("--hosts", type=int, default=200)
    parser.add_argument("--pages", type=int, default=100, help="for each host")
    parser.add_argument("--repeats", type=int, default=3, help="of `rates`")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    ours, theirs = multiprocessing.Pipe()
    size = options.hosts, options.pages
    multiprocessing.Process(target=serve, args=(theirs, *size), daemon=True).start()
    with TemporaryDirectory() as home:
        bench = Bench(Path(home), ours.recv(), options.hosts * options.pages)
        if "rates" in options.parts:
            rates(bench, options.repeats)
        for part in rival, nodes, memory:
            if part.__name__ in options.parts:
                part(bench)
    ours.send("stop")


if __name__ == "__main__":
    main()
