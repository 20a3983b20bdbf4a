"""Redis restarts, forgets, fills up, hangs, and wants a password."""

import gzip
import shutil
import signal

from webcrawl.testing.certificates import Authority
from webcrawl.testing.redis_server import form_cluster
from webcrawl.testing.web import free_port


def test_redis_fills_up_restarts_and_forgets_its_last_writes(nodes, redis, web):
    nodes.options["REDIS_URL"] = redis.url
    seeds, urls = nodes.sites(pages=50)
    first, second = (nodes.start(name, seeds=seeds) for name in "ab")
    nodes.wait_for_pages("a", "b")

    redis.client.config_set("maxmemory", 1)
    nodes.wait_for_words(first, "used memory > 'maxmemory'")
    redis.kill()
    older = shutil.copytree(redis.folder, redis.folder.with_name("older"))
    redis.start()
    nodes.wait_for_hits(100)
    repeats_after_restart = nodes.repeats()
    redis.kill()
    shutil.copytree(older, redis.folder, dirs_exist_ok=True)
    redis.start()
    output = nodes.finish(first, second)

    assert repeats_after_restart == 0
    assert sorted(set(nodes.urls())) == urls
    assert nodes.too_soon() == 0
    assert "again" in output
    assert "rolled back" in output


def test_links_that_redis_forgot_are_found_again_though_their_pages_shard_is_drained(
    nodes, crawls, redis, web
):
    """Nothing more is committed to that shard, so no refused commit would give it away."""
    home, slow = web.site(), web.site()
    wanted = [home.page("/", links=[slow.url("/late")], delay=1), slow.page("/late")]
    wanted.append(slow.page("/", delay=2.5))
    process = nodes.start("a", seeds=f"{home.url()},{slow.url()}", REDIS_URL=redis.url)
    crawls.wait_for(lambda: "/" in home.requested())
    older = shutil.copytree(redis.folder, redis.folder.with_name("older"))
    crawls.wait_for(lambda: home.url() in nodes.urls())

    redis.kill()
    shutil.copytree(older, redis.folder, dirs_exist_ok=True)
    redis.start()
    output = nodes.finish(process)

    assert set(nodes.urls()) == set(wanted)
    assert "queued 0" in output
    assert home.requested().count("/") == 2


def test_ctrl_c_works_while_redis_is_away_or_hangs_and_an_emptied_one_is_reported(nodes, redis):
    nodes.options["REDIS_URL"] = redis.url
    seeds, urls = nodes.sites(hosts=6, pages=25)

    process = nodes.start("a", seeds=seeds)
    nodes.wait_for_pages("a")
    redis.kill()
    nodes.wait_for_words(process, "Waiting to")
    process.send_signal(signal.SIGINT)
    away = nodes.finish(process, expect=1)
    redis.start()
    process = nodes.start("a")
    nodes.wait_for_hits(10)
    redis.process.send_signal(signal.SIGSTOP)
    process.send_signal(signal.SIGINT)
    hung = nodes.finish(process, expect=1)
    redis.process.send_signal(signal.SIGCONT)
    process = nodes.start("a", DOWNLOAD_DELAY=0, MAX_IDLE_TIME_BEFORE_CLOSE=0)
    nodes.wait_for_urls(urls)
    redis.client.flushall()
    emptied = nodes.finish(process, expect=1)

    assert "error: Cannot" in away
    assert "Redis does not answer" in hung
    assert nodes.urls() == urls
    assert "Redis no longer holds the crawl broad" in emptied


def test_a_redis_that_may_evict_is_refused(nodes, start_redis, web):
    redis = start_redis(maxmemory_policy="allkeys-lru")

    process = nodes.start("a", seeds=web.site().page("/"), REDIS_URL=redis.url)

    assert "set maxmemory-policy to noeviction" in nodes.finish(process, expect=1)
    assert not web.hits
    assert not redis.client.keys()


def test_tls_and_a_password_work_and_the_password_is_never_shown(nodes, crawls, start_redis, web):
    authority, port = Authority(crawls.home), free_port()
    key = authority.issue("127.0.0.1")
    tls = {"tls_port": port, "tls_cert_file": key, "tls_key_file": key, "tls_auth_clients": "no"}
    redis = start_redis(requirepass="open/sesame", **tls)
    untrusted = f"rediss://:open%2Fsesame@127.0.0.1:{port}/0"
    url = f"{untrusted}?ssl_ca_certs={authority.certificate}"
    seed = web.site().page("/")
    doubter = nodes.start("b", seeds=seed, REDIS_URL=untrusted, LOG_LEVEL="DEBUG")
    wrong = nodes.start("c", seeds=seed, REDIS_URL=url.replace(":open", ":shut"))
    unescaped = nodes.start("d", seeds=seed, REDIS_URL=url.replace("%2F", "/"))

    output = nodes.finish(nodes.start("a", seeds=seed, REDIS_URL=url, LOG_LEVEL="DEBUG"))
    crawls.env["REDISCLI_AUTH"] = "open/sesame"
    status = crawls.command("status", redis.url).output

    assert "Overridden settings" in output
    assert nodes.urls() == [seed]
    assert "finished: 1 pages" in status
    assert "invalid username-password" in nodes.finish(wrong, expect=1)
    assert "URL-encoded" in nodes.finish(unescaped, expect=1)
    assert "certificate verify failed" in nodes.finish(doubter, expect=1)
    for path in filter(lambda path: path.is_file(), crawls.home.rglob("*")):
        data = path.read_bytes()
        assert b"sesame" not in (gzip.decompress(data) if path.suffix == ".gz" else data), path


def test_a_redis_cluster_spreads_the_shards_and_one_of_its_servers_restarts(
    nodes, crawls, start_redis
):
    servers = [start_redis(cluster_enabled="yes", cluster_port=free_port()) for _ in range(3)]
    form_cluster(servers)
    seeds, urls = nodes.sites(pages=30)
    first, second = (nodes.start("ab"[n], seeds=seeds, REDIS_URL=servers[n].url) for n in (0, 1))
    nodes.wait_for_pages("a", "b")

    servers[2].kill()
    servers[2].start()
    nodes.finish(first, second)

    assert sorted(set(nodes.urls())) == urls
    assert nodes.too_soon() == 0
    assert all(server.client.keys("*:state") for server in servers)
    assert "finished" in crawls.command("status", servers[1].url).output
