"""Settings that were given on the command line last across a crawl's resumes, as arguments do."""

from __future__ import annotations

import re
from pathlib import Path

import msgspec
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings, default_settings

from webcrawl import defaults
from webcrawl.errors import UserError
from webcrawl.storage.disk import write_json
from webcrawl.storage.folder import CrawlFolder, Manifest

#: These say where a run is, when it ends and who hears of it, and not how it crawls.
_FOR_ONE_RUN = (
    *("CRAWL_DIR", "CRAWLS_ROOT", "JOBDIR", "REPLAY_DIR", "REDIS_", "CRAWL_WORKERS"),
    *("LOG", "PROGRESS_", "FEEDS", "FEED_URI", "FEED_FORMAT", "FEED_MODE"),
    *("METRICS_", "TELNETCONSOLE_", "REMOTE_CONTROL_", "CLOSESPIDER_", "RENDER_BROWSER"),
)
_PLAIN = re.compile(r"-?[0-9.]{0,12}|true|false|yes|no|on|off|none", re.IGNORECASE)
#: Other settings whose values can name neither code nor a file.
_DATA = (
    *("USER_AGENT", "ROBOTSTXT_USER_AGENT", "CRAWL_CONTACT", "DEFAULT_REQUEST_HEADERS"),
    *("DOWNLOAD_SLOTS", "DOWNLOAD_BIND_ADDRESS", "ALLOWED_NETWORKS", "DNS_SERVERS", "HTTPAUTH_"),
    *("RETRY_HTTP_CODES", "HTTPERROR_ALLOWED_CODES", "REDIRECT_HTTP_CODES", "TEXT_"),
    *("FEED_EXPORT_", "IMAGES_URLS_", "IMAGES_RESULT_", "FILES_URLS_", "FILES_RESULT_"),
)


def _private_file(folder: CrawlFolder) -> Path:
    return folder.path / "state" / "settings.json"


def can_save(name: str, value: str) -> bool:
    """A crawl folder may come from someone else, and must not choose the code to run."""
    if name.startswith(_FOR_ONE_RUN):
        return False
    is_known = hasattr(defaults, name) or hasattr(default_settings, name)
    is_word = not is_known and "." not in value and "/" not in value
    return bool(_PLAIN.fullmatch(value)) or name.startswith(_DATA) or is_word


def given(settings: BaseSettings) -> dict[str, str]:
    """Call before webcrawl corrects or forces any setting."""
    return {
        name: value if isinstance(value := settings[name], str) else _as_given(value)
        for name in settings
        if settings.getpriority(name) == SETTINGS_PRIORITIES["cmdline"]
        and not name.startswith(_FOR_ONE_RUN)
    }


def restore(settings: BaseSettings, given: dict[str, str], folder: CrawlFolder) -> bool:
    """Apply what earlier runs were given and this one was not. True if there was any."""
    manifest, private, in_force = folder.manifest(), _read_private(folder), dict(given)
    for name, value in manifest.settings.items() if manifest else ():
        if name in in_force:
            continue
        value = private.get(name) if value is None else value
        if value is None or not can_save(name, value):
            raise UserError(
                f"This crawl was given {name}, which its folder cannot supply: give it again "
                f"with -s {name}=VALUE"
            )
        settings.set(name, value, "cmdline")
        in_force[name] = value
    to_save = {name: value for name, value in in_force.items() if value not in ("", "{}")}
    settings.set("SAVED_SETTINGS", to_save, "addon")
    return in_force != given


def _as_given(value: object) -> str:
    """Scrapy has merged a table into its default."""
    plain = value.copy_to_dict() if isinstance(value, BaseSettings) else value
    return msgspec.json.encode(plain, enc_hook=str).decode()


def _read_private(folder: CrawlFolder) -> dict[str, str]:
    try:
        return msgspec.json.decode(_private_file(folder).read_bytes(), type=dict[str, str])
    except (OSError, msgspec.DecodeError):  # `restore` names each setting that is then lacking
        return {}


def save(in_force: dict[str, str], folder: CrawlFolder, manifest: Manifest) -> None:
    """Call before the manifest is saved. Anyone may read that, so it has only plain values."""
    manifest.settings = {
        name: value if _PLAIN.fullmatch(value) and not is_secret(name) else None
        for name, value in in_force.items()
    }
    private = {
        name: value
        for name, value in in_force.items()
        if manifest.settings[name] is None and can_save(name, value)
    }
    if (path := _private_file(folder)).exists() or private:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        write_json(path, private, durable=True)


def is_secret(name: str) -> bool:
    return any(word in name for word in ("PASS", "SECRET", "TOKEN", "KEY", "PARAMS"))
