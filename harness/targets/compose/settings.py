"""``warroom.yaml``: the workload, the invariant and the limits by which a user's application is judged."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError, field_validator, model_validator

from warroom.harness.errors import Refused
from warroom.harness.records.saving import read_at_most
from warroom.harness.targets.compose.project import Project, folder_of

FILE_NAME = "warroom.yaml"
MAX_FILE_BYTES = 2**20
METHODS = ("get", "post", "put", "patch", "delete", "head")
URL = re.compile(r"(?:(?P<scheme>https?)://)?(?P<service>[\w.-]+):(?P<port>\d{1,5})(?P<path>[/?].*)?")
BLANK = re.compile(r"\{\{\s*([\w.:-]+)\s*\}\}")
"""A text may hold ``{{unique}}``, ``{{env.NAME}}`` or a captured name. A command may hold ``{{SERVICE:PORT}}``."""

Seconds = Annotated[float, Field(gt=0, le=3600)]
Model = TypeVar("Model", bound=BaseModel)


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class Expectation(Section):
    status: list[int] = []
    """Any status under 400 will do if none is listed."""
    contains: str = ""
    fields: dict[str, JsonValue] = Field({}, alias="json")
    """Each dotted path into the answer is mapped to its value."""

    @field_validator("status", mode="before")
    @classmethod
    def _one_or_several(cls, given: object) -> object:
        return given if isinstance(given, list) else [given]


class Step(Section):
    """One request. It is written as its method and its address, such as ``get: web:8000/``."""

    method: str
    scheme: str
    service: str
    port: int = Field(ge=1, le=65535)
    path: str
    headers: dict[str, str] = {}
    document: JsonValue = Field(None, alias="json")
    form: dict[str, str] | None = None
    body: str | None = None
    expect: Expectation = Expectation()
    capture: dict[str, str] = {}
    within_s: float = Field(0, ge=0, le=3600)
    """The request is repeated for this long, until its answer is as expected."""

    @model_validator(mode="before")
    @classmethod
    def _read_address(cls, given: Any) -> dict[str, Any]:
        fields = (
            {str(key).lower(): value for key, value in given.items()} if isinstance(given, dict) else {"get": given}
        )
        methods = [name for name in METHODS if name in fields]
        if len(methods) != 1:
            raise ValueError(f"a request needs exactly one of: {', '.join(METHODS)}")
        if sum(fields.get(name) is not None for name in ("json", "form", "body")) > 1:
            raise ValueError("a request takes only one of json, form and body")
        address = str(fields.pop(methods[0])).strip()
        if not (match := URL.fullmatch(address)):
            raise ValueError(f"{address[:80]!r} must have the form SERVICE:PORT/PATH, such as web:8000/")
        parts = match.groupdict("")
        path = "/" + parts["path"].removeprefix("/")
        return fields | parts | {"method": methods[0].upper(), "scheme": parts["scheme"] or "http", "path": path}

    def __str__(self) -> str:
        return f"{self.method} {self.service}:{self.port}{self.path}"

    @property
    def blanks(self) -> list[str]:
        return BLANK.findall(self.model_dump_json())


class Command(Section):
    """A command that exits with 0 if all is well. It runs in a service's container, or else on this machine."""

    run: Annotated[str, Field(min_length=1)] | Annotated[list[str], Field(min_length=1)]
    service: str | None = None
    deadline_s: Seconds = 120

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        return given if isinstance(given, dict) else {"run": given}

    @property
    def words(self) -> list[str]:
        return ["sh", "-c", self.run] if isinstance(self.run, str) else self.run

    @property
    def entries(self) -> list[tuple[str, int]]:
        matches = (URL.fullmatch(blank) for blank in BLANK.findall(" ".join(self.words)))
        return [(match["service"], int(match["port"])) for match in matches if match]


class Settings(Section):
    journeys: dict[str, Annotated[list[Step], Field(min_length=1)]] = {}
    command: Command | None = None
    invariant: Command | None = None
    users: int = Field(1, ge=1, le=32)
    window_s: Seconds = 2
    deadline_s: Seconds = 8
    recovery_s: Seconds = 10
    start_s: Seconds = 120
    findings: list[Literal["failed", "degraded"]] = []
    """These verdicts count as findings too."""
    skip: list[str] = []
    """These patterns, such as ``cpu-*``, name experiments that are left out."""
    profiles: list[str] = []
    internet: bool = False

    @model_validator(mode="after")
    def _check_blanks(self) -> Self:
        for name, steps in self.journeys.items():
            known = {"unique"}
            for step in steps:
                for blank in step.blanks:
                    if blank not in known and not blank.startswith("env."):
                        raise ValueError(f"the journey {name} uses {{{{{blank}}}}}, which no earlier request captures")
                known |= step.capture.keys()
        return self

    @classmethod
    def find(cls, compose_files: Sequence[Path], config: Path | None = None, gets: Sequence[str] = ()) -> "Settings":
        """Reads the named file, or else the one beside the compose file if there is one, and adds the requests."""
        path = config or folder_of(compose_files) / FILE_NAME
        settings = read_yaml(path, cls) if config or path.exists() else cls()
        try:
            added = {str(step): [step] for step in map(Step.model_validate, gets)}
            settings = cls(**dict(settings) | {"journeys": settings.journeys | added})
        except ValidationError as error:
            raise Refused.from_validation(error, "--get: ") from None
        if not settings.journeys and not settings.command:
            raise Refused(
                f"there is no workload: give --get SERVICE:PORT/PATH, or journeys or a command in {FILE_NAME}"
            )
        return settings

    @property
    def steps(self) -> list[Step]:
        return [step for steps in self.journeys.values() for step in steps]

    @property
    def entries(self) -> list[tuple[str, int]]:
        """Returns each service and port that is reached from this machine."""
        of_commands = [entry for each in (self.command, self.invariant) if each for entry in each.entries]
        return list(dict.fromkeys([*((step.service, step.port) for step in self.steps), *of_commands]))

    def check_against(self, project: Project) -> None:
        for service, _ in self.entries:
            project.check_service(service)
            if service not in project.networked:
                raise Refused(f"{service} has no network of its own; name the service whose network it shares")
        for command in (self.command, self.invariant):
            if command and command.service:
                project.check_service(command.service)
                if command.entries:
                    raise Refused("a command in a container reaches a service as SERVICE:PORT, with no braces")


class _Loader(yaml.SafeLoader):
    """Refuses a key that is given twice, and leaves a date as text, as JSON has it."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for position, (key, _) in enumerate(node.value):
            if key.value in keys[:position]:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def read_yaml(path: Path, model: type[Model]) -> Model:
    """Reads a user's file. Raises Refused, and says where the mistake is."""
    try:
        fields = yaml.load(read_at_most(path, MAX_FILE_BYTES), _Loader)
    except yaml.MarkedYAMLError as error:
        raise Refused(f"{path}:{error.problem_mark.line + 1 if error.problem_mark else 1}: {error.problem}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise Refused(f"{path} is not YAML text: {error}") from None
    try:
        return model.model_validate({} if fields is None else fields)
    except ValidationError as error:
        raise Refused.from_validation(error, f"{path}: ") from None
