"""The manual names every setting."""

from pathlib import Path

from webcrawl import defaults

ROOT = Path(__file__).parent.parent


def test_every_default_is_documented():
    manual = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    assert [name for name in vars(defaults) if name.isupper() and f"`{name}" not in manual] == []
