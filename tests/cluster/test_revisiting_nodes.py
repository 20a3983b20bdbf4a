"""A crawl in Redis is kept fresh by nodes other than the one that has its archive."""

import signal

from webcrawl.testing import Reply
from webcrawl.testing.prose import prose


def test_other_nodes_carry_on_a_continuous_crawl(nodes, crawls, web, redis):
    def serve(site, path, words=""):
        def answer(hit):
            text = f"<p>{prose(hit.url)}</p><p>{words}</p><p>{len(web.hits)} views</p>"
            return Reply(f'<title>T</title><main>{text}<a href="/more">More</a></main>')

        return site.add(path, answer)

    def changes():
        return sorted((i["change"], i["url"]) for i in nodes.items() if i["change"] != "new")

    sites = [web.site() for _ in range(8)]
    urls = sorted(serve(site, path) for site in sites for path in ("/", "/more"))
    nodes.options["REDIS_URL"] = redis.url
    seeds = ",".join(site.url() for site in sites)
    first = nodes.start("a", seeds=seeds, revisit="continuous", max_interval="0.5s")
    nodes.wait_for_urls(urls)
    nodes.wait_for_hits(40)
    first.kill()
    edited = serve(sites[0], "/more", "A correction.")
    lost = sites[1].add("/more", Reply("Gone", 410))

    others = [nodes.start(name) for name in "bc"]
    crawls.wait_for(lambda: len(changes()) >= 2)
    hits = len(web.hits)
    crawls.wait_for(lambda: {hit.url for hit in web.hits[hits:]} >= set(urls))
    for process in others:
        process.send_signal(signal.SIGINT)
    nodes.finish(*others, expect=130)

    assert changes() == [("changed", edited), ("gone", lost)]
    assert nodes.urls() == sorted([*urls, edited, lost])
