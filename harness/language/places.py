"""Reads a diagnosis: the places that it points at, each in its one standard spelling.

Only a place's kind and form are checked. To say whether it exists would give the answer away.
"""

import re
from collections.abc import Sequence

from warroom.harness.errors import Refused
from warroom.harness.records.topology import Topology

MAX_PLACE_CHARS = 200


def read_causes(text: str, topology: Topology, names: Sequence[str]) -> list[str]:
    """Returns the causes in a text. Each is a place, or one of the faults' names that the task takes."""
    causes = []
    for word in re.findall(r"[^\s,]+", text.lower()):
        name = word.replace("-", "_")
        if name in names:
            causes.append(name)
        elif names and ":" not in word and word not in topology.kinds_of_place:
            raise Refused(
                f"unknown cause {word[:50]!r}; give a place as help shows, or choose from: {', '.join(names)}"
            )
        else:
            causes.append(read_place(word, topology))
    return list(dict.fromkeys(causes))


def read_place(text: str, topology: Topology) -> str:
    """Returns a place in its standard spelling. Raises Refused, and says what to type."""
    kind = topology.kinds_of_place.get(text.lower().partition(":")[0])
    if kind is None:
        forms = ", ".join(each.form for each in topology.place_kinds)
        raise Refused(f"{text[:50]!r} is no place; point at each cause in one of these forms: {forms}")
    match = re.fullmatch(kind.name + kind.pattern, text.lower(), re.ASCII) if len(text) <= MAX_PLACE_CHARS else None
    if match is None:
        raise Refused(f"{text[:50]!r} must have the form {kind.form}, with no space. {kind.meaning}")
    parts = match.groupdict()
    if "SERVICE" in parts:
        parts["SERVICE"] = topology.spellings.get(parts["SERVICE"], parts["SERVICE"])
    if "INSTANCE" in parts:
        parts["INSTANCE"] = _instance(parts["INSTANCE"], topology)
    return re.sub(r"[A-Z][A-Z_]+", lambda blank: parts[blank[0]], kind.form)


def _instance(name: str, topology: Topology) -> str:
    """Returns an instance's standard name. A service that does not scale is its own one instance."""
    number = "".join(re.findall(r"-\d+$", name))
    service = topology.spellings.get(name.removesuffix(number))
    if service is None:
        return name
    if service not in topology.deployable and number in ("", "-1"):
        return service
    if not number:
        raise Refused(f"{service} is a service; name one of its instances, as in instance:{service}-1")
    return service + number


def help_text(topology: Topology) -> str:
    """Returns the kinds of place, with how a diagnosis is scored."""
    lead = (
        "A root cause is a place: the change that did it, or the object changed. One is enough for each fault, and "
        "each wrong one lowers the score. A false alarm, with nothing to repair, has none."
    )
    lines = [f"{kind.form:<44}{kind.meaning}" for kind in topology.place_kinds]
    return "\n".join((lead, *lines))
