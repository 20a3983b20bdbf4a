"""Which IP addresses a crawl may connect to."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from webcrawl.errors import UserError

# From IANA's special-purpose registries. `is_global` differs between Python's patch releases.
_NOT_PUBLIC = [
    ip_network(network)
    for network in (
        "0.0.0.0/8",  # "this network": Linux connects to the local machine
        "10.0.0.0/8",
        "100.64.0.0/10",  # carrier-grade NAT
        "127.0.0.0/8",
        "169.254.0.0/16",
        "172.16.0.0/12",
        "192.0.0.0/24",
        "192.0.2.0/24",
        "192.88.99.0/24",
        "192.168.0.0/16",
        "198.18.0.0/15",
        "198.51.100.0/24",
        "203.0.113.0/24",
        "224.0.0.0/3",  # multicast, reserved and broadcast
        "::/3",  # with the next two, everything outside global unicast (2000::/3)
        "4000::/2",
        "8000::/1",
        "2001::/23",  # protocol assignments, Teredo among them
        "2001:db8::/32",
        "3fff::/20",
    )
]
_NAT64 = IPv6Network("64:ff9b::/96")


class AddressRule:
    """Permits public unicast addresses, and any address in `allowed_networks`."""

    def __init__(self, allowed_networks: Iterable[str] = ()) -> None:
        self._allowed = [_network(text) for text in allowed_networks if text.strip()]
        self.permits = lru_cache(maxsize=65_536)(self._permits)

    def _permits(self, address: str) -> bool:
        try:
            written = ip_address(address)
        except ValueError:
            return False
        reached = _destination(written)
        if any(written in network or reached in network for network in self._allowed):
            return True
        return not any(reached in network for network in _NOT_PUBLIC)


def _destination(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """Where packets end up: some IPv6 addresses only wrap an IPv4 one."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def _network(text: str) -> IPv4Network | IPv6Network:
    try:
        return ip_network(text.strip(), strict=False)
    except ValueError:
        raise UserError(
            f"ALLOWED_NETWORKS: {text!r} is not an IP address or a range such as 10.0.0.0/8"
        ) from None
