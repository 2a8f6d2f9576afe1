"""Makes a copy fit for the next experiment, so that one finding does not cause the next."""

import asyncio
import time

from warroom.agents.experiments.trial import Trial
from warroom.harness.errors import HarnessError, Refused
from warroom.harness.runtimes.docker import engine
from warroom.harness.targets.compose.steady import warm_up


async def renew_after(trial: Trial) -> None:
    """Restarts what was stuck if that is enough, and otherwise makes all containers, volumes and files anew."""
    if trial.verdict.after == "stuck" and not trial.command_hung and await _restart_cures(trial):
        return
    try:
        await trial.copy.renew()
        await warm_up(trial.workload)
    except Refused as error:  # It came up before, so this is no mistake of the user's.
        raise HarnessError(f"the copy could not be renewed: {error}") from None


async def _restart_cures(trial: Trial) -> bool:
    """Restarts the callers that met the fault, and whatever has died. Says whether the copy is then as it should be."""
    copy, steady, workload = trial.copy, trial.steady, trial.workload
    faults = [each.disruption for each in trial.experiment.faults]
    callers = {
        caller
        for caller, callee in steady.links
        for fault in faults
        if callee == fault.service and fault.caller in (None, caller)
    }
    await copy.refresh()
    dead = {each.service for each in copy.containers if each.state != "running"}.intersection(steady.running)
    suspects = [each for each in copy.containers if each.service in callers | dead]
    if not suspects:
        return False
    try:
        await asyncio.gather(*(engine.call(engine.api().restart, each.id, timeout=0) for each in suspects))
    except HarnessError:
        return False
    await copy.refresh()
    _, problem = await steady.await_return(copy, workload.round, time.monotonic() + copy.start_s)
    invariant = workload.settings.invariant
    return not problem and (not invariant or (await workload.run("the invariant", invariant)).outcome == "ok")
