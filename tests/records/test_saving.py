"""Stored files of earlier formats open, and small ones that would take gigabytes to read are refused."""

import json
from pathlib import Path

import httpx
import pytest
from pydantic import BaseModel, ValidationError

from warroom import History, Refused
from warroom.env_api.drills.record import Record
from warroom.faults.tasks import read_task
from warroom.harness.records import bounded
from warroom.harness.records.saving import parse, read_at_most

STORED = next((Path(__file__).parents[1] / "stored/format-1/drills").glob("*.history.json"))
MANY = 5_000
KEYS = dict.fromkeys(map(str, range(MANY)), "x")


@pytest.mark.parametrize(
    ("model", "fields"),
    [
        (History, {"steps": [{}] * MANY}),
        (History, {"steps": [{"observation": {"alerts": [{}] * MANY}}]}),
        (History, {"ticks": [{"requests": [{}] * MANY, "resources": KEYS}]}),
        (History, {"ticks": [{"requests": [KEYS]}]}),
        (History, {"options": KEYS}),
        (History, KEYS),
        (Record, {"moments": [{}] * MANY, "repair": {"lines": [[]] * MANY}}),
    ],
)
def test_mistakes_are_not_collected_without_end(model, fields):
    with pytest.raises(ValidationError) as caught:
        bounded.validator(model).validate_python(fields)
    assert caught.value.error_count() < 30


def test_every_format_up_to_the_current_one_opens():
    class Note(BaseModel):
        format: int = 2

    assert [parse(Note, b'{"format": %d}' % number, "it").format for number in (1, 2)] == [1, 2]
    for number, why in ((3, "upgrade Warroom"), (0, "damaged"), (True, "damaged"), ("1", "damaged"), ([], "damaged")):
        with pytest.raises(Refused, match=why):
            parse(Note, json.dumps({"format": number}).encode(), "it")


def test_brackets_in_a_responders_text_are_not_taken_for_objects():
    history = History.load(STORED)
    history.filed = ["\\", '"' + "{[" * 400_000]
    assert parse(History, history.model_dump_json().encode(), "it") == history


def test_a_sound_file_is_read_as_pydantic_would_read_it():
    assert bounded.validator(History).validate_python(History.load(STORED).model_dump()) == History.load(STORED)


def test_endless_and_dense_files_are_refused_unread(tmp_path):
    with pytest.raises(Refused, match="too large"):
        read_at_most(Path("/dev/zero"), 1000)
    with pytest.raises(Refused, match="too many objects"):
        parse(History, b'{"format":1,"lookups":[' + b"{}," * 1_000_000 + b"{}]}", "it")
    lists = "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40))
    (tmp_path / "task.yaml").write_text(f"a0: &a0 x\n{lists}tier: *a40\n")
    with pytest.raises(Refused, match="aliases"):
        read_task(tmp_path / "task.yaml")


def test_the_viewer_refuses_damaged_uploads_and_then_opens_a_sound_one(server):
    url, sound = f"{server()}/drills/viewer", json.loads(STORED.read_bytes())
    step = sound["steps"][0]
    deep = json.loads("[" * 400 + "]" * 400)
    for upload, why in (
        ({"format": 1, "steps": [{}] * 330_000}, "is damaged"),
        (sound | {"steps": [step | {"observation": {}}] * 1001}, "1,001 steps"),
        (sound | {"rules": sound["rules"] | {"causes": ["x"] * 101}}, "101 causes"),
        (sound | {"agent": "_* " * 400_000}, "at most 1000000 characters"),
        (sound | {"steps": [step | {"action": "* " * 60_000}]}, "characters in one action"),
        (sound | {"ticks": [sound["ticks"][0] | {"paging": ["x"] * 9000}]}, "characters of alerts"),
        (sound | {"steps": [step | {"action": {"action_type": "dance"}}]}, "damaged or unknown"),
        (sound | {"steps": [step | {"observation": {"metrics_summary": {"a": {"b": deep}}}}]}, "damaged or unknown"),
    ):
        reply = httpx.post(url, json=upload, timeout=120)
        assert reply.status_code == 422 and why in reply.json()["detail"]
    assert "Diagnosed: db_connection_leak" in httpx.post(url, json=sound, timeout=120).json()["postmortem"]
