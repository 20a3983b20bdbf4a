"""Response headers as text."""

from scrapy.http import Response


def header(response: Response, name: bytes) -> str:
    return (response.headers.get(name) or b"").decode("latin-1")
