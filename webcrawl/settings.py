"""This project's Scrapy settings: webcrawl's defaults, spiders, pipelines and commands."""

from webcrawl.defaults import *  # noqa: F403

BOT_NAME = "webcrawl"
SPIDER_MODULES = ["webcrawl.spiders"]
NEWSPIDER_MODULE = "webcrawl.spiders"
COMMANDS_MODULE = "webcrawl.commands"
ADDONS = {"webcrawl.addon.Addon": 0}
