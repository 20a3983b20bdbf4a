"""CPU time per request of the HTTP client, beside pycurl's own asyncio driver.

    python benchmarks/http_client.py [--tls] [--requests N]

The server is a simulated web in another process. Pages are 35 kB, sent with gzip.
"""

import argparse
import asyncio
import multiprocessing
import os
import resource
import time
from pathlib import Path
from urllib.parse import urlsplit

import certifi
import pycurl
import uvloop

from webcrawl.net.call import Call
from webcrawl.net.client import HttpClient
from webcrawl.net.heads import final_head
from webcrawl.testing import Reply, Web, news_web

HOSTS = 100
HEADERS = [b"User-Agent: benchmark", b"Accept: text/html", b"Accept-Encoding: gzip"]


def serve(pipe, tls):
    with Web(tls=tls) as web:
        fronts = news_web(web, HOSTS, 100)
        for site in web.sites:
            site.add("/slow", Reply(b"late", delay=2))
        if tls:  # a bundle of real size, to show that it is not parsed for each connection
            with web.certificate.open("a") as bundle:
                bundle.write(Path(certifi.where()).read_text())
        pipe.send((fronts, str(web.certificate) if tls else None))
        pipe.recv()


async def measure(name, requests, workers):
    cpu = time.process_time()
    await asyncio.gather(*workers)
    cost = (time.process_time() - cpu) / requests * 1e6
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    descriptors = len(list(Path("/dev/fd").iterdir()))
    print(f"{name:32} {cost:6.0f} µs a request, {descriptors:5} descriptors, peak {peak} MB")


async def with_client(client, front, target, times, headers=HEADERS):
    addresses = [urlsplit(front).hostname]
    for _ in range(times):
        got = await client.fetch(Call(front + target, headers=headers, addresses=addresses))
        assert got.status == 200 and got.truncated is None


async def with_pycurl(multi, front, target, times):
    """The least that gives a head and a body: no limits, address check or timing."""
    curl = pycurl.Curl()
    curl.setopt(pycurl.PROXY, "")
    if front.startswith("https"):
        curl.setopt(pycurl.CAINFO, os.environ["SSL_CERT_FILE"])
        curl.unsetopt(pycurl.CAPATH)
    lines, chunks = [], []
    curl.setopt(pycurl.HEADERFUNCTION, lines.append)
    curl.setopt(pycurl.WRITEFUNCTION, chunks.append)
    for _ in range(times):
        curl.setopt(pycurl.URL, front + target)
        curl.setopt(pycurl.HTTPHEADER, HEADERS)
        curl.setopt(pycurl.TIMEOUT, 60)
        await multi.add_handle(curl)
        assert final_head(b"".join(lines)).status == 200 and b"".join(chunks)
        lines.clear()
        chunks.clear()


async def one_off_hosts(client, front, worker, times):
    parts = urlsplit(front)
    for number in range(times):
        url = f"http://h{worker}-{number}.test:{parts.port}/"
        await client.fetch(Call(url, headers=HEADERS, addresses=[parts.hostname]))


async def compare(fronts, requests, tls):
    client, times = HttpClient(connections=2 * HOSTS), requests // HOSTS
    async with pycurl.AsyncCurlMulti() as multi:
        multi.setopt(pycurl.M_MAXCONNECTS, 2 * HOSTS)
        for _ in range(2):  # the first round also pays for connecting
            ours = [with_client(client, front, "story/1", times) for front in fronts]
            await measure("HttpClient", requests, ours)
            theirs = [with_pycurl(multi, front, "story/1", times) for front in fronts]
            await measure("bare AsyncCurlMulti", requests, theirs)
    closing = [*HEADERS, b"Connection: close"]
    fresh = [with_client(client, front, "", 10, closing) for front in fronts]
    await measure("a connection for each request", 10 * HOSTS, fresh)
    if not tls:
        for half in range(2):
            crowd = [one_off_hosts(client, f, half * HOSTS + n, 100) for n, f in enumerate(fronts)]
            await measure("10,000 one-off hosts", 100 * HOSTS, crowd)
    slow = [with_client(client, front, "slow", 1) for front in fronts * 20]
    await measure("2,000 in flight", len(slow), slow)
    await client.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tls", action="store_true")
    parser.add_argument("--requests", type=int, default=5000)
    options = parser.parse_args()
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(10_000, hard_limit), hard_limit))
    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.Process(target=serve, args=(theirs, options.tls), daemon=True)
    server.start()
    fronts, certificate = ours.recv()
    if certificate:
        os.environ["SSL_CERT_FILE"] = certificate
    uvloop.run(compare(fronts, options.requests, options.tls))
    ours.send("stop")
    server.join()


if __name__ == "__main__":
    main()
