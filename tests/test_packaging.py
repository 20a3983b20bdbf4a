"""The package list is written out by hand, because two packages live outside webcrawl/."""

import os
import tomllib
from pathlib import Path

from webcrawl import defaults

ROOT = Path(__file__).parent.parent


def test_every_package_is_listed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = [
        ".".join(Path(folder).relative_to(ROOT).parts)
        for folder, _, files in os.walk(ROOT / "webcrawl", followlinks=True)
        if "__init__.py" in files
    ]
    assert sorted(listed) == sorted(found)


def test_every_default_is_documented():
    manual = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    assert [name for name in vars(defaults) if name.isupper() and f"`{name}" not in manual] == []
