"""A place has one standard spelling, and only its kind and form are checked."""

import pytest

from warroom import Refused
from warroom.harness.language.places import read_causes
from warroom.harness.targets.shop.topology import TOPOLOGY


@pytest.mark.parametrize(
    ("typed", "standard"),
    [
        ("Release:Payments@v6.3.6", "release:payments@6.3.6"),
        ("config:redis/min-replicas-to-write", "config:cache/min-replicas-to-write"),
        ("config:nginx/location/balance", "config:edge/location/balance"),
        ("config:toaster/heat", "config:toaster/heat"),
        ("table:public.payments", "table:payments"),
        ("table:customers.password_hash", "table:customers.password_hash"),
        ("key:session:*", "key:session"),
        ("key:queue:settlements", "key:queue:settlements"),
        ("instance:postgres", "instance:db"),
        ("instance:cache-1", "instance:cache"),
        ("instance:api_gateway-2", "instance:gateway-2"),
        ("instance:auth-1", "instance:auth-1"),
        ("process:/opt/tools/auth-dns-probe.py", "process:auth-dns-probe"),
        ("job:/opt/jobs/sync-plans.py", "job:sync-plans"),
        ("client:192.0.2.7/32", "client:192.0.2.7"),
        ("client:192.0.2.16/28", "client:192.0.2.16/28"),
        ("traffic", "traffic"),
    ],
)
def test_a_place_is_read_in_its_standard_spelling(typed, standard):
    assert read_causes(f"{typed}, {standard}", TOPOLOGY, []) == [standard]


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("cache_down", "is no place; point at each cause in one of these forms: release:SERVICE@VERSION"),
        ("service:cache", "is no place"),
        ("release:payments", "must have the form release:SERVICE@VERSION"),
        ("table: payments", "must have the form table:NAME"),
        ("key:*", "must have the form key:PREFIX"),
        ("session:4242", "by its application_name"),
        ("traffic:high", "must have the form traffic"),
        ("instance:auth", "as in instance:auth-1"),
        ("job:" + "x" * 300, "must have the form job:NAME"),
    ],
)
def test_what_is_no_place_is_refused_with_advice(typed, advice):
    with pytest.raises(Refused, match=advice):
        read_causes(typed, TOPOLOGY, [])


def test_a_task_that_takes_names_takes_places_too():
    assert read_causes("Cache-Down traffic slot:x", TOPOLOGY, ["cache_down"]) == ["cache_down", "traffic", "slot:x"]
    with pytest.raises(Refused, match=r"unknown cause 'gremlins'.*choose from: cache_down"):
        read_causes("gremlins", TOPOLOGY, ["cache_down"])
