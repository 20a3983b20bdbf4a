"""Why a request got no response."""

from __future__ import annotations

from typing import Literal

Cause = Literal["dns", "refused", "timeout", "tls", "proxy", "disconnect", "malformed"]


class FetchError(Exception):
    """No response head arrived. `lasting` says that trying again soon will not help."""

    def __init__(self, cause: Cause, message: str, lasting: bool = False) -> None:
        # libcurl quotes servers, whose words may hold control codes or bytes that are not UTF-8.
        message = "".join(letter if letter.isprintable() else "?" for letter in message)
        super().__init__(cause, message, lasting)
        self.cause = cause
        self.message = message
        self.lasting = lasting

    def __str__(self) -> str:
        return self.message
