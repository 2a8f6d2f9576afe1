"""The places of a fault: those that a diagnosis may point at, to have found it. The first is the most exact."""

from warroom.harness.targets.shop.layout import ServiceName
from warroom.harness.targets.shop.machine import Instance
from warroom.harness.targets.shop.releases import Release

Places = list[str]


def of_release(release: Release) -> Places:
    return [f"release:{release.service}@{release.version}"]


def of_settings(service: ServiceName, *keys: str) -> Places:
    return [f"config:{service}/{key}" for key in keys]


def of_instance(instance: Instance) -> Places:
    """Returns the instance, and the names that its own process goes by."""
    names = dict.fromkeys((instance.name, instance.service, *instance.service.declared.aliases))
    return [f"instance:{instance.name}", *(f"process:{name}" for name in names)]
