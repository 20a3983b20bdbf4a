"""What differs when scrapyd has started this process."""

from __future__ import annotations

import os
import sys
import zipfile
from pathlib import Path

from scrapy.settings import BaseSettings

#: A job that was cancelled keeps its folder until its last downloads have ended.
SECONDS_TO_WAIT_FOR_FOLDER = 90


def is_running() -> bool:
    return "SCRAPY_PROJECT" in os.environ and "scrapyd" in sys.modules


def crawls_root(settings: BaseSettings) -> Path:
    """A relative CRAWLS_ROOT goes beside scrapyd's databases, which outlast deploys."""
    from scrapyd.config import Config

    home = Path(Config().get("dbs_dir", "dbs")).absolute().parent
    return home / Path(settings["CRAWLS_ROOT"]).expanduser() / os.environ["SCRAPY_PROJECT"]


def _egg() -> Path | None:
    """The project's egg: the only one on the path that is in a folder of the project's name."""
    eggs = (Path(entry) for entry in sys.path if entry.endswith(".egg"))
    return next((egg for egg in eggs if egg.parent.name == os.environ["SCRAPY_PROJECT"]), None)


def pin_version() -> None:
    """Have the job's other workers run this egg, even if a newer one is deployed meanwhile."""
    if egg := _egg():
        os.environ.setdefault("SCRAPYD_EGG_VERSION", egg.stem)


def shadowing_warnings() -> list[str]:
    """scrapyd puts the egg last on the path, so an installed copy of a package wins."""
    if not (egg := _egg()):
        return []
    with zipfile.ZipFile(egg) as archive:
        files = [name.split("/") for name in archive.namelist()]
    packages = sorted(parts[0] for parts in files if parts[1:] == ["__init__.py"])
    places = {name: getattr(sys.modules.get(name), "__file__", None) for name in packages}
    return [
        f"The copy of {name} in {Path(file).parent} shadows the deployed egg {egg}, so this job "
        "does not run the code that was deployed. Uninstall that copy, and keep its dependencies."
        for name, file in places.items()
        if file and not Path(file).resolve().is_relative_to(egg.resolve())
    ]
