"""An action, checked against its declaration and against a target's topology."""

import re
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model, field_validator, model_validator

from warroom.harness.errors import Refused
from warroom.harness.language import console, spellings
from warroom.harness.language.declarations import MAX_TEXT_CHARS, ActionType
from warroom.harness.language.forms import check_form
from warroom.harness.language.risks import Risk
from warroom.harness.records.topology import Topology

_FIELDS: dict[str, Any] = {
    parameter.name: (parameter.annotation | None, Field(None, description=parameter.description))
    for action_type in ActionType
    for parameter in action_type.spec.takes
}

if TYPE_CHECKING:

    class _Parameters(BaseModel):
        def __getattr__(self, name: str) -> Any: ...

else:
    _Parameters = create_model("_Parameters", action_type=ActionType, **_FIELDS)


class Action(_Parameters):
    """One thing that a responder does. It has a field for each parameter of any action, and most are None."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    topology: ClassVar[Topology]
    """Each target has a subclass that sets this: see ``action_model``."""
    action_type: ActionType

    @model_validator(mode="before")
    @classmethod
    def _standard(cls, given: Any) -> Any:
        if isinstance(given, str):
            given = {"action_type": "console", "command": given}
        if not isinstance(given, dict):
            raise Refused("an action is an object with an action_type, or a console line")
        fields = spellings.given_fields(given, cls.topology)
        if fields.get("action_type") == "console":
            line = _console_line(fields, cls.topology)
            fields = spellings.given_fields(console.parse(line, cls.topology), cls.topology)
        fields = spellings.standard(fields, cls.topology)
        if isinstance(fields.get("action"), dict):
            fields["action"] = cls.parse(fields["action"]).line()
        name = fields["action_type"]
        spec = name.spec
        takes = f"it takes: {spec.signature or 'no parameters'}"
        if unknown := [each for each in fields if each not in ("action_type", *spec.parameters)]:
            raise Refused(f"{name} has no parameter {str(unknown[0])[:50]!r}; {takes}")
        if missing := [each for each in spec.required if each not in fields]:
            raise Refused(f"{name} needs {missing[0]}; {takes} (console: {spec.usage})")
        return fields

    @field_validator("replicas", "pid", "weight", "hunk", mode="before")
    @classmethod
    def _plain_number(cls, value: Any) -> Any:
        """Refuses all but a whole number. Pydantic alone would read false as 0, and +1 as 1."""
        if isinstance(value, bool) or (isinstance(value, str) and not re.fullmatch(r"\s*[0-9]+(\.0+)?\s*", value)):
            raise Refused(f"it takes one whole number such as 2, not {value!r:.50}")
        return value

    @model_validator(mode="after")
    def _well_formed(self) -> Self:
        for name in self.action_type.spec.parameters:
            if isinstance(text := getattr(self, name), str):
                check_form(self.action_type, name, text)
        return self

    @classmethod
    def parse(cls, given: object) -> Self:
        """Reads an Action, an object in any accepted spelling, or a console line. Raises Refused."""
        if isinstance(given, cls):
            return given
        try:
            return cls.model_validate(given.fields() if isinstance(given, Action) else given)
        except ValidationError as error:
            raise Refused.from_validation(error) from None
        except RecursionError:
            raise Refused("the action is nested too deeply") from None

    def fields(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    def parameters(self) -> dict[str, Any]:
        """Returns the parameters that were given, by name."""
        return {name: value for name in self.action_type.spec.parameters if (value := getattr(self, name)) is not None}

    @property
    def risk(self) -> Risk | None:
        """Returns what is risky about the action, or None if it needs no approval."""
        find = self.action_type.spec.risk
        return find(self.topology, **self.parameters()) if find else None

    def line(self) -> str:
        """Returns the console line that means the same."""
        return console.format_line(self.fields(), self.topology)

    def __str__(self) -> str:
        return f"{self.action_type}({','.join(str(value) for value in self.parameters().values())})"


@cache
def action_model(topology: Topology) -> type[Action]:
    """Returns the class of the actions that a target accepts."""
    return type("Action", (Action,), {"topology": topology, "__doc__": Action.__doc__, "__module__": __name__})


def _console_line(fields: dict[str, Any], topology: Topology) -> str:
    line = fields.get("command")
    if not isinstance(line, str):
        raise Refused(f"console needs command, a line of text; choose from: {', '.join(console.commands(topology))}")
    if others := [name for name in fields if name not in ("action_type", "command")]:
        raise Refused(f"console has no parameter {str(others[0])[:50]!r}; put the whole line in command")
    if len(line) > MAX_TEXT_CHARS:
        raise Refused(f"a console line holds at most {MAX_TEXT_CHARS} characters")
    return line


def as_sent(given: object) -> str:
    """Returns input that is no action as Python would write it, cut to a bounded length."""
    try:
        return ascii(given)[:MAX_TEXT_CHARS]
    except RecursionError:
        return "..."


@cache
def _field_schemas() -> dict[str, Any]:
    return dict(Action.model_json_schema()["properties"])


def parameters_schema(action_type: ActionType, topology: Topology) -> dict[str, Any]:
    """Returns the JSON schema of one action's parameters, as a tool declares it."""
    spec = action_type.spec
    properties = {}
    for name in spec.parameters:
        field = _field_schemas()[name]
        shape = {"type": "string", "enum": list(topology.by_name)} if name == "service" else field["anyOf"][0]
        described = {"description": field["description"]} if "description" in field else {}
        properties[name] = {key: shape[key] for key in shape if key not in ("pattern", "maxLength")} | described
    return {"type": "object", "properties": properties, "required": spec.required}
