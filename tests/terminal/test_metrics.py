"""Prometheus metrics, scraped from a real crawl."""

import http.client
import socket
from collections import Counter

from prometheus_client.parser import text_string_to_metric_families

from webcrawl.testing import Reply, tree
from webcrawl.testing.web import free_port


def scrape(port):
    """Each sample's value, by its name and the values of its labels."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("GET", "/metrics")
    families = text_string_to_metric_families(connection.getresponse().read().decode())
    connection.close()
    return {
        (sample.name.removeprefix("webcrawl_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def test_one_port_gives_the_counts_of_all_workers_and_of_earlier_runs(web, crawls):
    seeds = [tree(web.site(), 5)[0] for _ in range(12)]
    odd, waiting = web.site(), web.site()
    seeds += [odd.page("/", links=["/lost", "/slow"]), waiting.url()]
    odd.page("/slow", delay=0.3)
    waiting.add("/", Reply("", 429, {"Retry-After": "250"}))  # keeps the crawl open
    port = free_port()
    options = {"seeds": ",".join(seeds), "CRAWL_WORKERS": 2, "METRICS_PORT": port}

    crawl = crawls.start(**options)
    crawls.wait_for(lambda: crawls.committed("fetched/pages") == 62)
    crawls.wait_for(lambda: crawls.committed("absent/no sitemap is there") >= 13)
    crawls.wait_for(lambda: scrape(port)["latency_seconds_count",] == len(web.hits))
    metrics = scrape(port)
    crawl.terminate()

    assert f"Serving metrics on 127.0.0.1, port {port}" in crawls.wait(crawl).output
    assert metrics["fetched_total", "pages"] == metrics["items_total",] == 62
    assert metrics["failed_urls", "HTTP 404"] == 1
    assert metrics["queued_urls",] >= metrics["active_hosts",] == 1
    responses = {int(key[1]): n for key, n in metrics.items() if key[0] == "responses_total"}
    assert responses == Counter(hit.status for hit in web.hits)
    assert metrics["latency_seconds_bucket", "0.25"] < metrics["latency_seconds_bucket", "+Inf"]
    assert metrics["latency_seconds_sum",] > 0.3
    assert [key[1] for key in metrics if key[0].startswith("last_commit")] == ["0", "1"]

    crawl = crawls.start(**options | {"CRAWL_WORKERS": 1})
    crawls.wait_for(lambda: "Serving metrics" in crawl.log.read_text())
    assert scrape(port)["fetched_total", "pages"] == 62


def test_a_bad_port_stops_the_crawl_before_it_begins(web, crawls):
    seed = web.site().page("/")
    output = crawls.run(seeds=seed, METRICS_PORT="yes", expect=1).output
    assert "METRICS_PORT must be from 1 to 65535" in output
    with socket.create_server(("127.0.0.1", 0)) as taken:
        output = crawls.run(seeds=seed, METRICS_PORT=taken.getsockname()[1], expect=1).output
    assert "Cannot serve metrics on 127.0.0.1" in output
    assert "Traceback" not in output
    assert not web.hits
    assert not crawls.folder.exists()
