"""Measure how deep a page nests, in linear time, before parsers that are quadratic in it run."""

from itertools import islice

from webcrawl.extraction.tokens import TOKEN

# A page with more tags than this is never given to a parser whole.
MAX_TAGS = 200_000


def _names(names: str) -> frozenset[str]:
    return frozenset(names.split())


BLOCKS = _names(
    "address article aside blockquote center dd details div dl dt fieldset figcaption figure "
    "footer h1 h2 h3 h4 h5 h6 header li main menu nav ol p pre section summary ul"
)
FORMATTING = _names("b big code em font i nobr s small strike strong tt u")
TABLE_PARTS = _names("caption tbody td tfoot th thead tr")
_VOID = _names("area base br col embed frame hr img input link meta param source track wbr")
_LOOSE = FORMATTING | _names("a dd dt label li option p span sub sup")
_ENDED_BY_START_OF = {
    "a": _names("a"),
    "p": _names("p"),
    "option": _names("option"),
    "li": _names("li p"),
    "tr": _names("tr td th p"),
    **dict.fromkeys(("dd", "dt"), _names("dd dt p")),
    **dict.fromkeys(("td", "th"), _names("td th p")),
}
# The open elements that an end tag closes on the way to its own.
_ENDED_BY_END_OF = {
    **dict.fromkeys(BLOCKS, _LOOSE),
    **dict.fromkeys(TABLE_PARTS | {"table"}, _LOOSE | BLOCKS | TABLE_PARTS),
    "select": _names("option optgroup"),
}
_REACH = 32

# SVG and MathML elements are stacked with a colon before their names: other rules hold in them.
_HOLDS_HTML = _names(":foreignobject :desc :mi :mo :mn :ms :mtext :annotation-xml")
_ONLY_HTML = BLOCKS | FORMATTING | _names("body br embed head hr img meta span sub sup table var")


def count_start_tags(html: str) -> int:
    """A bound on a page's depth that costs almost nothing."""
    return html.count("<") - html.count("</")


def measure_depth(html: str, limit: int) -> int:
    """How deep the first MAX_TAGS tags nest, erring high on broken markup. Stops past `limit`."""
    stack = ["#document"]
    deepest = 0
    for token in islice(TOKEN.finditer(html), MAX_TAGS):
        name = token[1]
        if name is None:
            if stack[-1][0] == ":":  # in SVG, a title or a style holds markup
                deepest = max(deepest, len(stack) + count_start_tags(token[0]))
        elif name[0] == "/":
            _close(stack, name[1:].lower())
        else:
            _open(stack, name.lower(), token[0])
            if len(stack) - 1 > deepest:
                deepest = len(stack) - 1
                if deepest > limit:
                    break
    return deepest


def _in_foreign(stack: list[str]) -> bool:
    return stack[-1][0] == ":" and stack[-1] not in _HOLDS_HTML


def _open(stack: list[str], name: str, tag: str) -> None:
    if name in ("svg", "math") or _in_foreign(stack):
        if name not in _ONLY_HTML:
            if not tag.endswith("/>"):
                stack.append(":" + name)
            return
        while _in_foreign(stack):
            stack.pop()
    if name in _VOID or (name in TABLE_PARTS and "table" not in stack[-_REACH:]):
        return
    ended = _ENDED_BY_START_OF.get(name, ())
    while stack[-1] in ended:
        stack.pop()
    stack.append(name)


def _close(stack: list[str], name: str) -> None:
    if stack[-1] == name:
        stack.pop()
        return
    crossable = _ENDED_BY_END_OF.get(name, ())
    names = (name, ":" + name)
    for distance, element in enumerate(islice(reversed(stack), _REACH), 1):
        if element in names:
            del stack[-distance:]
            return
        if element not in crossable and (element[0] != ":" or element in _HOLDS_HTML):
            return
