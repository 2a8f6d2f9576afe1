"""Puts a grade, and the difference between two, into words."""

from warroom.harness.records.observation import Grade

SCORE_TOLERANCE = 0.02


def verdict(grade: Grade) -> str:
    """Returns the score with its parts, and then each reason on a line."""
    if grade.score is None:
        return "\n".join(grade.reasons)
    parts = f"correctness {grade.correctness:.2f}, efficiency {grade.efficiency:.2f}, damage {grade.damage:.2f}"
    return "\n".join(
        (f"Score {grade.score:.3f} in {grade.steps} steps ({parts}, care {grade.care:.2f})", *grade.reasons)
    )


def differences(before: Grade, after: Grade) -> list[str]:
    names = ["status", "recovered", "safe", "steps"]
    if abs((before.score or 0) - (after.score or 0)) > SCORE_TOLERANCE:
        names.append("score")
    pairs = {name: (getattr(before, name), getattr(after, name)) for name in names}
    return [f"{name} was {was}, and is now {now}".lower() for name, (was, now) in pairs.items() if was != now]
