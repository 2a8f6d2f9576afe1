"""Every action, declared once. The model, the console, the tools, the help and the docs are all made from this.

An action is carried out by the handler that has its name.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum, auto
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from warroom.harness.language import risks
from warroom.harness.records.topology import MAX_REPLICAS
from warroom.observability.logs import LogLevel

MAX_TEXT_CHARS = 8000
Text = Annotated[str, Field(max_length=MAX_TEXT_CHARS, pattern=r"^[^\x00]*$")]


class Form(Enum):
    """The shape that a parameter's text must have."""

    NAME = auto()
    LINE = auto()
    LINES = auto()
    JSON = auto()


@dataclass(frozen=True)
class Parameter:
    name: str
    annotation: Any = Text
    description: str | None = None
    form: Form = Form.LINE
    required: bool = True
    may_be_empty: bool = False
    """An empty text is a real value for it. For any other parameter, an empty text stands for none."""


def optional(parameter: Parameter) -> Parameter:
    return replace(parameter, required=False)


def number(name: str, most: int | None = None) -> Parameter:
    return Parameter(name, Annotated[int, Field(ge=0, le=most)])


SERVICE = Parameter("service")
LEVEL = Parameter("level", LogLevel, "This level and worse")
TEXT = Parameter("text")
PATH = Parameter("path")
VERSION = Parameter("version", form=Form.NAME)
JOB = Parameter("job", form=Form.NAME)
INCIDENT_ID = Parameter("incident_id", form=Form.NAME)
ROOT_CAUSE = Parameter("root_cause", description="Places, each as KIND:NAME, separated by commas")
OLD = Parameter("old", form=Form.LINES)
NEW = Parameter("new", form=Form.LINES, may_be_empty=True)
REPORTED_TEXT = replace(TEXT, form=Form.LINES)
HTTP_REQUEST = (
    Parameter("method", Literal["GET", "POST"]),
    Parameter("path", description="Such as /balance"),
    optional(Parameter("body", description="A JSON object. A probe's may hold an idempotency_key", form=Form.JSON)),
)

Kind = Literal["look", "look or change", "change", "incident"]


@dataclass(frozen=True)
class Spec:
    name: str
    kind: Kind
    word: str
    """The console knows the action by this word."""
    summary: str
    takes: tuple[Parameter, ...] = ()
    """The console takes the parameters in this order."""
    aliases: tuple[str, ...] = ()
    """These other action types mean the same."""
    familiar: Mapping[str, tuple[Parameter, ...]] = field(default_factory=dict)
    """The console also knows these words from shells, each with its own parameters."""
    applies_to: Literal["any", "deployable", "database"] = "any"
    """Completion offers only these services."""
    risk: Callable[..., risks.Risk | None] | None = None
    """Called with the topology and the parameters by name, this says what needs the manager's approval."""

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        return {parameter.name: parameter for parameter in self.takes}

    @property
    def required(self) -> list[str]:
        return [each.name for each in self.takes if each.required]

    @property
    def signature(self) -> str:
        return ", ".join(each.name if each.required else f"{each.name}?" for each in self.takes)

    @property
    def usage(self) -> str:
        names = (each.name.upper() if each.required else f"[{each.name.upper()}]" for each in self.takes)
        return " ".join((self.word, *names))


