"""The shop as an application: its target, with the fault catalogue and the tasks."""

from collections.abc import Mapping, Sequence
from random import Random

from warroom.faults import registry, tasks
from warroom.faults.application import Application, Draw
from warroom.faults.draw import draw, inject
from warroom.faults.fault import Fault
from warroom.faults.generated import fault as generated
from warroom.faults.places import Places
from warroom.faults.tasks import Task, choices, goes_with
from warroom.harness.episode.incident import AddedFault, Staging
from warroom.harness.errors import Refused
from warroom.harness.records.history import Level
from warroom.harness.records.options import Options
from warroom.harness.runtimes.choice import runtime_named
from warroom.harness.targets.shop.shop import Shop
from warroom.harness.targets.shop.topology import TOPOLOGY


class ShopApplication(Application):
    topology = TOPOLOGY

    async def start(self, runtime: str) -> Shop:
        return await Shop.start(runtime_named(runtime))

    def faults(self) -> Mapping[str, type[Fault]]:
        return registry.faults()

    def cause(self, name: str) -> type[Fault] | None:
        return super().cause(name) or generated.named(name)

    def tasks(self) -> Mapping[str, Task]:
        return tasks.tasks()

    def find_task(self, task_id: str, *, files_too: bool = False) -> Task:
        return tasks.find_task(task_id, files_too=files_too)

    def draw(self, options: Options, level: Level = Level(), *, files_too: bool = False, live: bool = False) -> Draw:
        return draw(options, level, files_too=files_too, live=live)

    def addition(self, entry: str, present: Sequence[Fault], rng: Random) -> tuple[Fault, AddedFault[Shop]]:
        fitting = [fault for fault in choices(entry) if goes_with(fault, present)]
        if not fitting:
            raise Refused(f"{entry} touches something that a fault of this incident touches too")
        fault = rng.choice(fitting)

        async def add(staging: Staging[Shop]) -> Places:
            await fault.set_scene(staging.target.stack, rng)
            return await inject(fault, staging, rng)

        return fault, AddedFault(fault.name, fault.par, fault.ticket, fault.unsafe_until_repaired, add)


SHOP = ShopApplication()
