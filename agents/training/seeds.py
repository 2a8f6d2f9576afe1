"""Which incidents training may see."""

from random import Random

from warroom.faults.draw import draw
from warroom.faults.registry import fault_named
from warroom.faults.shop import SHOP
from warroom.harness.errors import Refused
from warroom.harness.records.options import Options

HELD_OUT_FROM = 100_000
HELD_OUT_TOO = (13, 99, 777)


def is_held_out(seed: int | None, causes: list[str]) -> bool:
    if seed is None or seed in HELD_OUT_TOO or seed >= HELD_OUT_FROM:
        return True
    return any((SHOP.cause(cause) or fault_named(cause)).is_held_out() for cause in causes)


def incidents(task_id: str, count: int, order: int) -> list[Options]:
    """Returns the first ``count`` incidents of an endless series, which ``order`` fixes.

    Raises Refused for a task that training may not see.
    """
    rng, chosen = Random(f"training {order}"), list[Options]()
    while len(chosen) < count:
        seed = rng.randrange(HELD_OUT_FROM)
        if not is_held_out(seed, []):
            chosen.append(Options(task_id=task_id, seed=seed, split="train"))
    if chosen and is_held_out(0, draw(chosen[0], files_too=True).incident.rules.causes):
        raise Refused(f"{task_id} has a fault of the test split, which is kept out of training")
    return chosen
