"""The settings of a service that can be changed in a drill, as text: its environment, and three of compose's keys."""

import re
import shlex
from copy import deepcopy

from warroom.harness.errors import Refused
from warroom.harness.targets.compose.masking import MASK
from warroom.harness.targets.compose.project import Spec, escaped, unescaped

MB = 2**20
MIN_MEMORY_MB = 6
"""The engine takes no lower limit."""


def settings_of(service: Spec) -> dict[str, str]:
    """Returns the settings. An empty command is the image's own, and an empty limit is none."""
    limit = service.get("mem_limit") or service.get("deploy", {}).get("resources", {}).get("limits", {}).get("memory")
    return {
        **{name: unescaped(value) for name, value in service.get("environment", {}).items() if value is not None},
        "command": unescaped(shlex.join(service.get("command") or [])),
        "mem_limit": f"{int(limit) // MB}m" if limit else "",
        "networks": ",".join(service.get("networks", {})),
    }


def with_setting(service: Spec, original: Spec, key: str, value: str) -> Spec:
    """Returns the service with one setting changed. It can join only networks that it had at first. Raises Refused."""
    if MASK in value:
        raise Refused(f"{MASK} only hides a secret; rollback puts back a value that holds one")
    changed = deepcopy(service)
    if key == "command":
        try:
            changed["command"] = [escaped(word) for word in shlex.split(value)] or None
        except ValueError as error:
            raise Refused(f"cannot split the command: {error}") from None
    elif key == "mem_limit":
        changed.get("deploy", {}).get("resources", {}).get("limits", {}).pop("memory", None)
        changed["mem_limit"] = changed["memswap_limit"] = _bytes(value)
    elif key == "networks":
        _join(changed, original, re.findall(r"[^,\s]+", value))
    elif re.fullmatch(r"[A-Za-z_][\w.-]*", key):
        changed.setdefault("environment", {})[key] = escaped(value)
    else:
        raise Refused(f"{key[:50]!r} is neither command, mem_limit, networks nor the name of a variable")
    return changed


def _bytes(limit: str) -> int:
    if not limit:
        return 0
    match = re.fullmatch(r"(\d{1,6}) ?([mg])i?b?", limit.lower())
    if not match or (megabytes := int(match[1]) * (1024 if match[2] == "g" else 1)) < MIN_MEMORY_MB:
        raise Refused(f"mem_limit takes a size such as 256m or 1g, at least {MIN_MEMORY_MB}m, or '' for none")
    return megabytes * MB


def _join(service: Spec, original: Spec, networks: list[str]) -> None:
    allowed = original.get("networks", {})
    if not allowed or not set(networks) <= set(allowed):
        raise Refused(f"this service can be on only these networks: {', '.join(allowed) or 'none'}")
    for key in ("networks", "links", "network_mode"):
        service.pop(key, None)
    if networks:
        service |= {"networks": {name: allowed[name] for name in networks}, "links": original["links"]}
    else:
        service["network_mode"] = "none"
