"""Scrapy's `genspider`, with templates that give a mining spider and its test."""

from __future__ import annotations

import argparse
import os
import string
import sys
from importlib import resources
from pathlib import Path

from scrapy.commands import genspider
from scrapy.utils.conf import closest_scrapy_cfg

_OURS = ("page", "listing")


class Command(genspider.Command):
    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        parser.set_defaults(template=_OURS[0])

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

    def _template_names(self) -> list[str]:
        return [*_OURS, *super()._template_names()]

    def _find_template(self, template: str) -> Path | None:
        if template in _OURS:
            return _template(template)
        return super()._find_template(template)

    def _genspider(
        self,
        module: str,
        name: str,
        url: str,
        template_name: str,
        template_file: str | os.PathLike[str],
    ) -> Path:
        assert self.settings is not None
        url = url.replace("\\", "%5C").replace('"', "%22")  # it goes into a string literal
        spider = super()._genspider(module, name, url, template_name, template_file)
        if template_name not in _OURS:
            return spider
        package = self.settings["NEWSPIDER_MODULE"]
        test = (self._root / "tests" if package else self._root) / f"test_{module}.py"
        if self._force or not test.exists():
            names = self._generate_template_variables(module, name, url, template_name)
            names["import_path"] = f"{package}.{module}" if package else module
            test.parent.mkdir(exist_ok=True)
            source = string.Template(_template("test").read_text(encoding="utf-8"))
            test.write_text(source.substitute(names), encoding="utf-8")
        run = f"scrapy crawl {name}" if package else f"webcrawl runspider {spider}"
        print(f"Run it:  {run} -o {module}.csv\nTest it: pytest {os.path.relpath(test)}")
        return spider


def _template(name: str) -> Path:
    return Path(str(resources.files("webcrawl.templates") / f"{name}.tmpl"))
