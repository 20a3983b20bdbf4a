"""Libraries that only some commands need."""

from importlib.util import find_spec

from webcrawl.errors import UserError


def require(extra: str, *modules: str) -> None:
    if missing := [name for name in modules if find_spec(name) is None]:
        raise UserError(f"This needs {' and '.join(missing)}: pip install 'webcrawl[{extra}]'")
