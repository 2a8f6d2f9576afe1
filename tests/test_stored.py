"""What users stored must open in every later release. The files under ``stored`` are never made anew."""

from pathlib import Path

from warroom import History
from warroom.agents.out_folder import merged_settings
from warroom.agents.results import read_rows
from warroom.env_api.drills.debrief import debrief
from warroom.env_api.drills.postmortem import postmortem
from warroom.env_api.drills.records import Records
from warroom.harness.grade import grade

FORMAT_1 = Path(__file__).parent / "stored" / "format-1"


def test_an_evaluation_of_format_1_opens_and_its_history_gets_the_same_grade():
    folder = FORMAT_1 / "evaluation"
    [row] = read_rows(folder / "results.csv")
    history = History.load(folder / row.history)
    assert (row.key, row.score, row.causes) == (("reference", "easy_1", 0), 0.8967, "bad_release")
    assert grade(history) == history.grade and history.grade.score == row.score
    assert merged_settings(folder / "settings.json", {})["runtime"] == "local"


def test_a_drill_of_format_1_opens_with_its_debrief(monkeypatch):
    monkeypatch.setenv("WARROOM_DATA", str(FORMAT_1))
    records = Records()
    [record], problems = records.all()
    text = postmortem(debrief(History.load(records.history_path(record.id)), record))
    assert not problems and "rollback payments 6.3.6" in text and "Hints cost 0.05" in text
