"""The usual way to get a clean stack: ``docker compose down``, then ``up --wait``, of the eight services alone."""

import json
import subprocess
import tempfile
from pathlib import Path
from statistics import median

from rig import seconds, show

from warroom.env_api.library import run
from warroom.harness.runtimes.docker import DockerRuntime, confinement, image
from warroom.harness.targets.shop.drivers import BLUEPRINT
from warroom.harness.targets.shop.layout import ServiceName
from warroom.harness.targets.shop.stack import Stack

ROUNDS = 5


async def declare(folder: Path) -> dict[str, object]:
    """Copies a stopped stack's files into the folder, and returns compose services that start on them unaided."""
    stack, services = Stack(DockerRuntime(BLUEPRINT)), {}
    try:
        await stack.open()
        for service, [instance] in stack.instances.items():
            await stack.stop(service)
            program = stack.drivers[service].program(instance)
            services[service.value] = {
                "image": image.image(),
                "entrypoint": program.argv,
                "environment": dict(program.env),
                "user": "{}:{}".format(*confinement.user()),
                "network_mode": "none" if service is ServiceName.EDGE else f"service:{ServiceName.EDGE}",
                "volumes": [f"{folder}/stack:{confinement.ROOT}"],
                "stop_signal": "SIGKILL",
                "healthcheck": {"test": f"ss -Hltn 'sport = :{instance.port}' | grep -q .", "interval": "1s"}
                | {"start_period": "1m"},
            }
        subprocess.run(["cp", "-a", stack.runtime.root, folder / "clean"], check=True)
        (folder / "clean").chmod(0o755)
    finally:
        await stack.close()
    return {"services": services}


def resets_an_hour() -> float:
    with tempfile.TemporaryDirectory(prefix="warroom-baseline-") as name:
        folder = Path(name)
        (folder / "compose.yml").write_text(json.dumps(run(declare(folder))))

        def compose(*arguments: str) -> None:
            subprocess.run(["docker", "compose", "--progress", "quiet", *arguments], cwd=folder, check=True)

        def reset() -> None:
            compose("down")
            subprocess.run("rm -rf stack && cp -a clean stack", shell=True, cwd=folder, check=True)
            compose("up", "--wait")

        try:
            reset()
            reset_s = median(seconds(reset) for _ in range(ROUNDS))
        finally:
            compose("down")
    show("Baseline: compose down and up, with no episode", 3600 / reset_s, "an hour", f"{reset_s:.1f} s each")
    return 3600 / reset_s


if __name__ == "__main__":
    resets_an_hour()
