"""Scrapy's `genspider`, with public hooks for more templates and more files."""

from __future__ import annotations

from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar

from scrapy.commands import genspider


class TemplateCommand(genspider.Command):
    #: By name. They come before Scrapy's.
    templates: ClassVar[dict[str, Path]]

    @abstractmethod
    def spider_written(self, spider: Path, variables: dict[str, Any]) -> None:
        """Called if one of `templates` was used, with the values that were put into it."""

    def _template_names(self) -> list[str]:
        return [*self.templates, *super()._template_names()]

    def _find_template(self, template: str) -> Path | None:
        return self.templates.get(template) or super()._find_template(template)

    def _genspider(self, module: str, name: str, url: str, template: str, file: Any) -> Path:
        url = url.replace("\\", "%5C").replace('"', "%22")  # it goes into a string literal
        spider = super()._genspider(module, name, url, template, file)
        if template in self.templates:
            variables = self._generate_template_variables(module, name, url, template)
            self.spider_written(spider, variables)
        return spider
