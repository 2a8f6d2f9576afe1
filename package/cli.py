"""The ``warroom`` command. Each subcommand imports what it needs, so that ``--help`` loads next to nothing."""

import json
import sys
from collections.abc import Iterable
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from warroom import train_cli
from warroom.command import Runtime, RuntimeName, command, complain
from warroom.harness.errors import HarnessError, Refused

if TYPE_CHECKING:
    from warroom.agents.evaluation.prices import Price
    from warroom.agents.evaluation.results import Row
    from warroom.harness.records.options import Options

app = typer.Typer(
    help="Break a real payments stack, let an agent or an engineer repair it, and score what customers got.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


app.add_typer(train_cli.app, name="train")


class Standing(StrEnum):
    LOCAL = "local"
    COMPOSE = "compose"


class Framework(StrEnum):
    HARBOR = "harbor"


class LogFormat(StrEnum):
    LINE = "line"
    JSON = "json"


TASK_HELP = "A task's id, fault:NAME, or a task file's path."
EVAL_TASKS, EVAL_SEEDS = "easy,medium,hard", "0-9"
Prices = Annotated[
    list[str] | None, Option(metavar="NAME=IN,OUT[,CACHED]", help="What a million tokens of an agent or a model cost.")
]
Port = Annotated[int, Option(envvar="PORT", min=0, max=65535, help="The server's port.")]
Seed = Annotated[int | None, Option(help="Fixes the incident. Default: a random one.")]
Seeds = Annotated[str, Option(help="Numbers and ranges, such as 0-49,99.")]
ServerUrl = Annotated[str | None, Option(help="The server that holds the standing stack. Default: this machine's.")]
TargetFile = Annotated[
    Path | None, Option(metavar="FILE", help="Play on copies of this compose application, in place of the shop.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Split = Annotated[str, Option(help="The faults that a drawn task draws on: all, train or test.")]
Rewards = Annotated[str, Option(help="What a step pays: score, shaped or final.")]
Oversight = Annotated[bool, Option("--oversight", help="Risky actions need the manager's approval.")]
Drift = Annotated[bool, Option("--drift", help="Log and metric fields are renamed in mid-episode.")]
Curriculum = Annotated[bool, Option("--curriculum", help="Incidents get harder as the rolling score rises.")]
LevelNumber = Annotated[int | None, Option("--level", help="Play at this level of the curriculum, from 0 to 4.")]


def _options(split: str, rewards: str, oversight: bool, drift: bool, curriculum: bool, **more: object) -> "Options":
    from warroom.harness.records.options import Options

    modes = {"enable_oversight": oversight, "enable_schema_drift": drift, "enable_curriculum": curriculum}
    return Options.parse({"split": split.lower(), "rewards": rewards.lower(), **modes, **more})


def _table(rows: Iterable[dict[str, Any]]) -> None:
    from rich.console import Console
    from rich.table import Table

    rows = list(rows)
    table = Table(*rows[0], box=None, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*(json.dumps(cell) if isinstance(cell, bool) else str(cell) for cell in row.values()))
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 250).print(table)


def _listing(rows: list[dict[str, Any]], as_json: bool, *columns: str) -> None:
    if as_json:
        print(json.dumps(rows, indent=2))
    else:
        _table({name: row[name] for name in columns} for row in rows)


def _summarise(rows: list["Row"], prices: dict[str, "Price"], out: Path) -> None:
    from warroom.agents.evaluation import report, summary

    if rows:
        _table(summary.table(rows))
    print(*summary.agent_lines(rows, prices), f"Report: {out / report.REPORT}", sep="\n")
    for problem in summary.problems(rows):
        complain(problem)


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"warroom {version('warroom')}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[bool, Option("--version", callback=_version, is_eager=True, help="Print the version.")] = False,
) -> None:
    pass


@app.command()
def up(
    port: Port = 7860,
    host: Annotated[str, Option(help="Any address but loopback needs WARROOM_TOKEN or --open.")] = "127.0.0.1",
    open_access: Annotated[bool, Option("--open", help="Serve anyone who can reach the port, with no token.")] = False,
    runtime: Runtime = RuntimeName.LOCAL,
    max_sessions: Annotated[int, Option(min=1, help="Episodes held at once.")] = 8,
    standing: Annotated[Standing | None, Option(help="Also keep a standing stack, for inject and heal.")] = None,
    target: TargetFile = None,
) -> None:
    """Serve the API and the web war room until Ctrl-C."""
    from warroom.env_api.library import application_at
    from warroom.env_api.server.serve import serve

    serve(
        application_at(target),
        host=host,
        port=port,
        open_access=open_access,
        runtime=runtime.value,
        max_sessions=max_sessions,
        standing=standing.value if standing else None,
    )


@app.command()
def run(
    task: Annotated[str | None, Argument(help=f"{TASK_HELP} Default: easy_0, or incident on a target.")] = None,
    seed: Seed = None,
    agent: Annotated[str, Option(help="reference, runbook, llm, a blind agent, or module:callable.")] = "reference",
    runtime: Runtime = RuntimeName.LOCAL,
    url: Annotated[str | None, Option(help="Play at this server, on its runtime.")] = None,
    out: Annotated[Path, Option(help="The folder for the history.")] = Path("runs"),
    log_format: Annotated[LogFormat, Option(case_sensitive=False, help="How steps are printed.")] = LogFormat.LINE,
    split: Split = "all",
    rewards: Rewards = "score",
    oversight: Oversight = False,
    drift: Drift = False,
    curriculum: Curriculum = False,
    level: LevelNumber = None,
    target: TargetFile = None,
) -> None:
    """Play one episode, print its steps and grade, and save its history."""
    from warroom.agents.clients import HttpClient, LocalClient
    from warroom.agents.roster import find_agent
    from warroom.agents.transcript import play_aloud
    from warroom.env_api.library import application_at
    from warroom.harness.grading.verdict import verdict

    task = task or ("incident" if target else "easy_0")
    options = _options(split, rewards, oversight, drift, curriculum, level=level, task_id=task, seed=seed)
    as_json = log_format is LogFormat.JSON
    player, application = find_agent(agent), application_at(target)
    client = HttpClient(url, application) if url else LocalClient(runtime.value, application)
    played, path = play_aloud(player, client, options, as_json, out)
    aside = sys.stderr if as_json else sys.stdout
    if played.crash:
        complain(played.crash)
    if played.history.failure:
        complain(played.history.failure)
    else:
        print(verdict(played.grade), file=aside)
    if played.usage.prompt_tokens:
        print(f"Tokens: {played.usage.prompt_tokens} in, {played.usage.completion_tokens} out", file=aside)
    print(f"History: {path}", file=aside)
    raise typer.Exit(1 if played.grade.score is None or played.crash else 0)


@app.command("eval")
def evaluate(
    out: Annotated[Path, Option(help="The folder for results.csv, the histories and report.html.")],
    agents: Annotated[str, Option(help="Agents, separated by commas.")] = "reference",
    tasks: Annotated[str | None, Option(help=f"Tasks or task files, with commas. Default: {EVAL_TASKS}.")] = None,
    seeds: Annotated[str | None, Option(help=f"Numbers and ranges, such as 0-49,99. Default: {EVAL_SEEDS}.")] = None,
    suite: Annotated[str | None, Option(help="A frozen list of tasks and seeds, such as core.")] = None,
    repeats: Annotated[int, Option(min=1, max=1000, help="Tries at each incident, for pass@k and pass^k.")] = 1,
    price: Prices = None,
    jobs: Annotated[int | None, Option(min=1, max=4096, help="Episodes at once. Default: 3 for 2 cores.")] = None,
    runtime: Runtime = RuntimeName.LOCAL,
    ray: Annotated[str | None, Option(metavar="ADDRESS", help="Play on this Ray cluster.")] = None,
    timeout: Annotated[int, Option(min=1, max=10**6, help="Seconds that an agent may take for one episode.")] = 3600,
    split: Split = "all",
    rewards: Rewards = "score",
    oversight: Oversight = False,
    drift: Drift = False,
    curriculum: Curriculum = False,
    level: LevelNumber = None,
) -> None:
    """Play many episodes and write a report. Run again, it resumes."""
    from warroom.agents.evaluation import runner
    from warroom.agents.evaluation.plan import Plan
    from warroom.agents.evaluation.prices import parse_prices
    from warroom.agents.evaluation.results import agents_in

    options = _options(split, rewards, oversight, drift, curriculum, level=level)
    if suite is None:
        tasks, seeds = EVAL_TASKS if tasks is None else tasks, EVAL_SEEDS if seeds is None else seeds
        plan = Plan.parse(agents, tasks, seeds, runtime.value, options)
    elif tasks is None and seeds is None:
        plan = Plan.of_suite(agents, suite, runtime.value, options)
    else:
        raise Refused("a suite has its own tasks and seeds; leave out --tasks and --seeds, or --suite")
    plan = replace(plan, repeats=repeats)
    prices = parse_prices(price or (), dict.fromkeys((*plan.agents, *agents_in(out))))
    rows = runner.evaluate(plan, out, jobs=jobs, ray_address=ray, deadline_s=timeout, prices=prices)
    _summarise(rows, prices, out)
    failed = any(row.status == "error" for row in rows) or all(row.score is None for row in rows)
    raise typer.Exit(1 if failed else 0)


@app.command("report")
def make_report(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Folders that eval wrote, in any release.")],
    out: Annotated[Path, Option(help="The folder for report.html and the episodes' pages.")] = Path("runs/report"),
    price: Prices = None,
) -> None:
    """Build one report from the folders of evaluations. It plays nothing."""
    from warroom.agents.evaluation import merging, report
    from warroom.agents.evaluation.prices import parse_prices

    rows, settings = merging.merge(folders, out)
    prices = parse_prices(price or (), dict.fromkeys(row.agent for row in rows))
    out.mkdir(parents=True, exist_ok=True)
    if unread := report.write_pages(out, rows):
        complain(f"{len(unread)} episodes have no page, such as this one: {unread[0]}")
    report.write(out, rows, settings, prices)
    _summarise(rows, prices, out)


@app.command()
def export(
    framework: Annotated[Framework, Argument(case_sensitive=False, help="Whose format to write.")],
    out: Annotated[Path, Option(help="An empty folder for the tasks.")],
    suite: Annotated[str, Option(help="The suite to export.")] = "core",
    image: Annotated[str, Option(help="The server's image, as built from Warroom's Dockerfile.")] = "warroom",
    limit: Annotated[int | None, Option(min=1, help="Export only this many of its first incidents.")] = None,
) -> None:
    """Write a suite as tasks for Harbor. Each incident is played once, for its solution."""
    from warroom.agents.evaluation.suites import find_suite
    from warroom.agents.harbor import export

    for line in export.export(find_suite(suite), out, image, limit):
        print(line, flush=True)


@app.command()
def tasks(as_json: AsJson = False) -> None:
    """List the tasks."""
    from warroom.faults.tasks import tasks

    rows = [task.model_dump() for task in tasks().values()]
    _listing(rows, as_json, "task_id", "tier", "max_steps", "description")


@app.command()
def faults(as_json: AsJson = False) -> None:
    """List the faults. Spoilers, for anyone who means to drill."""
    from warroom.faults.registry import faults

    rows = [
        {name: getattr(fault, name) for name in ("name", "restart_cures", "targets", "source")}
        | {"family": str(fault.family), "split": fault.family.split, "description": fault.summary()}
        for fault in faults().values()
    ]
    _listing(rows, as_json, "name", "family", "split", "restart_cures", "description")


@app.command()
def replay(
    file: Annotated[Path, Argument(help="A saved history.")],
    rerun: Annotated[bool, Option("--rerun", help="Play its actions on a new stack, and compare.")] = False,
    runtime: Annotated[RuntimeName | None, Option(help="For --rerun. Default: the history's own.")] = None,
    as_json: AsJson = False,
) -> None:
    """Grade a saved history again. Exits with 1 if the grade differs. One of an older catalogue keeps its grade."""
    from warroom.faults.version import CATALOGUE_VERSION
    from warroom.harness.grading.grade import grade
    from warroom.harness.grading.verdict import differences, verdict
    from warroom.harness.records.history import History

    history = History.load(file)
    if history.catalogue_version != CATALOGUE_VERSION and history.grade and not rerun:
        print(history.grade.model_dump_json(indent=2) if as_json else verdict(history.grade))
        note = f"This is the saved grade, by the rules of catalogue version {history.catalogue_version}."
        print(note, file=sys.stderr if as_json else sys.stdout)
        return
    played = history
    if rerun:
        from warroom.agents import replay

        played = replay.rerun(history, runtime.value if runtime else None)
    graded = grade(played)
    print(graded.model_dump_json(indent=2) if as_json else verdict(graded))
    if changed := differences(history.grade or grade(history), graded):
        complain(f"this differs from the saved grade: {'; '.join(changed)}")
        raise typer.Exit(1)
    print("This agrees with the saved grade.", file=sys.stderr if as_json else sys.stdout)


@app.command()
def check(
    task: Annotated[str, Argument(help="A fault's name, a task's id, or a task file's path.")],
    seeds: Seeds = "0-2",
    runtime: Runtime = RuntimeName.LOCAL,
) -> None:
    """Run the conformance suite on a fault or a task."""
    from warroom.agents.conformance import suite
    from warroom.agents.evaluation.plan import parse_seeds
    from warroom.faults.registry import broken_plug_ins, faults

    task_id = f"fault:{task}" if task.lower().partition("@")[0] in {*faults(), *broken_plug_ins()} else task
    failed = False
    for seed in parse_seeds(seeds):
        problems = suite.check(task_id, seed, runtime.value)
        print(f"{task_id} seed {seed}: {'FAILED' if problems else 'ok'}", *problems, sep="\n  ", flush=True)
        if problems:
            failed = True
    raise typer.Exit(1 if failed else 0)


@app.command()
def corpus(
    workers: Annotated[int, Option(min=1, max=256, help="How many candidates are tried at once.")] = 2,
    afresh: Annotated[bool, Option(help="Try every candidate again, and not only the new and the changed.")] = False,
) -> None:
    """Rebuild the corpus of generated defects, from which the expert task draws."""
    from warroom.agents.conformance.corpus import build

    for defect, rejection in build(workers, afresh=afresh):
        print(f"{defect.id} {defect.name}: {rejection or 'kept'}", flush=True)


@app.command()
def drill(
    task: Annotated[str | None, Argument(help=f"{TASK_HELP} Default: a surprise.")] = None,
    seed: Seed = None,
    live: Annotated[bool, Option("--live/--steps", help="Time passes by the clock, or only when you act.")] = True,
    family: Annotated[str | None, Option(help="In place of a task: any one fault of this family.")] = None,
    name: Annotated[str, Option(envvar="WARROOM_NAME", help="Whose progress the drill counts towards.")] = "Responder",
    runtime: Runtime = RuntimeName.LOCAL,
    target: TargetFile = None,
) -> None:
    """Take an on-call drill in the terminal."""
    from warroom.env_api.drills.terminal import drill
    from warroom.env_api.library import application_at

    drill(application_at(target), task, family, seed, live, name, runtime.value)


@app.command()
def progress(
    name: Annotated[str | None, Argument(help="One person, in full. Default: everyone.")] = None,
    as_csv: Annotated[bool, Option("--csv", help="Print a row for each drill of each person.")] = False,
    as_json: AsJson = False,
    url: Annotated[str, Option(envvar="WARROOM_URL", help="The server that a link opens.")] = "http://localhost:7860",
) -> None:
    """Show who has practised what in drills, how fast they recover, and what to practise next."""
    from warroom.env_api.drills.progress_text import show
    from warroom.faults.shop import SHOP

    if as_csv and as_json:
        raise Refused("give --csv or --json, not both")
    for problem in show(SHOP, name, "csv" if as_csv else "json" if as_json else "table", url):
        complain(problem)


@app.command()
def chaos(
    out: Annotated[Path, Option(help="The folder for report.html, junit.xml and findings.json.")],
    files: Annotated[
        list[Path] | None, Argument(metavar="[COMPOSE_FILE]...", help="Default: this folder's, with its override.")
    ] = None,
    get: Annotated[list[str] | None, Option(metavar="SERVICE:PORT/PATH", help="A request of the workload.")] = None,
    config: Annotated[Path | None, Option(help="Default: warroom.yaml beside the compose file.")] = None,
    experiment: Annotated[list[str] | None, Option(metavar="ID_OR_FILE", help="Run only this experiment.")] = None,
    baseline: Annotated[Path | None, Option(help="An earlier findings.json, whose findings are accepted.")] = None,
) -> None:
    """Try every fault on a copy of your own compose application. Exits with 1 if something new breaks."""
    import asyncio
    import signal

    from warroom.agents.experiments.report import REPORT
    from warroom.agents.experiments.run import Arguments, Run

    arguments = Arguments(out, files or (), get or (), config, experiment or (), baseline)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A job that CI ends still gets its report.
    findings = asyncio.run(Run(arguments).play())
    verdicts = findings.experiments
    print(
        f"Experiments: {len(verdicts)}. With a finding: {sum(bool(each.findings) for each in verdicts)}. "
        f"New: {sum(bool(each.new) for each in verdicts)}. "
        f"Inconclusive: {sum(each.is_inconclusive for each in verdicts)}.\nReport: {out / REPORT}"
    )
    raise typer.Exit(0 if findings.passes else 1)


@app.command()
def inject(
    fault: Annotated[str, Argument(help="A fault's name, or NAME@SERVICE.")],
    seed: Seed = None,
    url: ServerUrl = None,
    service: Annotated[str | None, Option(help="For a fault on a container, or the callee of a link.")] = None,
    caller: Annotated[str | None, Option(help="For a fault on a link.")] = None,
    duration_s: Annotated[float | None, Option(help="Lift it after this long. Default: 900.")] = None,
    share: Annotated[float | None, Option(help="The share of a link's requests that meet it.")] = None,
    first: Annotated[int | None, Option(help="Only so many of a link's requests meet it.")] = None,
    delay_ms: Annotated[int | None, Option(help="For delay.")] = None,
    status: Annotated[int | None, Option(help="For http_error.")] = None,
    cpus: Annotated[float | None, Option(help="For cpu.")] = None,
    memory_mb: Annotated[int | None, Option(help="For memory.")] = None,
) -> None:
    """Break the standing stack. The options from --service on need a server with a --target."""
    from warroom.agents import chaos

    aim = {"service": service, "caller": caller, "duration_s": duration_s, "share": share, "first": first}
    amounts = {"delay_ms": delay_ms, "status": status, "cpus": cpus, "memory_mb": memory_mb}
    print(json.dumps(chaos.inject(fault, url, seed, **aim, **amounts), indent=2))


@app.command()
def heal(url: ServerUrl = None) -> None:
    """Restore the standing stack. Exits with 1 if it is not healthy afterwards."""
    from warroom.agents import chaos

    print(json.dumps(chaos.heal(url=url), indent=2))


@app.command()
def mcp(
    task: Annotated[str, Argument(help=TASK_HELP)] = "easy",
    seed: Seed = None,
    runtime: Runtime = RuntimeName.LOCAL,
    out: Annotated[Path, Option(help="The folder for the history.")] = Path("runs"),
    split: Split = "all",
    oversight: Oversight = False,
    drift: Drift = False,
) -> None:
    """Serve one episode as an MCP server on stdio."""
    from warroom.env_api.mcp import serve
    from warroom.faults.shop import SHOP

    serve(SHOP, _options(split, "score", oversight, drift, False, task_id=task, seed=seed), runtime.value, out)


@app.command()
def doctor(runtime: Runtime = RuntimeName.LOCAL, port: Port = 7860) -> None:
    """Check that this machine can run episodes."""
    from warroom.env_api.doctor import examine

    failed = False
    for found in examine(runtime.value, port):
        if found.passed:
            mark = "ok"
        elif found.needed:
            mark, failed = "FAIL", True
        else:
            mark = "note"
        print(f"{mark:<6}{found.subject:<11}{found.detail}", flush=True)
    raise typer.Exit(1 if failed else 0)


@app.command()
def clean() -> None:
    """Remove what a killed run left. Stacks in use are left alone."""
    from docker.errors import DockerException

    from warroom.harness.runtimes import docker, folders
    from warroom.harness.targets.compose import leftovers as copies

    removed: list[object] = []
    try:
        removed += docker.remove_abandoned()
        removed += copies.remove_abandoned()
    except (DockerException, HarnessError, OSError) as error:
        print(f"Docker was not searched: {error}")
    removed += folders.remove_abandoned()
    print("\n".join(f"Removed {each}" for each in removed) or "Nothing was left behind.")


def main() -> None:
    with command():
        app(prog_name="warroom")
