"""``warroom drill``: the same drill in the terminal."""

import asyncio
import re
from collections.abc import Iterator

import uvloop
from prompt_toolkit import PromptSession
from prompt_toolkit.application import run_in_terminal
from prompt_toolkit.application.current import set_app
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.styles import Style
from rich.console import Console
from rich.markdown import Markdown
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from warroom.env_api.drills.choosing import choose_task
from warroom.env_api.drills.completion import complete
from warroom.env_api.drills.debrief import debrief
from warroom.env_api.drills.drill import Drill, danger
from warroom.env_api.drills.postmortem import postmortem
from warroom.env_api.drills.records import Records
from warroom.env_api.drills.repair import play_reference
from warroom.env_api.drills.team import clean_name
from warroom.env_api.drills.wording import when
from warroom.env_api.session import Session
from warroom.faults.application import Application
from warroom.harness.errors import Refused, WrongMoment
from warroom.harness.language import places
from warroom.harness.pool import Pool
from warroom.harness.records.history import HINT_COST

OWN_COMMANDS = {
    "board": "The services and the alerts",
    "places": "The kinds of place that a diagnosis can point at",
    "hint": f"A hint, for {HINT_COST} of the score",
    "quit": "Leave without a score",
}
"""The terminal answers these commands itself, and none of them is a step."""
COLOURS = {"healthy": "green", "degraded": "yellow", "down": "red", "page": "red", "warning": "yellow"}


