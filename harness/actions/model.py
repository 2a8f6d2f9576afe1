"""An action, checked against the table."""

import re
from functools import cache
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from warroom.harness.actions import console, spellings
from warroom.harness.actions.forms import check_form
from warroom.harness.actions.table import SPECS, ActionType
from warroom.harness.errors import Refused
from warroom.observability.logs import LogLevel
from warroom.services.layout import MAX_REPLICAS, ServiceName

MAX_TEXT_CHARS = 8000
Text = Annotated[str, Field(max_length=MAX_TEXT_CHARS, pattern=r"^[^\x00]*$")]


class Action(BaseModel):
    """One thing that a responder does. Which parameters apply depends on ``action_type``."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    action_type: ActionType
    service: ServiceName | None = None
    level: LogLevel | None = Field(None, description="This level and worse")
    text: Text | None = None
    metric: Text | None = None
    trace_id: Text | None = None
    alert_id: Text | None = None
    version: Text | None = None
    path: Text | None = None
    query: Text | None = Field(None, description="One SQL statement")
    command: Text | None = None
    replicas: int | None = Field(None, ge=0, le=MAX_REPLICAS)
    key: Text | None = None
    value: Text | None = None
    old: Text | None = None
    new: Text | None = None
    pid: int | None = Field(None, ge=0)
    prefix: Text | None = None
    job: Text | None = None
    instance: Text | None = Field(None, description="Such as payments-2, or 2")
    weight: int | None = Field(None, ge=0, le=10)
    incident_id: Text | None = None
    action: Text | None = Field(None, description="The action to be allowed, as a console line")
    reason: Text | None = None
    root_cause: Text | None = Field(None, description="Names from the public list, separated by commas")

    @model_validator(mode="before")
    @classmethod
    def _standard(cls, given: Any) -> Any:
        if isinstance(given, str):
            given = {"action_type": "console", "command": given}
        if not isinstance(given, dict):
            raise Refused("an action is an object with an action_type, or a console line")
        fields = spellings.given_fields(given)
        if fields.get("action_type") == "console":
            fields = spellings.given_fields(console.parse(_console_line(fields)))
        fields = spellings.standard(fields)
        if isinstance(fields.get("action"), dict):
            fields["action"] = cls.parse(fields["action"]).line()
        name = fields["action_type"]
        spec = SPECS[name]
        takes = f"it takes: {', '.join(spec.signature.split()) or 'no parameters'}"
        if unknown := [each for each in fields if each not in ("action_type", *spec.parameters)]:
            raise Refused(f"{name} has no parameter {str(unknown[0])[:50]!r}; {takes}")
        if missing := [each for each in spec.required if each not in fields]:
            raise Refused(f"{name} needs {missing[0]}; {takes} (console: {spec.usage})")
        return fields

    @field_validator("replicas", "pid", "weight", mode="before")
    @classmethod
    def _plain_number(cls, value: Any) -> Any:
        """Pydantic alone would read false as 0, and +1 as 1."""
        if isinstance(value, bool) or (isinstance(value, str) and not re.fullmatch(r"\s*[0-9]+(\.0+)?\s*", value)):
            raise Refused(f"it takes one whole number such as 2, not {value!r:.50}")
        return value

    @model_validator(mode="after")
    def _well_formed(self) -> Self:
        for name in SPECS[self.action_type].parameters:
            if isinstance(text := getattr(self, name), str):
                check_form(self.action_type, name, text)
        return self

    @classmethod
    def parse(cls, given: object) -> "Action":
        """From an Action, an object in any accepted spelling, or a console line. Raises Refused."""
        try:
            return given if isinstance(given, cls) else cls.model_validate(given)
        except ValidationError as error:
            raise Refused.from_validation(error) from None
        except RecursionError:
            raise Refused("the action is nested too deeply") from None

    def fields(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    def line(self) -> str:
        """The console line that means the same."""
        return console.format_line(self.fields())

    def __str__(self) -> str:
        return f"{self.action_type}({','.join(str(value) for value in list(self.fields().values())[1:])})"


def _console_line(fields: dict[str, Any]) -> str:
    line = fields.get("command")
    if not isinstance(line, str):
        raise Refused(f"console needs command, a line of text; choose from: {', '.join(console.WORDS)}")
    if others := [name for name in fields if name not in ("action_type", "command")]:
        raise Refused(f"console has no parameter {str(others[0])[:50]!r}; put the whole line in command")
    if len(line) > MAX_TEXT_CHARS:
        raise Refused(f"a console line holds at most {MAX_TEXT_CHARS} characters")
    return line


def as_sent(given: object) -> str:
    """What is no action, as Python would write it."""
    try:
        return ascii(given)[:MAX_TEXT_CHARS]
    except RecursionError:
        return "..."


@cache
def _field_schemas() -> dict[str, Any]:
    return dict(Action.model_json_schema()["properties"])


def parameters_schema(action_type: ActionType) -> dict[str, Any]:
    """The JSON schema of one action's parameters, as a tool declares it."""
    spec = SPECS[action_type]
    properties = {}
    for name in spec.parameters:
        field = _field_schemas()[name]
        shape = {"type": "string", "enum": list(map(str, ServiceName))} if name == "service" else field["anyOf"][0]
        described = {"description": field["description"]} if "description" in field else {}
        properties[name] = {key: shape[key] for key in shape if key not in ("pattern", "maxLength")} | described
    return {"type": "object", "properties": properties, "required": spec.required}
