"""Says why each step of a reference repair is taken, from its kind and from what came before and after it."""

import re
from collections.abc import Sequence

from warroom.env_api.drills.record import Cause
from warroom.env_api.drills.reference_steps import ReferenceStep, particulars, rules_out, tables_in, words_in
from warroom.env_api.drills.wording import alert_name, listed
from warroom.harness.language.declarations import ActionType

A = ActionType
_PURPOSES = {
    A.QUERY_LOGS: "An alert says only that something fails, and the log of {service} says how.",
    A.QUERY_METRICS: "Most signals are not on the pager, so it reads the rest.",
    A.TRACE_REQUEST: "A trace shows at which call a request fails or waits.",
    A.INSPECT_ALERT: "The alert's signal shows when the trouble began.",
    A.LIST_CHANGES: "Most incidents follow a change, so it asks what has changed, and which jobs run.",
    A.LIST_PROCESSES: "The process list shows what runs, what is stopped, and what burns the CPU.",
    A.LIST_FILES: "It finds out which files there are.",
    A.READ_FILE: "It reads what {path} really says, and does not guess.",
    A.PROBE: "One request as a customer tests the idea.",
    A.RUN_SQL: "It asks the database itself how things stand.",
    A.RUN_REDIS: "It asks Redis itself what it holds.",
    A.CALL_PROVIDER: "The provider keeps books of its own, so it shows what really happened outside.",
    A.NOOP: "It lets a tick pass: one fault can hide another, and a backlog takes time to drain.",
    A.REQUEST_APPROVAL: "The next change is risky, so it asks the manager first.",
    A.DECLARE_HEALTHY: "It files where each cause was, and ends the incident. The stack must then stay healthy.",
}
_DIFF_PURPOSE = "It reads what release {version} of {service} changed, before undoing any of it."
_CHANGE_PURPOSES = {
    A.REVERT_CHANGE: "It undoes hunk {hunk} alone, since customers may depend on the rest of that release.",
    A.ROLLBACK_DEPLOYMENT: "The fault came with a change to {service}, so it goes back to what ran before.",
    A.DEPLOY_RELEASE: "It has every instance of {service} run the same sound release.",
    A.RESTART_SERVICE: "A restart gives {service} new processes, which read its files anew.",
    A.SCALE_SERVICE: "It gives {service} as many instances as the load needs.",
    A.TUNE_CONFIG: "It changes the one setting, {key}, and leaves the others.",
    A.EDIT_FILE: "It mends the wrong text in {path}, and leaves the rest.",
    A.KILL_PROCESS: "It ends the one process that does the harm.",
    A.CLEAR_CACHE: "It deletes the cached values that may be wrong, which are then made anew.",
    A.PAUSE_JOB: "The job {job} would do the damage again, so it must stop for the repair to last.",
    A.REBALANCE_TRAFFIC: "It changes how much traffic that one instance gets.",
    A.RUN_SQL: "It puts right what is wrong in the database.",
    A.RUN_REDIS: "It changes only what is wrong in Redis, and keeps the rest.",
    A.CALL_PROVIDER: "Stopping a fault gives nobody their money back, so it corrects the provider's books too.",
}
_VIEWS = {
    "pg_stat_activity": "who is connected, and what each waits for",
    "pg_locks": "who holds each lock, and who waits for it",
    "pg_stat_statements": "what each query costs",
    "pg_stat_replication": "how far each replica has got",
    "pg_stat_wal_receiver": "whether the replica is connected",
    "pg_replication_slots": "who makes the primary keep WAL",
    "pg_prepared_xacts": "transactions that were left half committed",
    "pg_db_role_setting": "settings that hold for one role",
    "pg_indexes": "which indexes exist",
    "pg_constraint": "the rules that each row must meet",
    "pg_trigger": "what runs on each write",
}
_SQL_PURPOSES = {
    r"^grant\b": "It gives back only the privilege that is missing, since a wider grant would weaken a safeguard.",
    r"^create (unique )?index\b": "It builds the index that the queries need.",
    r"^analyze\b": "It gives the planner true statistics again.",
    r"^alter (role|user)\b": "It puts the role back as it was.",
    r"pg_(terminate|cancel)_backend": "It ends only the sessions that do the harm, and spares the others a restart.",
}
_STOPS_A_CAUSE = (A.REVERT_CHANGE, A.ROLLBACK_DEPLOYMENT, A.TUNE_CONFIG)
MAX_VALUES_NAMED = 3


class _Fields(dict[str, object]):
    def __missing__(self, name: str) -> str:
        return f"the {name}"


