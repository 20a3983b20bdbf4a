"""Follows docs/tutorial.md to the letter, apart from the port and the delay between requests."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TUTORIAL = (ROOT / "docs/tutorial.md").read_text()
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
SHELL = f"""set -o pipefail
webcrawl() {{ '{sys.executable}' -m webcrawl "$@" -s DOWNLOAD_DELAY=0 -s AUTOTHROTTLE_ENABLED=0; }}
pytest() {{ '{sys.executable}' -m pytest "$@"; }}
"""


@pytest.fixture
def shop_port():
    words = BLOCK.search(TUTORIAL)[2].replace("8000", "0").split()
    with subprocess.Popen(
        [sys.executable, "-u", *words[1:]],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as server:
        try:
            yield re.search(r"port (\d+)", server.stdout.readline())[1]
        finally:
            server.kill()


def test_the_tutorial(shop_port, crawls):
    environment = {name: value for name, value in crawls.env.items() if name != "CI"}
    commands = 0
    for kind, body in BLOCK.findall(TUTORIAL.replace(":8000", f":{shop_port}")):
        if kind in ("toml", "python"):
            (crawls.home / body.split("\n")[0].removeprefix("# ")).write_text(body)
        for step in re.split(r"^\$ ", body, flags=re.MULTILINE)[1:] if kind == "console" else ():
            command, _, shown = step.partition("\n")
            done = subprocess.run(
                ["bash", "-c", SHELL + command],
                cwd=crawls.home,
                env=environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            output = re.sub(r" +$", "", done.stdout, flags=re.MULTILINE)
            expected = ".*".join(map(re.escape, re.split(r"\.\.\.\n?", shown)))
            assert done.returncode == 0, output
            assert re.fullmatch(expected, output, re.DOTALL), f"$ {command}\n{output}"
            assert "WARNING" not in output
            commands += 1
    assert commands == TUTORIAL.count("\n$ ") > 0
