"""Finds the processes that run without pause, from the kernel's scheduler states and CPU times.

A share of the wall clock could not tell them: on a loaded host a spinner gets little of it, and a healthy process
spends most of a tick waiting for a core. What tells them apart on any host is that a healthy one soon goes to sleep.
"""

import asyncio
import time
from collections.abc import Collection, Mapping, Sequence

from warroom.harness.runtimes.base import Runtime, Usage

PROOF_CPU_S = 0.1
"""A process spins if it uses this much CPU time and is never seen asleep. A request takes about a hundredth of it."""
LOOK_EVERY_S = 0.004
DEADLINE_S = 5
"""A process that the host starves for so long, and that is never seen asleep, is taken to spin."""
_AWAKE = ("running", "disk-sleep")


async def find_spinning(
    runtime: Runtime, first: Mapping[str, Usage], helpers: Mapping[str, Sequence[int]], proved: Collection[str]
) -> set[str]:
    """Follows each program that is awake in the ``first`` figures until it sleeps, and names those that never do.

    One that was ``proved`` to spin before has only to use some more CPU time, so the whole proof is waited for once.
    """
    limits_s = {name: usage.cpu_s + (0 if name in proved else PROOF_CPU_S) for name, usage in first.items()}
    suspects = [name for name, usage in first.items() if usage.state in _AWAKE]
    spinning = set()
    give_up_at = time.monotonic() + DEADLINE_S
    while suspects:
        await asyncio.sleep(LOOK_EVERY_S)
        overdue = time.monotonic() > give_up_at
        figures = await runtime.usage({name: helpers[name] for name in suspects})
        suspects = []
        for name, usage in figures.items():
            if usage.state == "running" and (overdue or usage.cpu_s > limits_s[name]):
                spinning.add(name)
            elif usage.state in _AWAKE and not overdue:
                suspects.append(name)
    return spinning
