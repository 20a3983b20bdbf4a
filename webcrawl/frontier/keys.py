"""The layout of the store's keys: table, shard, then whatever the table needs.

A shard's state is one range in each table, so it can move to another owner whole.
"""

from __future__ import annotations

from xxhash import xxh3_64_digest

from webcrawl.lru import MB, memoized
from webcrawl.shards import shard_of
from webcrawl.urls import canonical, host_of

DUE = b"a"
SITE_RATES = b"b"
COOKIES = b"c"
SEEDED_DOMAINS = b"d"
CENSUS = b"e"
FORMS = b"f"
SHARES = b"g"
HOSTS = b"h"
SET_ASIDE = b"k"
KEPT_LINKS = b"l"
FORM_RECORDS = b"m"
SKETCHES = b"n"
KEPT_OUT = b"o"
PROGRESS = b"p"
QUEUES = b"q"
ROBOTS = b"r"
TRAPS = b"t"
URLS = b"u"
VERSIONS = b"v"
UNDECIDED = b"w"
RENDERINGS = b"x"

#: For users' features, with a section for each name.
CUSTOM = b"z"
SHARDED_TABLES = [bytes((letter,)) for letter in b"abcdefghijklmnopqrstuvwxyz"]

# These belong to one writer and its files, not to a shard. "C" is its last commit.
FILES = b"F"
LOGGED_ITEMS = b"I"
LAST_TRANSACTION = b"L"
PAYLOADS = b"P"

#: The sections of TRAPS, which also holds what is learned of each host's sitemaps.
EVIDENCE, DECISIONS, TRAPPED, NOTHING_NEW, VARIANTS, SITEMAPS = (bytes([c]) for c in b"ldhbvs")

#: The parts of a key. A host's id is its shard's number and a hash of its name.
SHARD, HOST = 1, slice(1, 10)
AFTER_TABLE, AFTER_SHARD, AFTER_HOST = slice(1, None), slice(2, None), slice(10, None)
ID_SHARD = 0

_PRIORITY_BIAS = 2**63 - 1
_SERIAL_BYTES = 5


def digest(text: str) -> bytes:
    return xxh3_64_digest(text.encode(errors="surrogatepass"))


@memoized(8 * MB)
def host_id(name: str) -> bytes:
    return bytes((shard_of(name),)) + digest(name)


def url_key(host: bytes, url: str, fingerprint: bytes = b"") -> bytes:
    """128 bits, half of them the host's: keys share prefixes, and only a site's own can collide."""
    return URLS + host + (fingerprint or digest(canonical(url)))


def plain_key(url: str) -> bytes:
    """The `url_key` of a plain GET."""
    return url_key(host_id(host_of(url)), url)


def shard_prefix(table: bytes, shard: int) -> bytes:
    return table + bytes((shard,))


def in_table(table: bytes, key: bytes) -> bytes:
    """The key for the same URL or host in another table."""
    return table + key[AFTER_TABLE]


def in_section(table: bytes, section: bytes, subject: bytes) -> bytes:
    """`subject` starts with a shard's number, which has to come before the section."""
    return table + subject[:1] + section + subject[1:]


def trap_key(section: bytes, url_key: bytes) -> bytes:
    return in_section(TRAPS, section, url_key[AFTER_TABLE])


def domain_id(shard: int, domain: str) -> bytes:
    return bytes((shard,)) + digest(domain)


def position(priority: int, serial: int) -> bytes:
    """Sorts by falling priority, and then in order of arrival."""
    rank = _PRIORITY_BIAS - max(-_PRIORITY_BIAS, min(priority, _PRIORITY_BIAS))
    return (rank << 8 * _SERIAL_BYTES | serial).to_bytes(8 + _SERIAL_BYTES)


def priority_at(queue_key: bytes) -> int:
    return _PRIORITY_BIAS - int.from_bytes(queue_key[-8 - _SERIAL_BYTES : -_SERIAL_BYTES])
