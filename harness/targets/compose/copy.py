"""One running copy of a user's application, which shares nothing with the original."""

import asyncio
import contextlib
import json
import threading
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from docker.errors import DockerException

from warroom.harness.errors import HarnessError, Refused
from warroom.harness.runtimes.docker import engine
from warroom.harness.targets.compose.containers import Container, containers_of
from warroom.harness.targets.compose.hazards import refuse_hazards
from warroom.harness.targets.compose.leftovers import PROJECT, Sweeper, as_root
from warroom.harness.targets.compose.masking import Masker
from warroom.harness.targets.compose.project import Project, compose_environment
from warroom.harness.targets.compose.rewrite import DOOR, Address, Rewrite
from warroom.harness.targets.compose.settings import Settings
from warroom.harness.targets.compose.sidecars.proxy import ALL, CONTROL_PORT

BUILD_DEADLINE_S = 3600
PROXY_DEADLINE_S = 60
POLL_S = 0.1


@dataclass(frozen=True, order=True)
class Flow:
    """Traffic that a proxy has seen. Its protocol is tcp or udp, and a request of HTTP/1 is also a flow of http."""

    caller: str
    callee: str
    port: int
    protocol: str


class Copy:
    def __init__(self, project: Project, settings: Settings) -> None:
        """Checks the project, and raises Refused if it is unsafe. Whoever gets a copy must close it."""
        refuse_hazards(project)
        settings.check_against(project)
        engine.api()
        self.project, self.settings = project, settings
        self.mask = Masker(project)
        self.containers: list[Container] = []
        """These are the application's containers, as they stood at the last ``refresh``."""
        self.start_s = 0.0
        """The application took this long to come up."""
        self._sweeper = Sweeper()
        self.folder = self._sweeper.folder
        self.name = self.folder.name
        self.rewrite = Rewrite(project, self.folder, settings.entries, internet=settings.internet)
        self._file = self.folder / "compose.json"
        self._environment = compose_environment() | {"COMPOSE_FILE": str(self._file), "COMPOSE_PROJECT_NAME": self.name}
        self._published: dict[Address, int] = {}
        self.listening: dict[str, list[list[int]]] = {}
        """This holds the TCP ports of each running container of a service, as of the last ``refresh``."""
        self._refreshing = asyncio.Lock()
        self._watching = contextlib.AsyncExitStack()

    @classmethod
    @contextlib.asynccontextmanager
    async def running(cls, project: Project, settings: Settings) -> AsyncIterator["Copy"]:
        copy = cls(project, settings)
        try:
            await copy.start()
            yield copy
        finally:
            await copy.close()

    async def start(self) -> None:
        for program in ("proxy.py", "door.py"):
            path = self.folder / program
            path.write_bytes((files(__package__) / "sidecars" / program).read_bytes())
            path.chmod(0o644)
        self.save()
        if any("build" in service for service in self.project.services.values()):
            await self.compose("build", "--force-rm")
        await self.compose("up", "--detach", *self.rewrite.sidecars)
        door = next(each for each in await containers_of(self.name) if each.service == DOOR)
        bound = door.facts["NetworkSettings"]["Ports"]
        self._published = {at: int(bound[f"{port}/tcp"][0]["HostPort"]) for at, port in self.rewrite.door_ports.items()}
        await self.refresh()
        await self._watch()
        await self._copy_files()
        await self.compose("create", "--no-build", "--no-recreate")  # This pulls, which is no part of the start.
        await self._bring_up()

    async def renew(self) -> None:
        """Replaces the application's containers, volumes and files by new ones, and lifts every fault."""
        # One that a test command left with ``docker compose run`` goes too, or its volumes could not.
        ours = [each for each in await containers_of(self.name) if each.service not in self.rewrite.sidecars]
        await asyncio.gather(*(engine.call(engine.remove, each.id) for each in ours))
        volumes = await engine.call(engine.api().volumes, {"label": f"{PROJECT}={self.name}"})
        await asyncio.gather(*(engine.call(engine.api().remove_volume, v["Name"]) for v in volumes["Volumes"] or []))
        await asyncio.gather(*(self.ask(service, lift=ALL) for service in self.project.networked))
        await self._copy_files()
        await self._bring_up()

    async def close(self) -> None:
        try:
            await self._watching.aclose()
        finally:
            await asyncio.shield(engine.call(self._sweeper.sweep))

    def save(self) -> None:
        """Writes the copy's compose file, from ``rewrite.spec``."""
        self._file.write_text(json.dumps(self.rewrite.spec))

    async def run(self, command: Sequence[str], deadline_s: float) -> tuple[int | None, str]:
        """Runs a command in the user's folder, where ``docker compose`` then means this copy. Masks its output."""
        code, output = await self._sweeper.run(command, self.project.folder, self._environment, deadline_s)
        return code, self.mask(output)

    async def compose(self, *arguments: str) -> None:
        """Runs ``docker compose`` on the copy. Raises Refused if it fails, since the application is then at fault."""
        command = ["docker", "compose", "--project-directory", str(self.project.folder), "--progress", "quiet"]
        code, output = await self.run([*command, *arguments], BUILD_DEADLINE_S)
        if code != 0:
            raise Refused(f"docker compose {arguments[0]} failed on the copy: {output[-800:]}{await self.troubles()}")

    async def _bring_up(self) -> None:
        started = time.monotonic()
        await self.compose("up", "--detach", "--no-build", "--no-recreate")
        while True:
            await self.refresh()
            waiting = [each for each in self.containers if not each.has_finished and each.account != "running"]
            if not waiting:
                break
            failed = any(each.state == "exited" or each.health == "unhealthy" for each in waiting)
            if failed or time.monotonic() - started > self.settings.start_s:
                raise Refused(f"the copy did not come up.{await self.troubles()}")
            await asyncio.sleep(POLL_S)
        self.start_s = time.monotonic() - started

    async def _copy_files(self) -> None:
        if copied := self.rewrite.copied:
            sources = {source: f"/source/{place}" for source, place in copied.items() if source.exists()}
            lines = ["rm -rf /copy/files", "mkdir /copy/files"]
            for source, place in copied.items():
                lines.append(f"cp -a /source/{place} /copy/{place}" if source in sources else f"mkdir /copy/{place}")
            await engine.call(as_root, self.folder, "\n".join(lines), sources)

    async def log_tail(self, container: Container) -> str:
        return self.mask(" | ".join(line for _, line in (await container.log())[-5:]))[-600:]

    async def troubles(self) -> str:
        """Describes each container that has failed, with the end of its log."""
        text = ""
        for each in await containers_of(self.name):
            if not each.has_finished and each.account not in ("running", "created"):
                text += f" {each.name} is {each.account}: {await self.log_tail(each)}"
        if text and not self.settings.internet:
            text += " (A copy cannot reach the internet unless warroom.yaml says internet: true.)"
        return text

    async def _watch(self) -> None:
        """Keeps the proxies told of each container that starts or ends, whatever made it do so."""
        loop, changed = asyncio.get_running_loop(), asyncio.Event()
        wanted = {"type": "container", "label": f"{PROJECT}={self.name}", "event": ["start", "die"]}
        events = await engine.call(lambda: engine.api().events(filters=wanted))

        def listen() -> None:
            with contextlib.suppress(DockerException, OSError, RuntimeError):
                for _ in events:
                    loop.call_soon_threadsafe(changed.set)

        async def follow() -> None:
            while await changed.wait():
                changed.clear()
                with contextlib.suppress(HarnessError):  # The next call of the owner's own meets it too.
                    await self.refresh()

        threading.Thread(target=listen, name="docker events", daemon=True).start()
        self._watching.callback(events.close)
        self._watching.callback(asyncio.create_task(follow()).cancel)

    async def refresh(self) -> None:
        """Asks the engine how the containers stand, and tells the proxies."""
        async with self._refreshing:
            found = await containers_of(self.name)
            self.containers = [each for each in found if each.service in self.project.services and not each.is_one_off]
            names = {address: each.service for each in found for address in each.addresses}

            async def tell(service: str) -> None:
                live = [each for each in self.containers if each.service == service and each.addresses]
                instances = [{"pid": each.facts["State"]["Pid"], "address": each.addresses[0]} for each in live]
                self.listening[service] = (await self.ask(service, names=names, instances=instances))["ports"]

            await asyncio.gather(*map(tell, self.project.networked))

    def instances(self, service: str) -> list[Container]:
        return [each for each in self.containers if each.service == service]

    def published(self, address: Address) -> int:
        """Returns the port on this machine's loopback that leads to an entry of the workload."""
        return self._published[address]

    async def ask(self, service: str, **order: Any) -> dict[str, Any]:
        """Gives the service's proxy an order, and returns how that proxy then stands. An order may be given twice."""
        line = f"{self.rewrite.token} {json.dumps(order)}\n".encode()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(PROXY_DEADLINE_S):
                while True:
                    with contextlib.suppress(ConnectionError, ValueError):
                        port = self.published((service, CONTROL_PORT))
                        reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=2**22)
                        with contextlib.closing(writer):
                            writer.write(line)
                            return dict(json.loads(await reader.readline()))
                    await asyncio.sleep(POLL_S)
        raise HarnessError(f"Warroom's proxy in front of {service} does not answer")

    async def traffic(self) -> dict[Flow, int]:
        """Returns a count for each flow between services so far, which rises whenever data passes."""
        return {
            Flow(caller, callee, port, protocol): count
            for callee in self.project.networked
            for caller, port, protocol, count in (await self.ask(callee))["traffic"]
            if caller in self.project.services
        }
