import msgspec
import pytest

from webcrawl.outcome import Group, Outcome, by_cause


@pytest.mark.parametrize(
    ("outcome", "stored"),
    [
        (Outcome.PAGE, "fetched/pages"),
        (Outcome.PDF, "fetched/PDFs"),
        (Outcome.NO_SUCH_HOST, "failed/no such host"),
        (Outcome.http_error(404), "failed/HTTP 404"),
        (Outcome.ROBOTS_TXT, "skipped/robots.txt"),
        (Outcome.TOO_DEEP, "skipped/deeper than max_depth"),
        (Group.PARKED.because("robots.txt: a/b"), "parked/robots.txt: a/b"),
    ],
)
def test_an_outcome_is_stored_as_in_format_1(outcome, stored):
    assert msgspec.msgpack.decode(msgspec.msgpack.encode({outcome: 1})) == {stored: 1}
    assert f"{outcome.group}/{outcome.cause}" == stored
    assert Outcome(stored) == outcome


def test_causes_that_sites_make_up_are_counted_but_not_kept():
    listed = len(Outcome._value2member_map_)
    tally = {Outcome.http_error(status): 1 for status in range(400, 600)} | {Outcome.PAGE: 9}
    assert len(by_cause(tally, Group.FAILED)) == 200
    assert len(Outcome._value2member_map_) == listed
    assert Group.SKIPPED.because("trap") is Outcome.TRAP
