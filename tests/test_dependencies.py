"""What the source imports, against what pyproject.toml declares and a plain crawl loads."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from webcrawl.testing import tree

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
#: `compression` is in the standard library from Python 3.14, and `backports` is needed until then.
NOT_CHECKED = {"webcrawl", "compression" if sys.version_info < (3, 14) else "backports"}
#: Scrapy loads the first by its name in a setting, and zoneinfo loads the second.
LOADED_BY_OTHERS = {"uvloop", "tzdata"}
HEAVY = {
    *("PIL", "aiohttp", "av", "babel", "dateparser", "fastwarc", "jdatetime", "jinja2", "numpy"),
    *("playwright", "prometheus_client", "pyarrow", "pypdfium2", "redis", "regex", "resvg_py"),
    *("rich", "tantivy", "trafilatura"),
}


def names(requirements):
    parsed = map(Requirement, requirements)
    return {
        canonicalize_name(one.name) for one in parsed if not one.marker or one.marker.evaluate()
    }


def modules_imported_by(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


@pytest.fixture(scope="module")
def imported():
    """For each third-party module in the source, the distributions that provide it."""
    folders = (ROOT / name for name in ("webcrawl", "spiders", "pipelines"))
    paths = (path for folder in folders for path in folder.rglob("*.py"))
    modules = {module for path in paths for module in modules_imported_by(path)}
    providers = packages_distributions()
    return {
        module: set(map(canonicalize_name, providers.get(module, [module])))
        for module in modules - sys.stdlib_module_names - NOT_CHECKED
    }


def test_every_import_is_declared(imported):
    declared = names(PROJECT["dependencies"])
    declared = declared.union(*map(names, PROJECT["optional-dependencies"].values()))
    assert [module for module, providers in imported.items() if not providers & declared] == []


def test_every_dependency_is_used_and_pinned(imported):
    required = names(PROJECT["dependencies"])
    assert required.difference(*imported.values()) == LOADED_BY_OTHERS
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    assert required - names(line for line in lines if not line.startswith("#")) == set()


def test_a_plain_crawl_loads_no_heavy_library(web, crawls):
    urls = tree(web.site(), 3)
    crawls.env["PYTHONVERBOSE"] = "1"

    output = crawls.run(seeds=urls[0]).output

    loaded = set(re.findall(r"^import '(\w+)", output, re.MULTILINE))
    assert crawls.urls() == sorted(urls)
    assert "rocksdict" in loaded
    assert loaded & HEAVY == set()
