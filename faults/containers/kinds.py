"""Every fault on a container or a link, by its name."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from warroom.faults.containers.fault import Disruption
from warroom.faults.containers.on_containers import Cpu, Kill, Memory, Pause, Restart
from warroom.faults.containers.on_links import Blackhole, Delay, HttpError, LostReply, Refuse, Reset
from warroom.harness.errors import Refused
from warroom.harness.targets.compose.project import Project

ON_LINKS = {
    kind.model_fields["fault"].default: kind for kind in (Refuse, Blackhole, Delay, Reset, LostReply, HttpError)
}
ON_CONTAINERS = {kind.model_fields["fault"].default: kind for kind in (Kill, Restart, Pause, Cpu, Memory)}
KINDS: dict[str, type[Disruption]] = {**ON_LINKS, **ON_CONTAINERS}


def read_fault(fields: Mapping[str, Any]) -> Disruption:
    """Returns the fault that the fields describe. Raises Refused."""
    name = str(fields.get("fault", "")).lower().replace("-", "_")
    if name not in KINDS:
        raise Refused(f"unknown fault {name[:50]!r}; choose from: {', '.join(KINDS)}")
    if name in ON_CONTAINERS and fields.get("caller"):
        raise Refused(f"{name} harms a container, so it takes no caller")
    try:
        return KINDS[name].model_validate({**fields, "fault": name})
    except ValidationError as error:
        takes = ", ".join(field for field in KINDS[name].model_fields if field != "fault")
        raise Refused.from_validation(error, f"{name} takes {takes}. ") from None


def check_aim(fault: Disruption, project: Project) -> None:
    """Raises Refused unless the application has what the fault is aimed at."""
    project.check_service(fault.service)
    if fault.caller:
        project.check_service(fault.caller)
        networks = [set(project.services[name].get("networks", ())) for name in (fault.caller, fault.service)]
        if fault.caller == fault.service or not set.intersection(*networks):
            raise Refused(f"there can be no link from {fault.caller} to {fault.service}")