class ActionType(StrEnum):
    """Each member is equal to its action's name, and keeps its declaration as ``spec``."""

    spec: Spec

    def __new__(cls, declared: Any) -> Self:
        member = str.__new__(cls, declared.name)
        member._value_, member.spec = declared.name, declared
        return member

    QUERY_LOGS = Spec(
        "query_logs",
        "look",
        "logs",
        "A service's recent log lines, repeats folded together",
        (SERVICE, optional(LEVEL), optional(TEXT)),
        aliases=("inspect_logs",),
    )
    QUERY_METRICS = Spec(
        "query_metrics",
        "look",
        "metrics",
        "All of a service's signals, or one signal of every service",
        (optional(SERVICE), optional(Parameter("metric", form=Form.NAME))),
        aliases=("inspect_metrics",),
        familiar={"status": (optional(SERVICE),)},
    )
    TRACE_REQUEST = Spec(
        "trace_request",
        "look",
        "trace",
        "A request's spans; by default the newest failure",
        (optional(SERVICE), optional(Parameter("trace_id", form=Form.NAME))),
        aliases=("inspect_traces",),
    )
    INSPECT_ALERT = Spec(
        "inspect_alert",
        "look",
        "alert",
        "An alert's rule, and its signal over the last ticks",
        (Parameter("alert_id", form=Form.NAME),),
    )
    LIST_CHANGES = Spec(
        "list_changes",
        "look",
        "changes",
        "Deploys, config changes and jobs; a version's diff",
        (optional(SERVICE), optional(VERSION)),
    )
    LIST_PROCESSES = Spec(
        "list_processes",
        "look",
        "ps",
        "Processes, with their CPU, memory and state",
        (optional(SERVICE),),
        familiar={"top": ()},
    )
    LIST_FILES = Spec("list_files", "look", "ls", "The files under /etc, /opt and /var/log", (optional(PATH),))
    READ_FILE = Spec(
        "read_file",
        "look",
        "cat",
        "A file, or its lines that hold the text",
        (PATH, optional(TEXT)),
        familiar={"grep": (TEXT, PATH)},
    )
    HELP = Spec("help", "look", "help", "The commands, and how to point at a cause")
    PROBE = Spec(
        "probe",
        "look or change",
        "probe",
        "Send one request as the test customer; never counts as a change",
        HTTP_REQUEST,
    )
    RUN_SQL = Spec(
        "run_sql",
        "look or change",
        "sql",
        "One SQL statement, on the primary or on a named replica",
        (optional(SERVICE), Parameter("query", description="One SQL statement", form=Form.LINES)),
        applies_to="database",
        risk=risks.destructive_sql,
    )
    RUN_REDIS = Spec(
        "run_redis",
        "look or change",
        "redis",
        "One Redis command",
        (Parameter("command"),),
        risk=risks.purge_by_command,
    )
    CALL_PROVIDER = Spec(
        "call_provider",
        "look or change",
        "provider",
        "The card provider's API: its statement, voids and refunds",
        HTTP_REQUEST,
    )
    SHELL = Spec(
        "shell",
        "look or change",
        "shell",
        "A shell command in the service's container (Docker)",
        (SERVICE, Parameter("command", form=Form.LINES)),
    )
    RESTART_SERVICE = Spec(
        "restart_service",
        "change",
        "restart",
        "Restart every instance of a service",
        (SERVICE,),
        aliases=("restart_database",),
        risk=risks.restart_of_primary,
    )
    ROLLBACK_DEPLOYMENT = Spec(
        "rollback_deployment",
        "change",
        "rollback",
        "Back to a version; by default, undo the newest deploy",
        (optional(SERVICE), optional(VERSION)),
        aliases=("rollback_service", "rollback_release"),
        applies_to="deployable",
    )
    DEPLOY_RELEASE = Spec(
        "deploy_release",
        "change",
        "deploy",
        "Run a release on every instance",
        (SERVICE, VERSION),
        applies_to="deployable",
    )
    REVERT_CHANGE = Spec(
        "revert_change",
        "change",
        "revert",
        "Ship the running code with one hunk of a version's diff undone",
        (SERVICE, VERSION, replace(number("hunk"), description="The hunk's number in that version's diff")),
        applies_to="deployable",
    )
    SCALE_SERVICE = Spec(
        "scale_service",
        "change",
        "scale",
        f"Set the number of instances, {MAX_REPLICAS} at most",
        (SERVICE, number("replicas", MAX_REPLICAS)),
        aliases=("scale_workers",),
        applies_to="deployable",
        risk=risks.drain,
    )
    TUNE_CONFIG = Spec(
        "tune_config",
        "change",
        "set",
        "Change a setting, and put it into effect",
        (SERVICE, Parameter("key", form=Form.NAME), Parameter("value", may_be_empty=True)),
    )
    EDIT_FILE = Spec(
        "edit_file",
        "change",
        "edit",
        "Replace text in a config file; servers then need a restart",
        (PATH, OLD, NEW),
        familiar={"sed": (OLD, NEW, PATH)},
    )
    KILL_PROCESS = Spec("kill_process", "change", "kill", "Kill a process", (number("pid"),))
    CLEAR_CACHE = Spec(
        "clear_cache",
        "change",
        "clear-cache",
        "Delete the Redis keys with a prefix, or all, the queue too",
        (optional(Parameter("prefix", form=Form.NAME)),),
        risk=risks.purge_by_prefix,
    )
    CLEAR_QUEUE = Spec("clear_queue", "change", "clear-queue", "Delete every queued message", risk=risks.purge)
    PAUSE_JOB = Spec("pause_job", "change", "pause", "Pause a scheduled job", (JOB,))
    RESUME_JOB = Spec("resume_job", "change", "resume", "Resume a scheduled job", (JOB,))
    REBALANCE_TRAFFIC = Spec(
        "rebalance_traffic",
        "change",
        "weight",
        "Set an instance's weight, 0 to 10; 0 drains it",
        (
            SERVICE,
            Parameter("instance", description="An instance's name, or its number", form=Form.NAME),
            number("weight", 10),
        ),
        applies_to="deployable",
        risk=risks.drain,
    )
    FAILOVER_DATABASE = Spec(
        "failover_database",
        "change",
        "failover",
        "Make the replica the primary, with what it has replayed",
        risk=risks.failover,
    )
    REBUILD_REPLICA = Spec("rebuild_replica", "change", "rebuild-replica", "Clone the replica anew from the primary")
    PRIORITIZE_INCIDENT = Spec(
        "prioritize_incident", "incident", "prioritize", "Put an incident first, and list its alerts", (INCIDENT_ID,)
    )
    REQUEST_APPROVAL = Spec(
        "request_approval",
        "incident",
        "approve",
        "Ask the manager to allow a risky action",
        (
            Parameter("action", description="The action to be allowed, as a console line", form=Form.LINES),
            Parameter("reason", form=Form.LINES),
        ),
    )
    REPORT = Spec(
        "report",
        "incident",
        "report",
        "Post a finding or a status update",
        (REPORTED_TEXT,),
        familiar={"echo": (REPORTED_TEXT,)},
    )
    NOOP = Spec("noop", "incident", "wait", "Let a tick pass")
    RESOLVE_INCIDENT = Spec(
        "resolve_incident",
        "incident",
        "resolve",
        "File one cause or several, each as a place",
        (optional(SERVICE), optional(INCIDENT_ID), ROOT_CAUSE),
    )
    WITHDRAW_CAUSE = Spec("withdraw_cause", "incident", "withdraw", "Take a filed cause back", (ROOT_CAUSE,))
    DECLARE_HEALTHY = Spec(
        "declare_healthy", "incident", "done", "End the episode, filing any causes given", (optional(ROOT_CAUSE),)
    )
    DECLARE_UNFIXABLE = Spec("declare_unfixable", "incident", "give-up", "End the episode as it stands")
