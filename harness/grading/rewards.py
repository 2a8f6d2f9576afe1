"""Step rewards. They read only what the responder can see, until the last step pays the rest of the score."""

from collections.abc import Sequence

from warroom.harness.records.history import History, Move
from warroom.harness.records.observation import Reward

PROGRESS_WEIGHT = 0.25
FIRST_LOOK, ALL_FIRST_LOOKS = 0.02, 0.1
WRONG_ACTION = -0.1
IDLE_CHANGE = -0.05


def unpaid(history: History) -> float:
    """Returns the part of the score that no step paid, which is what an episode that was cut off is still owed."""
    assert history.grade and history.grade.score is not None
    paid = sum(step.reward.parts.get(name, 0) for step in history.steps for name in ("progress", "score"))
    return round(history.grade.score - paid, 6)


def episode_return(history: History) -> float | None:
    """Returns all that an episode pays, or None if it has no score."""
    if history.grade is None or history.grade.score is None:
        return None
    return round(sum(step.reward.value for step in history.steps) + unpaid(history), 6)


class StepRewards:
    def __init__(self, history: History) -> None:
        self._history = history
        self._paid = 0.0
        """This much of the score has been paid so far."""
        self._looked_at: set[str] = set()

    def _earned(self) -> float:
        history = self._history
        if history.grade:
            return self._paid if history.grade.score is None else history.grade.score
        if history.options.rewards == "final":
            return 0
        if history.rules.scoring == "checkpoints":
            return sum(history.rules.checkpoints[name] for name in history.checkpoints)
        now = (history.ticks or history.before)[-1].error_share
        return PROGRESS_WEIGHT * max(0, history.before[-1].error_share - now)

    def pay(self, moves: Sequence[Move], *, wrong: bool, alerting_service_seen: str | None) -> Reward:
        """Returns the reward for the last of the moves."""
        history, earned = self._history, self._earned()
        parts = {"score" if history.grade else "progress": earned - self._paid}
        self._paid = earned
        if history.options.rewards == "shaped":
            if wrong:
                parts["wrong_action"] = WRONG_ACTION
            elif alerting_service_seen and alerting_service_seen not in self._looked_at:
                self._looked_at.add(alerting_service_seen)
                if len(self._looked_at) <= round(ALL_FIRST_LOOKS / FIRST_LOOK):
                    parts["first_look"] = FIRST_LOOK
            if moves[-1].changed and any(move.changed for move in moves[:-1]):
                before, now = (history.before + history.ticks)[-2:]
                if now.error_share >= before.error_share:
                    parts["idle_change"] = IDLE_CHANGE
        parts = {name: round(value, 6) for name, value in parts.items()}
        return Reward(value=max(-1, min(1, round(sum(parts.values()), 6))), parts=parts)
