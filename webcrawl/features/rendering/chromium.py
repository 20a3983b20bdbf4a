"""Finds Chromium, and says how it is to be started."""

from __future__ import annotations

import os.path
import shutil

from webcrawl.errors import UserError, require

_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")

FLAGS = (
    # Whatever escapes interception goes to a proxy whose name, like every other name and
    # address, does not resolve. Loopback would bypass a proxy unless told not to.
    "--proxy-server=http://nowhere.invalid:1",
    "--proxy-bypass-list=<-loopback>",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-gpu",
    "--blink-settings=imagesEnabled=false",
    "--js-flags=--max-old-space-size=512",
)


def find_chromium(named: str | None) -> str:
    """Raises UserError if it, or the library that drives it, is missing."""
    require("render", "playwright")
    names = (os.path.expanduser(named),) if named else _NAMES  # noqa: PTH111
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    if named:
        raise UserError(f"RENDER_BROWSER is {named!r}, which is not a program")
    raise UserError("Rendering needs Chromium: put it on PATH, or name it in RENDER_BROWSER")