def _sanitized(text: str) -> str:
    """Returns the text with its control characters replaced, so that a log line cannot drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", text)


class Terminal(Completer):
    def __init__(self, drill: Drill, console: Console, who: str) -> None:
        self._drill, self._console, self._who = drill, console, who
        self._entries_read = 0
        self._prompt: PromptSession[str] = PromptSession(
            completer=self,
            bottom_toolbar=self._status_line,
            refresh_interval=0.5,
            style=Style.from_dict({"bottom-toolbar": "noreverse"}),
        )

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        line = document.text_before_cursor
        own = [(word, note) for word, note in OWN_COMMANDS.items() if word.startswith(line)]
        for word, note in complete(line, self._drill.episode).options + own:
            yield Completion(word, -len(document.get_word_before_cursor(WORD=True)), display_meta=note)

    def _status_line(self) -> StyleAndTextTuples:
        episode = self._drill.episode
        seen, rules = episode.observation, episode.history.rules
        used = len(episode.history.ticks)
        limit = when(rules.max_ticks, True) if episode.live else rules.max_steps
        failing = episode.target.last_tick.error_share
        services = [(f"ansi{COLOURS[each.status]}", f" {each.name}") for each in seen.services_status]
        asked = [("ansicyan", "  update wanted")] if self._drill.stakeholders.waiting else []
        return [("bold", f"{when(used, episode.live)}/{limit}  {failing:.0%} fail "), *services, *asked]

    def _print_requests(self) -> None:
        for entry in self._drill.feed[self._entries_read :]:
            if entry.kind == "request":
                self._print(f"{entry.who}: {entry.output} Answer with: report TEXT", "cyan")
        self._entries_read = len(self._drill.feed)

    def _print(self, text: str, style: str = "") -> None:
        self._console.print(Text(_sanitized(text), style), soft_wrap=True)

    def _board(self) -> None:
        seen = self._drill.episode.observation
        table = Table("service", "status", "errors", "latency", "instances", "version", box=None, header_style="dim")
        for each in seen.services_status:
            errors = "" if each.error_rate is None else f"{each.error_rate:.0%}"
            latency = "" if each.latency_ms is None else f"{each.latency_ms:.1f} ms"
            status = Text(each.status, COLOURS[each.status])
            table.add_row(each.name, status, errors, latency, str(each.replicas), each.version)
        self._console.print(table)
        for alert in seen.alerts:
            self._print(f" {alert.alert_id}  {alert.message.partition(': ')[0]}", COLOURS[alert.severity])

    async def _execute(self, line: str) -> None:
        drill = self._drill
        word = line.partition(" ")[0]
        if word.lower() == "board":
            self._board()
        elif word.lower() == "places":
            self._print(places.help_text(drill.episode.target.topology))
        elif word.lower() == "hint":
            self._print((await drill.hint(self._who)).output, "magenta")
        elif await self._confirm(line):
            entry = await drill.act(line, self._who)
            if entry.output:
                self._print(entry.output)
            if entry.error:
                self._print(entry.error, "red")
        else:
            self._print("Not done.", "dim")
        self._print_requests()

    async def _confirm(self, line: str) -> bool:
        """Returns whether to go on with the line. The person is asked only if it is dangerous."""
        why = danger(line, self._drill.session.application)
        if not why:
            return True
        answer = await self._ask(f"That means {why}. Go on? [y/N] ")
        return answer.lower() in ("y", "yes")

    async def _ask(self, question: str) -> str:
        try:
            return (await self._prompt.prompt_async(question)).strip()
        except KeyboardInterrupt:
            return ""

    async def _run_clock(self) -> None:
        while not self._drill.over:
            await self._drill.pass_second()
            if self._prompt.app.is_running and len(self._drill.feed) > self._entries_read:
                with set_app(self._prompt.app):  # It prints above the line that is being typed.
                    await run_in_terminal(self._print_requests)
        if self._prompt.app.is_running and not self._prompt.app.is_done:
            self._prompt.app.exit(result="")

    async def run(self) -> None:
        """Returns when the drill is over, or was left."""
        self._console.print(Panel(Text(_sanitized(self._drill.episode.observation.briefing)), border_style="red"))
        self._board()
        price = "Time counts, and looking is free." if self._drill.episode.live else "Each command costs a step."
        self._print(f"\n{price} Tab completes, and help lists the commands. End with: done PLACE...", "dim")
        self._print(f"Also: {', '.join(OWN_COMMANDS)}. A hint costs {HINT_COST}.\n", "dim")
        clock = asyncio.create_task(self._run_clock())
        try:
            while not self._drill.over and (line := await self._ask("on-call> ")).lower() not in ("quit", "exit"):
                try:
                    if line:
                        await self._execute(line)
                except (Refused, WrongMoment) as refusal:
                    self._print(str(refusal), "red")
        except EOFError:
            pass
        finally:
            clock.cancel()
            await asyncio.wait([clock])


async def _drill(application: Application, task: str, seed: int | None, live: bool, who: str, pool: Pool) -> None:
    console, records, session = Console(highlight=False), Records(), Session(application, pool, files_too=True)
    with console.status("Starting a stack, and breaking it"):
        await session.reset({"task_id": task, "seed": seed}, live=live)
    played = Drill(session, records)
    played.team.visit(who, running=True)
    await Terminal(played, console, who).run()
    await session.close()
    record = played.record("abandoned")
    try:
        if played.faults:
            with console.status("Playing the reference repair"):
                record.repair = await play_reference(
                    application, pool, played.history.options, played.faults, files_too=True
                )
        console.print(Markdown(_sanitized(postmortem(debrief(played.history, application, record)))))
    finally:
        try:
            await played.end(record)
        except OSError as error:
            raise Refused(f"cannot save the drill in {records.folder}: {error.strerror}; set WARROOM_DATA") from None
    console.print(Text(f"\nSaved as {records.history_path(record.id)}", "dim"), soft_wrap=True)


def drill(
    application: Application,
    task: str | None,
    family: str | None,
    seed: int | None,
    live: bool,
    name: str,
    runtime: str,
) -> None:
    chosen, who = choose_task(application, task, family, seed), clean_name(name) or "Responder"

    async def main() -> None:
        pool = application.pool(runtime)
        try:
            await _drill(application, chosen, seed, live, who, pool)
        finally:
            await pool.close()

    uvloop.run(main())
