"""One container of a compose project: how it stands, its limits and its log."""

import asyncio
import contextlib
from dataclasses import dataclass
from typing import Any

from docker.errors import NotFound

from warroom.harness.runtimes.docker import engine
from warroom.harness.targets.compose.leftovers import PROJECT

MAX_LOG_LINES = 2000


@dataclass(frozen=True)
class Container:
    """What the engine said of a container when it was last asked."""

    facts: dict[str, Any]

    @property
    def id(self) -> str:
        return str(self.facts["Id"])

    def _label(self, name: str) -> str:
        return str(self.facts["Config"]["Labels"].get(f"com.docker.compose.{name}", ""))

    @property
    def service(self) -> str:
        return self._label("service")

    @property
    def name(self) -> str:
        return f"{self.service}-{self._label('container-number')}"

    @property
    def is_one_off(self) -> bool:
        return self._label("oneoff") != "False"

    @property
    def state(self) -> str:
        """Returns created, running, paused, restarting or exited."""
        return str(self.facts["State"]["Status"])

    @property
    def health(self) -> str:
        """Returns starting, healthy or unhealthy. A container with no health check is healthy."""
        return str((self.facts["State"].get("Health") or {}).get("Status", "healthy"))

    @property
    def exit_code(self) -> int:
        return int(self.facts["State"]["ExitCode"])

    @property
    def has_finished(self) -> bool:
        return self.state == "exited" and not self.exit_code

    @property
    def account(self) -> str:
        """Says in a few words how it stands."""
        if self.state in ("exited", "restarting"):
            cause = ", out of memory" if self.facts["State"]["OOMKilled"] else ""
            return f"{self.state} (exit code {self.exit_code}{cause})"
        return self.state if self.health == "healthy" or self.state != "running" else f"running ({self.health})"

    @property
    def addresses(self) -> list[str]:
        networks = self.facts["NetworkSettings"]["Networks"]
        return [networks[name]["IPAddress"] for name in sorted(networks) if networks[name]["IPAddress"]]

    @property
    def limits(self) -> dict[str, Any]:
        limits: dict[str, Any] = self.facts["HostConfig"]
        return limits

    async def again(self) -> "Container":
        return Container(await engine.call(engine.api().inspect_container, self.id))

    async def update(self, **limits: int) -> None:
        """Sets limits by the engine's own names, since the SDK's call lacks NanoCpus."""
        api: Any = engine.api()
        await engine.call(lambda: api._result(api._post_json(api._url("/containers/{0}/update", self.id), limits)))

    async def memory_bytes(self) -> int:
        """Returns the memory in use, without the cached files that the kernel can drop. It may take a second."""
        stats: Any = await engine.call(engine.api().stats, self.id, stream=False, one_shot=True)
        memory = stats["memory_stats"]
        return int(memory.get("usage", 0) - memory.get("stats", {}).get("inactive_file", 0))

    async def log(self, since_s: float = 0) -> list[tuple[str, str]]:
        """Returns the time and text of the newest lines that were written since a Unix time."""
        written = await engine.call(
            lambda: engine.api().logs(self.id, timestamps=True, since=since_s or None, tail=MAX_LOG_LINES)
        )
        lines = (line.partition(" ") for line in written.decode(errors="replace").split("\n"))
        return [(time, text.rstrip()) for time, _, text in lines if text.strip()]


async def containers_of(project: str) -> list[Container]:
    def inspect(container_id: str) -> Container | None:
        with contextlib.suppress(NotFound):  # It was removed since it was listed.
            return Container(engine.api().inspect_container(container_id))
        return None

    listed = await engine.call(engine.api().containers, all=True, filters={"label": f"{PROJECT}={project}"})
    found = await asyncio.gather(*(engine.call(inspect, each["Id"]) for each in listed))
    return sorted(filter(None, found), key=lambda container: container.name)
