import pytest

from webcrawl.errors import UserError
from webcrawl.net.addresses import AddressRule

PUBLIC = (
    "93.184.216.34 100.128.0.1 2a00:1450::1 ::ffff:5db8:d822 64:ff9b::5db8:d822 2002:5db8:d822::"
)
NOT_PUBLIC = """127.0.0.1 0.0.0.0 0.1.2.3 10.1.1.1 172.31.0.1 192.168.0.1 169.254.1.1 100.64.0.1
224.0.0.1 255.255.255.255 198.18.0.1 :: ::1 fe80::1%eth0 fd00::1 fec0::1 ff0e::1 ::ffff:127.0.0.1
::10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1:: 2001::1 2001:db8::1 0177.0.0.1 name"""


def test_only_public_unicast_addresses_are_permitted_by_default():
    permits = AddressRule([]).permits
    assert list(filter(permits, (PUBLIC + " " + NOT_PUBLIC).split())) == PUBLIC.split()


def test_allowed_networks_open_just_their_range():
    permits = AddressRule(["10.1.2.3/16", " fd00::/8 ", "127.0.0.1"]).permits
    assert all(map(permits, ["10.1.9.9", "::ffff:10.1.0.1", "fd00::5", "127.0.0.1"]))
    assert not any(map(permits, ["10.2.0.1", "127.0.0.2", "::1"]))


def test_a_bad_range_is_named():
    with pytest.raises(UserError, match=r"10\.0\.0\.0/33"):
        AddressRule(["10.0.0.0/33"])
