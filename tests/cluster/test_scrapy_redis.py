"""Seeds pushed to Redis, items pushed back, and projects written for scrapy-redis."""

import json
import time

from webcrawl.testing import Reply


def test_broad_waits_for_pushed_seeds_takes_more_while_busy_and_pushes_items(nodes, redis, web):
    (first,), urls = nodes.trees(hosts=1, pages=20)
    late, later = web.site().page("/"), web.site().page("/فارسی")
    process = nodes.start(
        "a",
        REDIS_URL=redis.url,
        ALLOWED_NETWORKS=None,
        scope="host",
        ITEM_PIPELINES='{"scrapy_redis.pipelines.RedisPipeline": 900}',
    )
    nodes.wait_for_words(process, "Starting the crawl")
    time.sleep(1)  # longer than a crawl with nothing to do takes to end

    redis.client.lpush("broad:start_urls", first)
    nodes.wait_for_hits(3)
    bad = "no url", b"\xff", "{", '{"uri": 1}', "file:///x"
    redis.client.lpush("broad:start_urls", json.dumps({"url": late}), *bad, later, first)
    output = nodes.finish(process)

    assert len(nodes.urls()) == len(urls) + 2
    assert web.sites[1].hits[-1].start < web.sites[0].hits[-1].start
    assert "bad pushed seeds 5" in output
    assert not redis.client.exists("broad:start_urls")
    pushed = map(json.loads, redis.client.lrange("broad:items", 0, -1))
    assert sorted(pushed, key=str) == sorted(nodes.items(), key=str)


def test_a_redis_spider_runs_with_its_old_settings(nodes, crawls, redis, web):
    site = web.site()
    site.fallback = lambda hit: Reply(f"<html>{hit.method} {hit.body.decode()}")
    spider = crawls.spider(f"""
from scrapy_redis.spiders import RedisSpider

class Mine(RedisSpider):
    name = "mine"
    redis_key = "jobs"
    custom_settings = {{
        "SCHEDULER": "scrapy_redis.scheduler.Scheduler",
        "DUPEFILTER_CLASS": "scrapy_redis.dupefilter.RFPDupeFilter",
        "STATS_CLASS": "scrapy_redis.stats.RedisStatsCollector",
        "REDIS_HOST": "127.0.0.1",
        "REDIS_PORT": {redis.port},
        "REDIS_START_URLS_AS_SET": True,
        "MAX_IDLE_TIME_BEFORE_CLOSE": 2,
    }}

    def parse(self, response):
        yield {{"url": response.url, "got": response.text[6:], "job": response.meta.get("job")}}
""")
    form = {"url": site.url("/form"), "method": "post", "meta": {"job": 7}, "q": "x"}
    redis.client.sadd("jobs", site.url(), json.dumps(form), "nonsense")

    process = nodes.start("a", spider, ALLOWED_NETWORKS=None)
    nodes.wait_for_urls([site.url(), site.url("/form")])
    time.sleep(1)
    redis.client.sadd("jobs", site.url())
    output = nodes.finish(process)

    assert sorted(tuple(item.values()) for item in nodes.items()) == [
        (site.url(), "GET ", None),
        (site.url(), "GET ", None),
        (site.url("/form"), "POST q=x", 7),
    ]
    assert "Skipped the seed 'nonsense'" in output


def test_a_redis_crawl_spider_follows_its_rules_on_two_nodes(nodes, crawls, redis):
    seeds, urls = nodes.sites(hosts=8, pages=10)
    spider = crawls.spider("""
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import Rule
from scrapy_redis.spiders import RedisCrawlSpider

class Mine(RedisCrawlSpider):
    name = "mine"
    max_idle_time = 1
    rules = [Rule(LinkExtractor(), "parse_start_url", follow=True)]

    def parse_start_url(self, response):
        yield {"url": response.url}
""")
    redis.client.zadd("mine:start_urls", dict.fromkeys(seeds.split(","), 1))
    options = {"REDIS_URL": redis.url, "REDIS_START_URLS_AS_ZSET": True}

    nodes.finish(*(nodes.start(name, spider, **options) for name in "ab"))

    assert nodes.urls() == urls
    assert nodes.too_soon() == 0
