"""Scrapy's `genspider`, with templates that give a mining spider and its test."""

from __future__ import annotations

import argparse
import os
import string
import sys
from importlib import resources
from pathlib import Path
from typing import Any, ClassVar

from scrapy.commands import genspider
from scrapy.utils.conf import closest_scrapy_cfg

from webcrawl.components.internals.genspider import TemplateCommand

_FOLDER = Path(str(resources.files("webcrawl.templates")))


class Command(TemplateCommand):
    templates: ClassVar = {name: _FOLDER / f"{name}.tmpl" for name in ("page", "listing")}

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        parser.set_defaults(template="page")

    def run(self, args: list[str], opts: argparse.Namespace) -> None:
        assert self.settings is not None
        config = closest_scrapy_cfg()
        self._root = Path(config).parent if config else Path()
        self._force = opts.force
        if not self._is_in_own_project():  # the spider must not land among installed packages
            self._root = Path()
            self.settings.set("NEWSPIDER_MODULE", "", "cmdline")
        if len(args) == 2 and not genspider.sanitize_module_name(args[0] or "-").isidentifier():
            print(f"error: {args[0]!r} cannot be a module's name", file=sys.stderr)
            self.exitcode = 1
            return
        super().run(args, opts)

    def _is_in_own_project(self) -> bool:
        assert self.settings is not None
        module = self.settings["NEWSPIDER_MODULE"]
        return bool(
            module and closest_scrapy_cfg() and (self._root / module.replace(".", "/")).is_dir()
        )

    def spider_written(self, spider: Path, variables: dict[str, Any]) -> None:
        assert self.settings is not None
        package, module = self.settings["NEWSPIDER_MODULE"], variables["module"]
        test = (self._root / "tests" if package else self._root) / f"test_{module}.py"
        if self._force or not test.exists():
            variables["import_path"] = f"{package}.{module}" if package else module
            test.parent.mkdir(exist_ok=True)
            source = string.Template((_FOLDER / "test.tmpl").read_text(encoding="utf-8"))
            test.write_text(source.substitute(variables), encoding="utf-8")
        run = f"scrapy crawl {variables['name']}" if package else f"webcrawl runspider {spider}"
        print(f"Run it:  {run} -o {module}.csv\nTest it: pytest {os.path.relpath(test)}")
