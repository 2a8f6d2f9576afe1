"""Progress by person and the postmortem's notes, over saved records of both formats."""

import csv
import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from markdown_it import MarkdownIt

from warroom.env_api.drills.choosing import choose_task, families
from warroom.env_api.drills.progress import Roster
from warroom.env_api.drills.record import Cause, Person, Record, Timing
from warroom.env_api.drills.records import Records
from warroom.env_api.drills.summaries import INDEX, Summaries
from warroom.faults.shop import SHOP
from warroom.harness.errors import Refused

FORMAT_1 = Path(__file__).parents[1] / "stored/format-1/drills"
OLD = "ce6e6c77250b48a5ab4787b5108bd6b7"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("WARROOM_DATA", str(tmp_path / "data"))
    return shutil.copytree(FORMAT_1, tmp_path / "data" / "drills")


def save(folder, minute, name, fault="poison_message", recovered_s=60, safe=True, **fields):
    record = Record(
        id=f"{minute:032x}",
        started_at=f"2027-02-01T00:{minute:02d}:00+00:00",
        task_id=f"fault:{fault}",
        seed=minute,
        live=True,
        ending="finished",
        score=0.9 if safe else 0.001,
        recovered=recovered_s is not None,
        safe=safe,
        causes=[Cause(name=fault)],
        responders=[],
        moments=[],
        people=[Person(name=name, role="commander")],
        timing=Timing(recovered=recovered_s),
    )
    (folder / f"{record.id}.drill.json").write_text(record.model_copy(update=fields).model_dump_json())


def progress_of(name):
    return Roster(Summaries(Records(), SHOP).complete().summaries, SHOP).progress(name)


def test_a_record_of_format_1_counts_and_is_left_as_it_was(folder):
    summaries = Summaries(Records(), SHOP)
    assert summaries.listing().untimed == 1
    summaries.complete()
    assert all((folder / each.name).read_bytes() == each.read_bytes() for each in FORMAT_1.iterdir())

    (folder / f"{OLD}.history.json").unlink()  # From now on the index has its times.
    old = progress_of("responder")
    assert (old.drills, old.solved, old.mean_score, old.trends[0].text) == (1, 1, 0.885, "3 steps")
    assert [each.title for each in old.families if each.drills] == ["Connections run out"]
    (folder / INDEX).write_text("{damaged")
    assert (progress_of("Responder").solved, progress_of("Responder").trends) == (1, [])


def test_a_running_server_sees_records_come_change_and_go(folder):
    summaries = Summaries(Records(), SHOP)
    summaries.listing()
    save(folder, 1, "First")
    assert [each.score for each in summaries.listing().summaries] == [0.9, 0.885]
    save(folder, 1, "First", safe=False)
    (folder / f"{OLD}.drill.json").unlink()
    assert [each.score for each in summaries.listing().summaries] == [0.001]


def test_the_trend_compares_recent_recoveries_with_earlier_ones_whatever_the_names_case(folder):
    for minute, recovered_s in enumerate((300, 200, None, 100, 80)):
        save(folder, minute, "ZOË" if minute % 2 else "Zoë", recovered_s=recovered_s)
    save(folder, 9, "Zoë", recovered_s=None, score=None, ending="abandoned", timing=None)
    person = progress_of("zoë")
    assert (person.name, person.drills, person.solved, person.unfinished) == ("Zoë", 5, 4, 1)
    [trend] = person.trends
    assert (trend.times, trend.direction, trend.text) == ([300, 200, 100, 80], "faster", "01:30, from 04:10")


def test_what_went_badly_is_practised_next_then_what_is_new_and_then_the_hardest_tier(folder):
    save(folder, 0, "First", "db_connection_leak")
    save(folder, 1, "First", "poison_message", safe=False)
    assert progress_of("First").next.link == "#/assigned/family=backlog&for=First"
    save(folder, 2, "First", "poison_message")
    assert progress_of("First").next.family == "writes_hang"
    for minute, family in enumerate(families(SHOP), 10):
        save(folder, minute, "First", choose_task(SHOP, None, str(family), 0).removeprefix("drawn:"))
    assert progress_of("First").next.task == [name for name, task in SHOP.tasks().items() if task.draw][-1]


def test_an_assigned_family_is_one_incident_for_each_seed():
    chosen = [choose_task(SHOP, None, "BACKLOG", seed) for seed in range(10)]
    assert chosen == [choose_task(SHOP, None, "backlog", seed) for seed in range(10)] and len(set(chosen)) > 1
    with pytest.raises(Refused, match=r"choose from: .*backlog"):
        choose_task(SHOP, None, "gremlins", 0)


def test_names_and_notes_stay_text_in_the_postmortem_the_csv_and_the_terminal(folder, server):
    name = '=cmd|"/c calc"!A1, [b]x\x1b[2J'
    old = json.loads((folder / f"{OLD}.drill.json").read_text())
    (folder / f"{OLD}.drill.json").write_text(json.dumps(old | {"responders": [name] * 3}))
    texts = ["@SUM(A1) <script>x</script> | [a](b) ![c](d)", "1. **b** _c_\n# d", "- e", "---", "```"]
    with httpx.Client(base_url=f"{server()}/drills", timeout=120) as http:
        for text in texts:
            for kind in ("factor", "action"):
                notes = http.post(f"/past/{OLD}/notes", json={"kind": kind, "text": text}).raise_for_status().json()
        http.post(f"/past/{OLD}/notes/{notes[1]['id']}/done", json={"done": True}).raise_for_status()
        http.post(f"/past/{OLD}/notes/{notes[-1]['id']}/remove").raise_for_status()
        assert "is gone" in http.post(f"/past/{OLD}/notes/{notes[-1]['id']}/remove").json()["detail"]
        for wrong, why in (({"text": " "}, "at least 1"), ({"text": "x" * 1001}, "1000"), ({"due": "soon"}, "due")):
            assert why in http.post(f"/past/{OLD}/notes", json={"kind": "action", "text": "x"} | wrong).json()["detail"]
        postmortem = http.get(f"/past/{OLD}").json()["postmortem"]
        exported = http.get("/progress.csv").raise_for_status().text

    amended = Record.model_validate_json((folder / f"{OLD}.drill.json").read_text())
    assert (amended.format, amended.score, len(amended.notes), len(amended.repair.lines)) == (2, 0.885, 9, 4)
    written = postmortem[postmortem.index("## Contributing factors") : postmortem.index("## Timeline")]
    cells = [each.children for each in MarkdownIt().enable("table").parse(written) if each.children]
    assert {part.type for parts in cells for part in parts} == {"text"}
    shown = ["".join(part.content for part in parts) for parts in cells]
    assert shown[1:6] == [" ".join(text.split()) for text in texts] and shown.count("done") == 1

    [row] = csv.DictReader(io.StringIO(exported))
    assert row["person"] == """'=cmd|"/c calc"!A1, [b]x [2J"""
    assert row["contributing_factors"].startswith("'@SUM(A1)") and "(done) | 1. **b**" in row["action_items"]
    assert (row["time_to_recover"], row["unit"], row["safe"], row["hints"]) == ("3", "steps", "true", "1")

    def progress(*arguments):
        command = [sys.executable, "-m", "warroom", "progress", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    assert progress("--csv") == exported
    printed = progress(name)
    assert "[b]x" in printed and "\x1b[2J" not in printed and "warroom drill --family writes_hang" in printed
