"""Pins each private name of Scrapy's that webcrawl uses.

An override or a patch of a name that is gone would raise no error: it would just never run. What
the names do is tested in test_scrapy_contract.py, test_launch_contract.py and test_addon.py.
"""

import ast
import inspect
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest
import scrapy

import webcrawl

SOURCE = Path(webcrawl.__file__).parent
INTERNALS = SOURCE / "components" / "internals"
MIDDLEWARES = "scrapy.downloadermiddlewares."

#: By owner: each function with its parameters, each attribute, and each key of `meta` in quotes.
NAMES = {
    "scrapy.commands.genspider.Command": [
        "_find_template(template)",
        "_generate_template_variables(module, name, url, template_name)",
        "_genspider(module, name, url, template_name, template_file)",
        "_template_names()",
    ],
    "scrapy.core.downloader": ['"_delay_deadline"'],
    "scrapy.core.downloader.Downloader": ["_delay_request(request)"],
    "scrapy.core.downloader.middleware.DownloaderMiddlewareManager": [
        "_count_response_size(response, request)",
        "_process_exception(exception, request, index)",
        "_process_response(response, request, index)",
    ],
    "scrapy.core.engine.ExecutionEngine": [
        "_slot",
        "_start_error",
        "_start_scheduled_request()",
        "_stop_mode",
    ],
    "scrapy.core.scraper": ["_aset_parent_id(output, parent_id)"],
    "scrapy.core.scraper.Scraper": [
        "_check_if_closing()",
        "_handle_spider_error(exc, request, response)",
        "_process_spidermw_output_async(output, response)",
        "_scrape(result, request)",
    ],
    "scrapy.crawler.Crawler": ["_create_spider(args, kwargs)", "_started"],
    "scrapy.crawler.CrawlerProcessBase": ["_log_shutdown(signum)", "_reactor_crawler"],
    MIDDLEWARES + "cookies": ["_split_domain"],
    MIDDLEWARES + "httpauth.HttpAuthMiddleware": ["_auth"],
    MIDDLEWARES + "httpproxy.HttpProxyMiddleware": ['"_auth_proxy"', '"_scheme_proxy"'],
    MIDDLEWARES + "redirect.RedirectMiddleware": ["_spider_opened()"],
    "scrapy.extensions.feedexport.FeedExporter": ["_close_slot(slot, spider)"],
    "scrapy.http.cookies": ['"_creation_index"'],
    "scrapy.http.request": ["_active_crawler"],
    "scrapy.linkextractors.lxmlhtml": ["_collect_string_content", "_identity(x)"],
    "scrapy.linkextractors.lxmlhtml.LxmlLinkExtractor": [
        "_extract_links(args, kwargs)",
        "_link_allowed(link, schemes)",
        "_process_links(links, schemes)",
    ],
    "scrapy.linkextractors.lxmlhtml.LxmlParserLinkExtractor": [
        "_deduplicate_if_needed(links)",
        "_extract_links(selector, response_url, response_encoding, base_url)",
    ],
    "itemloaders.ItemLoader": [
        "_check_selector_method()",
        "_get_cssvalues(csss, field_name)",
        "_get_xpathvalues(xpaths, field_name, kw)",
        "_track_rule(field_name, rule_type, rule, values)",
        "_values",
    ],
    "scrapy.middleware.MiddlewareManager": ["_mw_methods_requiring_spider", "_spider"],
    "scrapy.spiders.crawl": ["_identity_process_request(request, response)"],
    "scrapy.spiders.CrawlSpider": [
        "_build_request(rule_index, link)",
        "_callback(response, cb_kwargs)",
        "_parse(response, kwargs)",
        "_requests_to_follow(response)",
        "_rules",
    ],
}


@pytest.mark.parametrize(("path", "name"), [(p, n) for p, names in NAMES.items() for n in names])
def test_scrapy_still_has_the_name(path, name):
    owner = resolve_name(path)
    if call := re.fullmatch(r"(\w+)\((.*)\)", name):
        parameters = inspect.signature(getattr(owner, call[1])).parameters
        assert ", ".join(each for each in parameters if each != "self") == call[2]
    elif name.startswith('"'):
        assert re.search(rf"\b{name[1:-1]}\b", inspect.getsource(owner))
    else:
        assert hasattr(owner, name) or re.search(rf"self\.{name}\b.* = ", inspect.getsource(owner))


def borrowed_names(path):
    """The private names that a file takes from elsewhere, as it does not define them itself."""
    used, own = set(), set()
    for node in ast.walk(ast.parse(path.read_text())):
        match node:
            case ast.Attribute(value=ast.Name(id="self"), ctx=ast.Store()):
                own.add(node.attr)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                own.add(node.name)
            case ast.Attribute(attr=name) | ast.alias(name=name) | ast.Constant(value=str(name)):
                used.add(name)
    return {name for name in used - own if re.fullmatch(r"_[a-z]\w+", name)}


def test_every_private_name_in_internals_is_pinned():
    pinned = {re.search(r"\w+", name)[0] for names in NAMES.values() for name in names}
    assert set().union(*map(borrowed_names, INTERNALS.glob("*.py"))) - pinned == set()


def test_no_class_outside_internals_overrides_a_private_method_of_scrapys():
    """Ruff's SLF001 finds any other use."""
    overrides, subclasses = [], 0
    for path in [*SOURCE.rglob("*.py"), *SOURCE.glob("spiders/*.py")]:
        if INTERNALS in path.parents or "from scrapy" not in path.read_text():
            continue
        module = resolve_name(".".join(path.relative_to(SOURCE.parent).with_suffix("").parts))
        for _, kind in inspect.getmembers(module, inspect.isclass):
            theirs = [base for base in kind.__mro__ if base.__module__.startswith(scrapy.__name__)]
            if theirs and kind.__module__ == module.__name__:
                subclasses += 1
                private = [name for name in vars(kind) if re.match("_(?!_|abc_|is_protocol)", name)]
                overrides += [name for name in private if any(hasattr(b, name) for b in theirs)]
    assert subclasses > 10
    assert overrides == []
