import asyncio
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from PIL import Image

import webcrawl
from webcrawl.features.media.decoders.jobs import Job
from webcrawl.features.media.decoders.pool import DecoderPool, Limits
from webcrawl.testing.media import image_file, pdf_file


@pytest.fixture
def photo(tmp_path):
    (tmp_path / "photo").write_bytes(image_file("a"))
    return Job(kind="images", format="jpeg", path=str(tmp_path / "photo"))


@pytest.fixture
def endless(tmp_path):
    """Opening a pipe that nobody writes to never returns."""
    os.mkfifo(tmp_path / "pipe")
    return Job(kind="images", format="jpeg", path=str(tmp_path / "pipe"))


def after(bad, good, limits, meanwhile=None):
    """The error for the bad job. The same pool must then describe the good one."""

    async def run():
        pool = DecoderPool(1, limits)
        await pool.describe(good)
        process = pool._idle[0].process
        first = asyncio.create_task(pool.describe(bad))
        await asyncio.sleep(0.05)
        if meanwhile:
            meanwhile(process)
        error, second = (await first).error, await pool.describe(good)
        pool.close()
        assert second.fields["width"] == 640 and process.returncode is not None
        return error

    return asyncio.run(run())


def test_a_stuck_decoder_is_replaced(photo, endless):
    assert after(endless, photo, Limits(0.6, 0)) == "the decoder took more than 0.6 s"


def test_a_busy_decoder_is_stopped_at_its_cpu_limit(photo, tmp_path):
    (tmp_path / "long").write_bytes(pdf_file(["سلام " * 1000] * 300))
    long = Job(kind="pdf", format="pdf", path=str(tmp_path / "long"))
    assert after(long, photo, Limits(0.6, 0)) == "the decoder took more than 0.6 s"


def test_a_crash_costs_one_file(photo, endless):
    error = after(endless, photo, Limits(60, 0), lambda child: child.send_signal(signal.SIGSEGV))
    assert error.startswith("the decoder crashed (Segmentation fault")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the limit")
def test_a_picture_that_unpacks_past_the_memory_limit_costs_one_file(photo, tmp_path):
    Image.new("1", (15_000, 15_000)).save(tmp_path / "huge", "PNG", compress_level=1)
    huge = Job(kind="images", format="png", path=str(tmp_path / "huge"))
    assert after(huge, photo, Limits(60, 150 * 2**20)) == "the decoder ran out of memory"


PARENT = """
import asyncio, os, sys
sys.path.insert(0, sys.argv[1])
from webcrawl.features.media.decoders import pool
from webcrawl.features.media.decoders import jobs
assert ".egg" in pool.__file__

async def main():
    decoders = pool.DecoderPool(1, pool.Limits(60, 0))
    good, stuck = (jobs.Job(kind="images", format="jpeg", path=path) for path in sys.argv[2:])
    print((await decoders.describe(good)).fields["width"], flush=True)
    await decoders.describe(stuck)

asyncio.run(main())
"""


def test_a_decoder_runs_from_an_egg_and_does_not_outlive_a_killed_parent(photo, endless, tmp_path):
    package = Path(webcrawl.__file__).parent
    with zipfile.ZipFile(tmp_path / "code.egg", "w") as egg:
        for path in (*package.glob("*.py"), *package.glob("features/**/*.py")):
            egg.write(path, path.relative_to(package.parent))
    command = [sys.executable, "-c", PARENT, tmp_path / "code.egg", photo.path, endless.path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=tmp_path) as parent:
        assert parent.stdout.readline() == b"640\n"
        pipe = os.open(endless.path, os.O_WRONLY)  # returns once the decoder is reading
        parent.kill()

    async def until_nobody_reads():
        for _ in range(600):
            os.write(pipe, b"x")
            await asyncio.sleep(0.05)

    with pytest.raises(BrokenPipeError):
        asyncio.run(until_nobody_reads())
    os.close(pipe)
