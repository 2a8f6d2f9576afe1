"""The committed compose file, held to the stack's layout."""

import re

import pytest
import yaml

from tests.support.compose import REPOSITORY
from warroom.harness.runtimes.base import HOST
from warroom.harness.runtimes.docker import confinement
from warroom.harness.targets.shop.drivers import BLUEPRINT
from warroom.harness.targets.shop.layout import SERVICES

FILE = yaml.safe_load((REPOSITORY / "docker-compose.yml").read_text())
DECLARED = FILE["services"]


def megabytes(text):
    return int(text.removesuffix("m"))


@pytest.mark.parametrize("name", [HOST, *SERVICES])
def test_a_stack_service_is_confined_as_the_runtime_would_confine_it(name):
    service, limits = DECLARED[name], confinement.limits(BLUEPRINT, name)
    assert service["command"] == [name, "--stay"]
    assert service["networks"] == (["shop", "public"] if name == HOST else ["shop"])
    assert service["user"] == f"{confinement.NOBODY}:{confinement.NOBODY}"
    for key in ("read_only", "cap_drop", "security_opt", "pids_limit"):
        assert service[key] == limits[key]
    assert megabytes(service["mem_limit"]) <= megabytes(limits["mem_limit"])
    assert dict(each.split(":") for each in service["tmpfs"]) == confinement.scratch(BLUEPRINT, name)
    mounts = [each.split(":") for each in service["volumes"]]
    parts = {f"{confinement.ROOT}/{part}": writable for part, writable in confinement.parts(BLUEPRINT, name).items()}
    assert {target: "ro" not in mode for _, target, *mode in mounts} == parts
    assert all(f"{volume}:{target}" in DECLARED["api"]["volumes"] for volume, target, *_ in mounts)
    assert name in DECLARED["api"]["depends_on"]


def test_it_fits_in_6_gb_on_loopback_with_pinned_images_and_no_fixed_names():
    assert DECLARED.keys() == {HOST, *SERVICES, "sweeper", "api", "elasticsearch", "kibana", "prometheus"}
    assert sum(megabytes(service["mem_limit"]) for service in DECLARED.values()) <= 6144
    for name, service in DECLARED.items():
        assert "container_name" not in service
        assert name == "sweeper" or service["healthcheck"]["test"]
        assert all(re.fullmatch(r"127\.0\.0\.1:\$\{\w+:-\d+\}:\d+", port) for port in service.get("ports", ()))
    for name in ("elasticsearch", "kibana", "prometheus"):
        assert re.search(r":v?\d+\.\d+\.\d+$", DECLARED[name]["image"])


def test_the_stores_have_room_to_start_and_every_up_rebuilds_both_images():
    for name, least_mb in (("kibana", 2048), ("elasticsearch", 1536), ("prometheus", 256)):
        assert megabytes(DECLARED[name]["mem_limit"]) >= least_mb
    assert DECLARED["kibana"]["depends_on"] == {"elasticsearch": {"condition": "service_healthy"}}
    built = {name: service.get("pull_policy") for name, service in DECLARED.items() if "build" in service}
    assert built == {"sweeper": "build", "api": "build"}


def test_the_sweeper_names_every_volume_but_the_drill_records():
    swept = re.search(r"_\{([\w,]+)\}", DECLARED["sweeper"]["entrypoint"][-1])[1].split(",")
    assert set(swept) == FILE["volumes"].keys() - {"data"}
