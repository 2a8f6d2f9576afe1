"""Runs a user's application once, to learn what a drill on it needs to know."""

from dataclasses import dataclass

from warroom.faults.containers.on_links import Reset
from warroom.harness.targets.compose.copy import Copy
from warroom.harness.targets.compose.project import Project
from warroom.harness.targets.compose.settings import Settings
from warroom.harness.targets.compose.steady import SteadyState, all_ok, warm_up
from warroom.harness.targets.compose.workload import Workload


@dataclass(frozen=True)
class Survey:
    project: Project
    settings: Settings
    steady: SteadyState
    vital_links: list[tuple[str, str]]
    """The workload fails without any one of these links."""

    @classmethod
    async def make(cls, project: Project, settings: Settings) -> "Survey":
        async with Copy.running(project, settings) as copy:
            steady = await SteadyState.measure(workload := Workload(copy))
            vital = []
            for caller, callee in steady.links:
                if not all_ok(await workload.round()) and not all_ok(await workload.round()):
                    await copy.renew()
                    await warm_up(workload)
                injected = await Reset(caller=caller, service=callee).inject(copy)
                if not all_ok(await workload.round()):
                    vital.append((caller, callee))
                await injected.lift()
        return cls(project, settings, steady, vital)

    @property
    def services(self) -> list[str]:
        """Returns the services that keep running, beginning with those at which the workload enters."""
        entered = [service for service, _ in self.settings.entries if service in self.steady.running]
        return list(dict.fromkeys((*entered, *self.steady.running)))
