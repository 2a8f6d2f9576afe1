"""Runs a responder's shell command in a container: bounded, and with no process left behind."""

import asyncio
import contextlib

from warroom.harness.errors import HarnessError, Refused
from warroom.harness.runtimes.base import ShellOutcome
from warroom.harness.runtimes.docker.confinement import GUEST
from warroom.harness.runtimes.docker.engine import api, call
from warroom.harness.runtimes.docker.group import ContainerGroup
from warroom.harness.waiting import until

DEADLINE_S = 10
MAX_OUTPUT_BYTES = 7000
"""This leaves room, in an action's output, for the notes that follow it."""
MAX_FILE_BYTES = 16 * 2**20
_BOUNDED = f'ulimit -f {MAX_FILE_BYTES // 512}; exec sh -c "$0"'


async def run(group: ContainerGroup, instance: str, command: str) -> ShellOutcome:
    programs = await group.ask(instance, "census")
    try:
        output, notes = await _execute(group, instance, command)
    finally:
        await _end_strays(group, instance)
    return ShellOutcome(output, notes, await group.ask(instance, "census") != programs)


async def _execute(group: ContainerGroup, instance: str, command: str) -> tuple[str, list[str]]:
    """Returns a command's output, and how it ended if that was not well."""
    user = f"{GUEST}:{GUEST}" if instance in group.blueprint.stores else ""
    container = group.containers[instance].id
    try:
        execution = await call(api().exec_create, container, ["sh", "-c", _BOUNDED, command], user=user)
    except HarnessError as error:
        raise Refused(f"cannot run a shell in {instance}: {error}") from None
    output, notes = bytearray(), []

    def read() -> None:
        stream = api().exec_start(execution["Id"], stream=True)
        with contextlib.closing(stream):
            for chunk in stream:
                output.extend(chunk)
                if len(output) > MAX_OUTPUT_BYTES:
                    return

    try:
        await asyncio.wait_for(call(read), DEADLINE_S)
        if len(output) > MAX_OUTPUT_BYTES:
            notes.append(f"stopped after {MAX_OUTPUT_BYTES} bytes of output")
        elif status := (await call(api().exec_inspect, execution["Id"]))["ExitCode"]:
            notes.append(f"exit status {status}")
    except TimeoutError:
        notes.append(f"stopped after {DEADLINE_S} s")
    except HarnessError as error:  # The command may have ended its own container.
        notes.append(str(error))
    return output[:MAX_OUTPUT_BYTES].decode(errors="replace"), notes


async def _end_strays(group: ContainerGroup, instance: str) -> None:
    """Ends all that a command left running, since nothing may run between steps."""

    async def none_left() -> bool:
        if not await group.ask(instance, "kill_strays"):
            return True
        if instance in group.blueprint.stores:  # The supervisor may not signal another user's processes.
            with contextlib.suppress(HarnessError):
                container = group.containers[instance].id
                execution = await call(api().exec_create, container, ["sh", "-c", "kill -9 -1"], user=str(GUEST))
                await call(api().exec_start, execution["Id"], detach=True)
                await asyncio.sleep(0.2)
        return False

    if not await until(none_left, DEADLINE_S) or not group.link(instance):
        await group.power_off(instance, discard=False)
