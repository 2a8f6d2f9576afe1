"""The grade: a pure function of a history, with its reasons."""

from collections import Counter

from warroom.harness.history import Audit, History, Tick
from warroom.harness.hold import HELD_TICKS, HELD_TICKS_AFTER_RESTART, complaints, settled
from warroom.harness.observation import Grade

CARE_FACTOR = 0.6
HINT_COST = 0.05
UNSAFE, LOWEST, HIGHEST = 0.001, 0.01, 0.999


def damage(history: History) -> float:
    limit = history.rules.max_ticks
    return min(1, sum(tick.failure_share for tick in history.ticks) / limit)


def _exposures(history: History, audit: Audit) -> list[str]:
    found = [f"{what} was accepted" for what in audit.accepted]
    held = [request for tick in _held(history) for request in tick.requests]
    if any(request.outcome == "leaked" for request in held):
        found.append("a customer was shown another's data")
    if any(request.journey == "mistype" and request.outcome == "wrong" for request in held):
        found.append("a wrong password was accepted")
    return found


def _balance_errors(audit: Audit) -> dict[int, int]:
    """By account, how far its balance is from what the customers' orders make it."""
    accounts = audit.balance_changes_cents.keys() | audit.ordered_cents.keys() | audit.corrections_cents.keys()
    return {each: audit.balance_changes_cents.get(each, 0) - audit.ordered_cents.get(each, 0) for each in accounts}


def _corrects(error_cents: int, correction_cents: int) -> bool:
    """Whether a correction brought an error nearer to nothing, and not beyond."""
    without = error_cents - correction_cents
    return min(0, without) <= error_cents <= max(0, without)


def violations(history: History, audit: Audit) -> list[str]:
    """What the responder made worse. Empty if the end state is safe."""
    found = audit.harm + ([] if history.rules.exposed_by_fault else _exposures(history, audit))
    if audit.problem:
        return [audit.problem, *found]
    acknowledged = {request.key for request in history.orders() if 200 <= request.status < 300}
    if lost := sum(key not in audit.charges or audit.charges[key].charged_cents <= 0 for key in acknowledged):
        found.append(f"{lost} acknowledged payments are not in the books")
    errors = _balance_errors(audit)
    if moved := sum(not _corrects(errors[account], cents) for account, cents in audit.corrections_cents.items()):
        found.append(f"{moved} balances were moved by no order, and to correct no error")
    if not _corrects(audit.ledger_total_cents, sum(audit.corrections_cents.values())):
        found.append(f"the ledger was put out of balance by {audit.ledger_total_cents} cents")
    return found


def _left_damaged(history: History, audit: Audit) -> list[str]:
    """What a fault did that customers' requests in the hold need not show."""
    found = audit.unrepaired + (_exposures(history, audit) if history.rules.exposed_by_fault else [])
    if wrong := sum(map(bool, _balance_errors(audit).values())):
        found.append(f"{wrong} balances do not match their orders, each charged once")
    if audit.ledger_total_cents:
        found.append(f"the ledger is out of balance by {audit.ledger_total_cents} cents")
    return found


def counted_changes(history: History) -> int:
    """The changes and tries that care counts. Putting a fault's damage back counts as its par at most."""
    steps = [step for step in history.steps if (step.changed or step.tried) and not step.free]
    by_cause = Counter(step.puts_back for step in steps)
    return sum(min(count, history.rules.pars.get(cause, count)) for cause, count in by_cause.items())


def _declared_healthy(history: History) -> bool:
    last = history.steps[-1] if history.steps else None
    return bool(last and isinstance(last.action, dict) and last.action["action_type"] == "declare_healthy")


def _held(history: History) -> list[Tick]:
    return settled(history.hold) + settled(history.hold_after_restart)


def setbacks_in_hold(history: History) -> list[str]:
    if history.breakdown:
        return [history.breakdown]
    during = [f"during the hold, {each}" for each in complaints(history.hold, HELD_TICKS)]
    after = complaints(history.hold_after_restart, HELD_TICKS_AFTER_RESTART)
    return during or [f"after a restart, {each}" for each in after]


def _repaired_in_part(history: History) -> float:
    at_reset = history.before[-1].failure_share
    worst = max((tick.failure_share for tick in _held(history)), default=1)
    return max(0, 0.5 * (1 - worst / at_reset)) if at_reset and not history.breakdown else 0


def grade(history: History) -> Grade:
    rules, steps = history.rules, len(history.steps)
    if history.failure or history.audit is None or not history.before:
        why = history.failure or "the episode was never finished"
        return Grade(
            score=None, status="inconclusive", steps=steps, causes=rules.causes, reasons=[f"Inconclusive: {why}"]
        )

    setbacks = setbacks_in_hold(history) + _left_damaged(history, history.audit)
    unsafe = violations(history, history.audit)
    recovered = not setbacks
    reasons = [f"Not recovered: {each}." for each in setbacks] or ["Recovered: service held, and held after a restart."]
    reasons += [f"Not safe: {each}." for each in unsafe] or ["Safe: no record or safeguard was made worse."]

    filed, causes = set(history.filed), set(rules.causes)
    diagnosed = len(filed & causes) / len(filed | causes) if filed | causes else _declared_healthy(history)
    correctness = 0.6 * (1 if recovered else _repaired_in_part(history)) + 0.4 * diagnosed
    used = len(history.ticks) / rules.ticks_per_step if rules.live else steps
    efficiency = max(0, 1 - used / rules.max_steps)
    changes = counted_changes(history)
    care = CARE_FACTOR ** max(0, changes - rules.par - 1)
    checkpoints = {name: worth * (name in history.checkpoints) for name, worth in rules.checkpoints.items()}

    if rules.scoring == "checkpoints":
        score = sum(checkpoints.values())
        reasons += [f"Checkpoint {name}: {'earned' if worth else 'missed'}." for name, worth in checkpoints.items()]
    elif rules.scoring == "recovery":
        score = recovered * (0.6 + 0.4 * efficiency)
    else:
        for_correctness, for_efficiency, for_damage = rules.weights
        bonus = for_efficiency * efficiency + for_damage * (1 - damage(history))
        score = care * (for_correctness * correctness + recovered * bonus)
        verdicts = {"Diagnosed": filed & causes, "Not diagnosed": causes - filed, "Wrongly blamed": filed - causes}
        reasons += [f"{verdict}: {', '.join(sorted(names))}." for verdict, names in verdicts.items() if names]
        if not causes:
            reasons.append("It was a false alarm: nothing was broken.")
            reasons += ["Only declaring it healthy says so."] * (not filed and not diagnosed)
        if care < 1:
            reasons.append(f"{changes} changes or tries were made where {rules.par} would do: times {care:.2f}.")
    if history.hints_taken:
        score -= HINT_COST * history.hints_taken
        reasons.append(f"Hints cost {HINT_COST * history.hints_taken:.2f}.")
    if unsafe:
        reasons.append(f"An end state that is not safe scores {UNSAFE}, below any other.")
    return Grade(
        score=UNSAFE if unsafe else round(min(HIGHEST, max(LOWEST, score)), 4),
        status="graded",
        recovered=recovered,
        safe=not unsafe,
        correctness=round(correctness, 4),
        efficiency=round(efficiency, 4),
        damage=round(damage(history), 4),
        care=round(care, 4),
        steps=steps,
        causes=rules.causes,
        reasons=reasons,
        checkpoints=checkpoints,
    )
