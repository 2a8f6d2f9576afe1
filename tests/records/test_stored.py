"""What users stored must open in every later release. The files under ``stored`` are never made anew."""

import json
import subprocess
import sys
from pathlib import Path

from warroom import History
from warroom.agents.evaluation.out_folder import merged_settings
from warroom.agents.evaluation.results import read_rows
from warroom.env_api.drills.debrief import debrief
from warroom.env_api.drills.postmortem import postmortem
from warroom.env_api.drills.records import Records
from warroom.faults.shop import SHOP

FORMAT_1 = Path(__file__).parents[1] / "stored" / "format-1"


def test_an_evaluation_of_format_1_opens_and_its_history_keeps_its_grade():
    folder = FORMAT_1 / "evaluation"
    [row] = read_rows(folder / "results.csv")
    history = History.load(folder / row.history)
    assert (row.key, row.score, row.causes) == (("reference", "easy_1", 0, 0), 0.8967, "bad_release")
    assert history.grade.score == row.score
    assert history.model_dump(mode="json", exclude_unset=True) == json.loads((folder / row.history).read_text())
    replayed = subprocess.run([sys.executable, "-m", "warroom", "replay", folder / row.history], capture_output=True)
    assert replayed.returncode == 0 and b"0.897" in replayed.stdout and b"catalogue version 1" in replayed.stdout
    assert merged_settings(folder / "settings.json", {})["runtime"] == "local"


def test_a_drill_of_format_1_opens_with_its_debrief(monkeypatch):
    monkeypatch.setenv("WARROOM_DATA", str(FORMAT_1))
    records = Records()
    [record] = map(records.load, records.versions())
    text = postmortem(debrief(History.load(records.history_path(record.id)), SHOP, record))
    assert "rollback payments 6.3.6" in text and "Hints cost 0.05" in text