def why(step: ReferenceStep, steps: Sequence[ReferenceStep], causes: Sequence[Cause]) -> str:
    earlier = steps[: step.number - 1]
    cause = next((each for each in causes if each.name == step.finding.cause), None)
    if step.changed:
        parts = [_change_purpose(step, earlier), _source_of_values(step, earlier), _completion(step, steps, cause)]
    elif step.is_look:
        parts = [
            _alert_behind(step, earlier),
            _look_purpose(step),
            _source_of_values(step, earlier),
            _outcome(step, steps, causes),
        ]
    else:
        parts = [_look_purpose(step)]
    return " ".join(filter(None, parts))


def _worded(purposes: dict[ActionType, str], step: ReferenceStep) -> str:
    """Returns the purpose of the step's kind. A kind that has none is described as ``help`` describes it."""
    if step.action_type is None:
        return ""
    if step.action_type not in purposes:
        return f"{step.action_type.spec.summary}."
    return purposes[step.action_type].format_map(_Fields(step.action))


def _look_purpose(step: ReferenceStep) -> str:
    if step.is_diff:
        return _DIFF_PURPOSE.format_map(_Fields(step.action))
    if step.action_type is A.RUN_SQL and (tables := tables_in(step.action["query"])):
        named = (f"{name} ({_VIEWS[name]})" if name in _VIEWS else name for name in tables)
        return f"It asks the database itself, and reads {listed(named)}."
    return _worded(_PURPOSES, step)


def _change_purpose(step: ReferenceStep, earlier: Sequence[ReferenceStep]) -> str:
    cause = step.finding.cause
    stopped = any(each.action_type in _STOPS_A_CAUSE and each.finding.cause == cause for each in earlier)
    query = step.action.get("query", "").lower()
    if query and (step.finding.aftermath or (cause and stopped)):
        written = re.findall(r"\b(?:insert into|update)\s+(\w+)", query)
        what = listed(dict.fromkeys(written)) or "the database"
        return f"The harm has stopped, but what it left in {what} is still wrong. This puts that right."
    if step.finding.aftermath and step.action_type is A.RUN_REDIS:
        return "The harm has stopped, but it left work undone. This puts it back in Redis."
    known = (purpose for pattern, purpose in _SQL_PURPOSES.items() if re.search(pattern, query))
    return next(known, "") or _worded(_CHANGE_PURPOSES, step)


def _alert_behind(step: ReferenceStep, earlier: Sequence[ReferenceStep]) -> str:
    service = step.action.get("service")
    if earlier and earlier[-1].action.get("service") == service:
        return ""
    alerts = [alert_name(each) for each in step.finding.alerting if each.partition(":")[2] == service]
    return f"{listed(alerts)} {'is' if len(alerts) == 1 else 'are'} firing." if alerts else ""


def _source_of_values(step: ReferenceStep, earlier: Sequence[ReferenceStep]) -> str:
    """Names the earlier look, if any, in which the step found what it has to name."""
    wanted = particulars(step)
    for look in reversed([each for each in earlier if each.is_look]):
        shown = set(words_in(look.finding.output)) - set(particulars(look))
        if look.is_diff:  # Its code shares names and numbers with other steps by chance.
            shown &= set(words_in(look.finding.output.partition("\n")[0]))
        elif " | " in (header := look.finding.output.partition("\n")[0]):
            shown -= set(words_in(header))
        if found := [word for word in wanted if word in shown]:
            found = [word for word in found if re.search(r"\d", word)] or found
            more = ["more"] if len(found) > MAX_VALUES_NAMED else []
            return f"Step {look.number} gave it {listed([*found[:MAX_VALUES_NAMED], *more])}."
    return ""


def _outcome(step: ReferenceStep, steps: Sequence[ReferenceStep], causes: Sequence[Cause]) -> str:
    if step.finding.aftermath:
        return "It checks what the incident has left behind."
    served = [cause for cause in causes if cause.name in step.finding.evidence_for]
    if not served:
        return f"It is after {step.finding.cause}, which does not show yet." if step.finding.cause else ""
    if not (shown := [cause.name for cause in served if not rules_out(step, steps, cause)]):
        return "The cause is not there."
    return f"It leads to {listed(shown)}." if len(causes) > 1 else ""


def _completion(step: ReferenceStep, steps: Sequence[ReferenceStep], cause: Cause | None) -> str:
    if cause is None or any(each.changed and each.finding.cause == cause.name for each in steps[step.number :]):
        return ""
    return f"That completes the repair of {cause.name}."
