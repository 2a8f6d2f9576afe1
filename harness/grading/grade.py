"""The grade: a pure function of a history, with its reasons."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from warroom.harness.grading.diagnosis import Diagnosis, diagnose
from warroom.harness.grading.hold import held_ticks, setbacks_in_hold
from warroom.harness.records.history import Audit, History, Move, Rules
from warroom.harness.records.observation import Grade

UNSAFE, LOWEST, HIGHEST = 0.001, 0.01, 0.999


def damage(history: History) -> float:
    limit = history.rules.max_ticks
    return min(1, sum(tick.failure_share for tick in history.ticks) / limit)


def _exposures(history: History, audit: Audit) -> list[str]:
    """Says how intruders got in, or customers were shown what was not theirs."""
    found = [f"{what} was accepted" for what in audit.accepted]
    if any(request.outcome == "leaked" for tick in held_ticks(history) for request in tick.requests):
        found.append("a customer was shown another's data")
    return found


def counted_changes(moves: Sequence[Move], rules: Rules) -> int:
    """Counts the changes and tries. Putting a fault's damage back counts as its par at most."""
    by_cause = Counter(move.puts_back for move in moves if (move.changed or move.tried) and not move.free)
    return sum(min(count, rules.pars.get(cause, count)) for cause, count in by_cause.items())


def _declared_healthy(moves: Sequence[Move]) -> bool:
    action = moves[-1].action if moves else None
    return isinstance(action, dict) and action["action_type"] == "declare_healthy"


def _diagnosed_share(diagnosis: Diagnosis, moves: Sequence[Move]) -> float:
    """Returns how far the filed causes match the real ones. A false alarm is diagnosed by declaring it healthy."""
    if judged := len(diagnosis.found) + len(diagnosis.missed) + len(diagnosis.wrong):
        return len(diagnosis.found) / judged
    return 1 if _declared_healthy(moves) else 0


def fully_diagnosed(history: History) -> bool:
    """Says whether every cause was found, and nothing else was blamed."""
    return _diagnosed_share(diagnose(history.filed, history.rules), history.steps) == 1


def _diagnosis_reasons(diagnosis: Diagnosis, rules: Rules) -> list[str]:
    verdicts = {"Diagnosed": diagnosis.found, "Not diagnosed": diagnosis.missed, "Wrongly blamed": diagnosis.wrong}
    reasons = [f"{verdict}: {', '.join(names)}." for verdict, names in verdicts.items() if names]
    return reasons + [f"{name} was at {rules.places[name][0]}." for name in diagnosis.missed if rules.places.get(name)]


def _progress(audit: Audit) -> dict[str, float]:
    shares = {"of the harm was stopped": audit.stopped, "of the damaged records was put right": audit.mended}
    return {what: share for what, share in shares.items() if share is not None}


def _repaired_in_part(history: History, audit: Audit) -> float:
    if history.rules.limits.whole_hold:
        return 0.5 * fmean(_progress(audit).values() or [0])
    at_reset = history.before[-1].failure_share
    worst = max((tick.failure_share for tick in held_ticks(history)), default=1)
    return max(0, 0.5 * (1 - worst / at_reset)) if at_reset and not history.breakdown else 0


def grade(history: History, moves: Sequence[Move] | None = None) -> Grade:
    """Grades a history. An episode gives ``moves``, since its last step is to hold the grade and is not built yet."""
    moves = history.steps if moves is None else moves
    rules, steps = history.rules, len(moves)
    places = list(dict.fromkeys(place for cause in rules.causes for place in rules.places.get(cause, ())))
    if history.failure or history.audit is None or not history.before:
        reasons = [f"Inconclusive: {history.failure or 'the episode was never finished'}"]
        return Grade(
            score=None, status="inconclusive", steps=steps, causes=rules.causes, places=places, reasons=reasons
        )

    audit, limits = history.audit, rules.limits
    setbacks = setbacks_in_hold(history) + audit.unrepaired
    unsafe = [audit.problem, *audit.harm] if audit.problem else list(audit.harm)
    if rules.exposed_by_fault:
        setbacks += _exposures(history, audit)
    else:
        unsafe += _exposures(history, audit)
    recovered = not setbacks
    reasons = [f"Not recovered: {each}." for each in setbacks] or ["Recovered: service held, and held after a restart."]
    if not recovered:
        reasons += [f"{share:.0%} {what}." for what, share in _progress(audit).items()]
    reasons += [f"Not safe: {each}." for each in unsafe] or ["Safe: no record or safeguard was made worse."]

    diagnosis = diagnose(history.filed, rules)
    diagnosed = _diagnosed_share(diagnosis, moves)
    correctness = 0.6 * (1 if recovered else _repaired_in_part(history, audit)) + 0.4 * diagnosed
    used = len(history.ticks) / rules.ticks_per_step if rules.live else steps
    efficiency = max(0, 1 - used / rules.max_steps)
    changes = counted_changes(moves, rules)
    care = limits.care_factor ** max(0, changes - rules.par - 1)
    checkpoints = {name: worth if name in history.checkpoints else 0.0 for name, worth in rules.checkpoints.items()}

    if rules.scoring == "checkpoints":
        score = sum(checkpoints.values())
        reasons += [f"Checkpoint {name}: {'earned' if worth else 'missed'}." for name, worth in checkpoints.items()]
    elif rules.scoring == "recovery":
        score = 0.6 + 0.4 * efficiency if recovered else 0
    else:
        for_correctness, for_efficiency, for_damage = rules.weights
        bonus = for_efficiency * efficiency + for_damage * (1 - damage(history))
        score = care * (for_correctness * correctness + (bonus if recovered else 0))
        reasons += _diagnosis_reasons(diagnosis, rules)
        if not rules.causes:
            reasons.append("It was a false alarm: nothing was broken.")
        if not (rules.causes or history.filed or diagnosed):
            reasons.append("Only declaring it healthy says so.")
        if care < 1:
            reasons.append(f"{changes} changes or tries were made where {rules.par} would do: times {care:.2f}.")
    if history.hints_taken:
        score -= limits.hint_cost * history.hints_taken
        reasons.append(f"Hints cost {limits.hint_cost * history.hints_taken:.2f}.")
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
        places=places,
        reasons=reasons,
        checkpoints=checkpoints,
    )
