"""`webcrawl watch` on the command line, beside real crawls."""

import json
import signal
from xml.etree import ElementTree

from webcrawl.testing import Reply, prose
from webcrawl.testing.folders import FolderWriter

ATOM = "{http://www.w3.org/2005/Atom}"
ESSAY = (
    "My grandmother kept bees on the roof of a bakery in Tabriz, and swore that their honey tasted "
    "of bread. Every spring she carried the hives down four flights of stairs, one at a time, "
    "humming so that they would know her. Nobody in the street was ever stung except the tax man."
)


def printed(result):
    return [json.loads(line) for line in result.output.splitlines() if line.startswith("{")]


def test_a_phrase_and_a_copy_raise_two_alerts_though_crawl_and_watcher_are_killed(web, crawls):
    site, receiver = web.site(), web.site()
    paths = ["/gains", "/copies", "/had-it", "/changes"]
    site.page("/", links=paths)
    for path in paths:
        site.page(path, text=prose(path))
    had_it = "The saffron harvest was early last year.\n\n"
    site.page("/had-it", text=had_it + prose("/had-it"))
    hook = receiver.add("/s3cret", Reply("", 503))
    options = {"seeds": site.url(), "sitemaps": "off", "revisit": "continuous"}
    options |= {"budget": 20 * 86_400, "max_interval": "0.2s", "CHECKPOINT_INTERVAL": 0.05}
    crawl = crawls.start(**options)
    crawls.wait_for(lambda: crawls.committed("items") == 5)

    essay, feed = crawls.home / "essay.txt", crawls.home / "alerts.atom"
    essay.write_text(ESSAY, encoding="utf-16")
    for subject in ["--query", '"saffron harvest"'], ["--file", essay]:
        added = crawls.command(
            "watch", "add", crawls.folder, *subject, "--feed", feed, "--webhook", hook
        )
        assert added.status == 0, added.output
    follow = ["watch", "run", crawls.folder, "--follow", "--json"]
    watcher = crawls._spawn(follow)

    gained = prose("/gains") + "\n\nThe saffron harvest begins today."
    site.page("/gains", text=gained)
    site.page("/had-it", text=had_it + prose("rewritten"))
    site.page("/changes", text=prose("other") + "\n\nNo harvest, and no saffron.")
    crawls.wait_for(lambda: "status 503" in watcher.log.read_text())
    crawls.wait_for(lambda: crawls.committed("items") == 8)
    second = crawls.command("watch", "run", crawls.folder)
    assert (second.status, "Another watcher is running" in second.output) == (2, True)
    for process in crawl, watcher:
        process.kill()
        process.wait()

    site.page("/gains", text=prose("a new opening") + "\n\n" + gained)
    site.page("/copies", text=f"{prose('/copies')} {ESSAY.upper()} {prose('more')}")
    receiver.add("/s3cret", Reply("", 204))
    crawls.start(**options)
    restarted = crawls._spawn(follow)
    crawls.wait_for(lambda: crawls.committed("items") == 10)
    crawls.wait_for(lambda: sum(hit.status == 204 for hit in receiver.hits) >= 2)
    restarted.send_signal(signal.SIGINT)
    runs = [crawls.wait(watcher), crawls.wait(restarted), crawls.command(*follow[:3], "--json")]

    assert [run.status for run in runs] == [-9, 130, 0]
    alerts = [alert for run in runs for alert in printed(run)]
    assert [(alert["event"], alert["url"]) for alert in alerts] == [
        ("match", site.url("/gains")),
        ("copy", site.url("/copies")),
    ]
    assert alerts[0]["snippet"] == "The saffron harvest begins today."
    assert alerts[1]["summary"] == "It has 100% of the text"
    ids = {alert["id"] for alert in alerts}
    assert {hit.headers["idempotency-key"] for hit in receiver.hits} == ids
    assert all(json.loads(hit.body) in alerts for hit in receiver.hits)
    entries = ElementTree.parse(feed).findall(f"{ATOM}entry")
    assert [entry.findtext(f"{ATOM}id") for entry in entries] == [
        f"urn:uuid:{alert['id']}" for alert in reversed(alerts)
    ]
    assert not any("s3cret" in log.read_text() for log in crawls.home.glob("*.log"))


def test_watches_are_listed_and_removed_and_a_webhook_stays_secret(web, crawls):
    writer = FolderWriter(crawls.folder)
    writer.page("http://a.test/", "Tea \x1b[2J[bold]", "Green tea is in.")
    writer.commit()
    hook = web.site().add("/s3cret", Reply("", 500))

    def watch(verb, *words):
        result = crawls.command("watch", verb, crawls.folder, *words)
        assert "s3cret" not in result.output
        return result.status, result.output

    assert watch("add", "--query", "tea", "--webhok", hook) == (
        2,
        "error: There is no option --webhok\n",
    )
    assert watch("add", "--query", "tea", "--past", "--webhook", hook)[0] == 0
    status, output = watch("run")
    assert status == 1
    assert "> Green tea is in." in output
    assert "Tea  [2J[bold]" in output
    assert "1 alert, webhook, 1 not posted (status 500)" in watch("list")[1]
    assert watch("remove", "1", "7") == (2, "error: There is no watch 7\n")
    assert watch("remove", "۱") == (0, "Removed watch 1\n")
    assert "Green tea is in." in watch("alerts")[1]
