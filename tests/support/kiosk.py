"""A target with no stack: a till that asks a printer for each receipt. It shows what a second target has to supply."""

from dataclasses import dataclass
from types import SimpleNamespace

from warroom import ActionType, Family, Fault
from warroom.faults.application import Application, Draw
from warroom.faults.tasks import Task
from warroom.faults.version import CATALOGUE_VERSION
from warroom.harness.episode.incident import Incident, Staged
from warroom.harness.records.history import Level, Request, Rules
from warroom.harness.records.topology import DOWN, AlertRule, Service, Topology
from warroom.harness.target import TICK_S, Result, Target, no_outage

TOPOLOGY = Topology(
    title="a ticket kiosk",
    wiring="the till asks the printer for each receipt.",
    services=(Service("till", calls=("printer",)), Service("printer", aliases=("lp0",))),
    actions=("query_metrics", "inspect_alert", "help", "restart_service", "noop", "declare_healthy"),
    alert_rules=(AlertRule("ServiceDown", "page", ("till", "printer"), DOWN, 0, "instances that do not answer"),),
    charts={"errors": (("till", "error_rate"),)},
)


@dataclass(frozen=True)
class Instance:
    name: str
    weight: int = 1
    version: str = ""


async def restart_service(context, service):
    context.target.down.discard(service)
    return Result(f"Restarted {service}.", changed=True)


class Kiosk(Target):
    topology = TOPOLOGY
    now_s = 0

    def __init__(self):
        super().__init__()
        self.handlers = {ActionType.RESTART_SERVICE: restart_service}
        self.down = set()

    def instances(self, service):
        return [Instance(service)]

    def open_tick(self):
        self.now_s += TICK_S
        return SimpleNamespace(outage=no_outage, finish=self._sell)

    async def _sell(self):
        sale = Request("sale", 1, "failed", 503, 1) if self.down else Request("sale", 1, "ok", 200, 1)
        signals = {name: {DOWN: float(name in self.down)} for name in TOPOLOGY.by_name}
        signals["till"]["error_rate"] = float(bool(self.down))
        return self.measured([sale], signals, {})

    async def restart(self):
        pass

    async def close(self):
        pass


class PaperJam(Fault):
    """Paper jammed the printer."""

    name = "paper_jam"
    family = Family.WRITES_FAIL
    source = "A test"
    hints = ("What is down?", "The {target} is.", "Restart it.")
    targets = ("printer",)

    async def inject(self, kiosk, rng):
        kiosk.down.add(self.target)

    @classmethod
    def runbook(cls, desk):
        return desk.alerting("ServiceDown", "printer") and desk.do("restart printer")

    def trap(self, desk):
        desk.do("restart till")


class KioskApplication(Application):
    topology = TOPOLOGY

    async def start(self, runtime):
        return Kiosk()

    def faults(self):
        return {PaperJam.name: PaperJam}

    def tasks(self):
        return {"jam": Task(task_id="jam", max_steps=10, draw=1)}

    def draw(self, options, level=Level(), *, files_too=False, live=False):
        task, fault = self.find_task(options.task_id or "jam"), PaperJam("printer")
        options = options.model_copy(update={"task_id": task.task_id, "seed": options.seed or 0})

        async def stage(staging):
            await fault.inject(staging.target, None)
            return Staged()

        rules = Rules(max_steps=task.max_steps, causes=[fault.name], par=1, ticks_per_step=60 if live else 1)
        incident = Incident(task.task_id, options, level, rules, CATALOGUE_VERSION, list(self.faults()), stage)
        return Draw([fault], incident)


KIOSK = KioskApplication()
