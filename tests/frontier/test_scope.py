import pytest

from webcrawl.shards import shard_of
from webcrawl.testing import Reply, prose


@pytest.mark.parametrize("workers", [1, 3])
def test_a_domain_that_looks_like_a_registry_has_its_subdomains_in_scope(web, crawls, workers):
    """The hosts of net.hr lie in many shards, as if it were com.hr, which is a registry."""
    inside = ["net.hr", "www.net.hr", "news.net.hr", "a.b.net.hr"]
    outside = ["other.hr", "shop.com.hr"]
    assert len(set(map(shard_of, inside))) == len(inside)
    proxy, links = web.site(), "".join(f'<a href="http://{h}/">.</a>' for h in inside + outside)
    proxy.fallback = lambda hit: Reply(f"<p>{prose(len(hit.target))}</p>{links}")
    crawls.env |= {"http_proxy": proxy.origin, "no_proxy": ""}
    offline = {"DNS_SERVERS": f"{proxy.host}:{proxy.port}", "DNS_TIMEOUT": 0.2, "sitemaps": "off"}
    crawls.run(seeds="http://net.hr/", scope="domain", CRAWL_WORKERS=workers, **offline)
    assert crawls.urls() == sorted(f"http://{host}/" for host in inside)
