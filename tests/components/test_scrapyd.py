"""Deploys a copy of the checkout to a real scrapyd on loopback."""

import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest

from webcrawl.testing import tree
from webcrawl.testing.web import free_port

ROOT = Path(__file__).parents[2]
SOURCES = "webcrawl", "spiders", "pipelines", "pyproject.toml", "setup.py", "README.md"
PACE = ["DOWNLOAD_DELAY=0.03", "AUTOTHROTTLE_ENABLED=False", "CHECKPOINT_INTERVAL=0.1"]


class Scrapyd:
    def __init__(self, folder, wait_for):
        self.folder, self.wait_for = folder, wait_for
        self.checkout, self.data, self.cwd = folder / "checkout", folder / "data", folder / "cwd"
        for path in self.checkout, self.data, self.cwd:
            path.mkdir()
        port = free_port()
        self.url = f"http://127.0.0.1:{port}/"
        self.env = {
            k: v for k, v in os.environ.items() if not k.startswith(("PYTHONPATH", "SCRAPY"))
        }
        self.env["no_proxy"] = "*"
        # This environment has our dependencies. It reads no .pth file of theirs, so not us.
        venv.create(folder / "venv", symlinks=True)
        (self.packages,) = folder.glob("venv/lib/*/site-packages")
        (self.packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
        places = [
            f"{name}_dir = {self.data / name}" for name in ("eggs", "dbs", "logs", "items", "jobs")
        ]
        lines = ["[scrapyd]", f"http_port = {port}", "poll_interval = 0.1", "jobs_to_keep = 20"]
        (self.cwd / "scrapyd.conf").write_text("\n".join([*lines, *places]))
        with (folder / "scrapyd.log").open("wb") as log:
            self.process = subprocess.Popen(
                [folder / "venv/bin/python", "-m", "scrapyd"],
                cwd=self.cwd,
                env=self.env,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def is_up(self):
        assert self.process.poll() is None, (self.folder / "scrapyd.log").read_text()
        with suppress(OSError):
            return self.call("daemonstatus")

    def call(self, name, **fields):
        url, query = f"{self.url}{name}.json", urlencode({"project": "webcrawl", **fields}, True)
        target = (url, query.encode()) if name in ("schedule", "cancel") else (f"{url}?{query}",)
        with build_opener(ProxyHandler({})).open(*target, timeout=60) as response:
            answer = json.load(response)
        assert answer["status"] == "ok", answer
        return answer

    def deploy(self):
        for name in SOURCES:
            if (ROOT / name).is_dir():
                litter = shutil.ignore_patterns("__pycache__")
                shutil.copytree(ROOT / name, self.checkout / name, symlinks=True, ignore=litter)
            else:
                shutil.copy(ROOT / name, self.checkout)
        config = (ROOT / "scrapy.cfg").read_text().replace("http://localhost:6800/", self.url)
        assert self.url in config
        (self.checkout / "scrapy.cfg").write_text(config)
        command = [sys.executable, "-m", "scrapyd_client.deploy"]
        done = subprocess.run(
            command, cwd=self.checkout, env=self.env, capture_output=True, text=True
        )
        assert '"status": "ok"' in done.stdout, done.stdout + done.stderr

    def schedule(self, spider, settings=(), **arguments):
        return self.call("schedule", spider=spider, setting=[*PACE, *settings], **arguments)[
            "jobid"
        ]

    def finish(self, job):
        """Its log and the URLs in its feed."""
        self.wait_for(lambda: self.call("status", job=job)["currstate"] == "finished")
        (log,) = self.data.glob(f"logs/*/*/{job}.log")
        lines = [
            line
            for f in self.data.glob(f"items/*/*/{job}.jl")
            for line in f.read_text().splitlines()
        ]
        return log.read_text(), sorted(json.loads(line)["url"] for line in lines)

    def close(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)  # its own group, with its jobs
        self.process.wait()


@pytest.fixture
def scrapyd(tmp_path, crawls):
    server = Scrapyd(tmp_path, crawls.wait_for)
    try:
        crawls.wait_for(server.is_up)
        yield server
    finally:
        server.close()


def test_jobs_that_are_cancelled_or_killed_resume_when_scheduled_again(web, scrapyd):
    scrapyd.deploy()
    (egg,) = scrapyd.data.glob("eggs/webcrawl/*")
    assert egg.is_file()
    sites = [web.site() for _ in range(6)]
    urls = [tree(site, 70) for site in sites]
    seeds, rules = scrapyd.folder / "seeds.txt", scrapyd.folder / "titles.toml"
    seeds.write_text("\n".join(site.url() for site in sites[1:]))
    rules.write_text(f'seeds = ["{sites[0].url()}"]\n[fields]\ntitle = {{ css = "title" }}')
    jobs = [
        ("extract", {"rules": rules}, "INT", sites[:1], urls[:1]),
        ("broad", {"seeds": seeds, "settings": ["CRAWL_WORKERS=2"]}, "KILL", sites[1:], urls[1:]),
    ]
    for spider, arguments, stop, its_sites, its_urls in jobs:
        first = scrapyd.schedule(spider, **arguments)
        scrapyd.wait_for(lambda: all(len(site.hits) > 20 for site in its_sites[:1]))  # noqa: B023
        scrapyd.call("cancel", job=first, signal=stop)
        log, found = scrapyd.finish(scrapyd.schedule(spider, **arguments))

        assert "Resuming the crawl" in log
        assert "shadows" not in log
        assert found == sorted(url for site_urls in its_urls for url in site_urls)
        assert len(scrapyd.finish(first)[1]) < len(found)
    assert len(sites[0].requested()) == len(set(sites[0].requested()))
    extract, broad = sorted(scrapyd.data.glob("crawls/webcrawl/*"), reverse=True)
    assert [len(list(f.glob("status/*.json"))) for f in (extract, broad)] == [1, 2]

    (scrapyd.packages / "webcrawl").symlink_to(ROOT / "webcrawl")
    log, _ = scrapyd.finish(scrapyd.schedule("extract", rules="missing.toml"))
    assert "missing.toml" in log
    log, _ = scrapyd.finish(scrapyd.schedule("broad", seeds=sites[0].url(), max_pages=1))
    assert f"WARNING: The copy of webcrawl in {scrapyd.packages}" in log
