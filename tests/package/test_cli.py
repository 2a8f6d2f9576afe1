import json
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from warroom import History, Refused
from warroom.command import load_dotenv
from warroom.faults.registry import faults


def warroom(folder, *arguments, env=None):
    command = [sys.executable, "-m", "warroom", *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=os.environ | (env or {}), capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    return done


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return warroom(folder, "run", "easy_1", "--seed", 3), next((folder / "runs").iterdir())


def test_help_loads_none_of_the_heavy_libraries(tmp_path):
    done = warroom(tmp_path, "--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"pydantic", "rich", "httpx", "asyncio", "openai", "openenv", "docker"}
    for name in ("up", "run", "eval", "tasks", "faults", "replay", "drill", "inject", "heal", "mcp", "doctor", "clean"):
        assert f"\n  {name} " in done.stdout


def test_run_prints_each_step_and_saves_the_history(played):
    done, path = played
    history, lines = History.load(path), done.stdout.splitlines()
    steps = len(history.steps)
    assert (done.returncode, done.stderr) == (0, "")
    assert lines[0] == "[START] task=easy_1 env=warroom model=reference"
    for number, line in enumerate(lines[1 : steps + 1], 1):
        last = json.dumps(number == steps)
        assert re.fullmatch(rf"\[STEP\] step={number} action=\w+\(.*\) reward=-?\d\.\d\d done={last} error=null", line)
    assert lines[steps + 1].startswith(f"[END] success=true steps={steps} score={history.grade.score:.3f} rewards=")
    assert "Diagnosed: bad_release." in lines


def test_a_users_policy_and_task_file_play_in_the_json_format(tmp_path):
    (tmp_path / "outage.yaml").write_bytes(b"\xef\xbb\xbftier: medium\r\nfaults: [cache_down]\r\n")
    (tmp_path / "mine.py").write_text("def act(seen):\n    return ['restart cache', 'done'][seen.current_step]\n")
    done = warroom(tmp_path, "run", "outage.yaml", "--agent", "mine:act", "--log-format", "json")
    lines = done.stdout.splitlines()
    start, first, _, end = map(json.loads, lines[1::2])
    assert lines[::2] == ["[START]", "[STEP]", "[STEP]", "[END]"]
    assert start == {"task": "outage.yaml", "difficulty": "medium"}
    assert (first["step"], first["action"]) == (1, "restart_service(cache)")
    assert (end["status"], end["steps_taken"]) == ("success", 2)


def test_run_plays_at_a_server_with_its_token(tmp_path, server, played):
    url = server(env={"WARROOM_TOKEN": "s3cret"})
    refused = warroom(tmp_path, "run", "easy_1", "--url", url)
    assert refused.returncode == 1 and "WARROOM_TOKEN" in refused.stderr and "[END] success=false" in refused.stdout
    (tmp_path / ".env").write_text("WARROOM_TOKEN=s3cret\n")
    assert warroom(tmp_path, "run", "easy_1", "--seed", 3, "--url", url).returncode == 0
    there, here = History.load(next((tmp_path / "runs").iterdir())), History.load(played[1])
    assert there.grade.recovered
    assert [step.action for step in there.steps] == [step.action for step in here.steps]


def test_replay_grades_from_the_facts_and_not_from_the_saved_grade(tmp_path, played):
    saved = json.loads(played[1].read_text())
    assert json.loads(warroom(tmp_path, "replay", played[1], "--json").stdout) == saved["grade"]
    saved["hold"][-1]["requests"][0]["outcome"] = "failed"
    (tmp_path / "edited.json").write_text(json.dumps(saved))
    done = warroom(tmp_path, "replay", "edited.json")
    assert done.returncode == 1 and "recovered was true, and is now false" in done.stderr


def test_rerun_really_plays_the_actions(tmp_path, played):
    assert warroom(tmp_path, "replay", played[1], "--rerun").returncode == 0
    saved = json.loads(played[1].read_text())
    for step in saved["steps"]:
        step["action"] = {"action_type": "noop"} if step["changed"] else step["action"]
    (tmp_path / "edited.json").write_text(json.dumps(saved))
    done = warroom(tmp_path, "replay", "edited.json", "--rerun")
    assert done.returncode == 1 and "Not recovered" in done.stdout


def test_the_catalogues_come_as_json_and_as_tables(tmp_path):
    listed = json.loads(warroom(tmp_path, "faults", "--json").stdout)
    assert [fault["name"] for fault in listed] == list(faults())
    down = next(fault for fault in listed if fault["name"] == "cache_down")
    assert (down["family"], down["split"], down["restart_cures"]) == ("cache_fails", "train", True)
    assert re.search(r"(?m)^hard_1 +hard +30 ", warroom(tmp_path, "tasks").stdout)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "easy_9"], "unknown task 'easy_9'; choose from: easy_0"),
        (["run", "--agent", "genius"], "unknown agent 'genius'; choose from: reference"),
        (["run", "--agent", "absent:act"], "No module named 'absent'"),
        (["run", "--seed", "-1"], "seed: "),
        (["run", "--out", "taken"], "taken: File exists"),
        (["replay", "taken"], "taken is not UTF-8 JSON"),
        (["eval", "--seeds", "9-1", "--out", "out"], "the range 9-1 runs backwards"),
    ],
)
def test_a_mistake_is_one_line_that_names_the_cause(tmp_path, arguments, cause):
    (tmp_path / "taken").write_text("text")
    done = warroom(tmp_path, *arguments)
    assert done.returncode and done.stderr.count("\n") == 1 and cause in done.stderr


def test_dotenv_is_read_as_editors_save_it(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"SET": "outside", "BLANK": ""})
    path = tmp_path / ".env"
    path.write_bytes(b"\xef\xbb\xbfFIRST=1\r\n\r\n# note\r\nexport KEY = 'a${b}' \r\nEMPTY=\r\nSET=in\r\nBlank=in\r\n")
    load_dotenv(path)
    assert os.environ == {"FIRST": "1", "KEY": "a${b}", "SET": "outside", "Blank": "in", "BLANK": "in"}
    path.write_text("PORT=1", encoding="utf-16")
    with pytest.raises(Refused, match="not UTF-8"):
        load_dotenv(path)


def test_text_that_the_locale_lacks_is_played_and_printed(tmp_path):
    (tmp_path / "mine.yaml").write_text("description: Zoë's\nfaults: [cache_down]\n", "utf-8")
    policy = "def act(seen):\n    return 'done' if seen.current_step else 'set auth db_password é'\n"
    (tmp_path / "mine.py").write_text(policy, "utf-8")
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "WARROOM_TASKS": str(tmp_path)}
    assert "Zo\\xeb's" in warroom(tmp_path, "tasks", env=env).stdout
    done = warroom(tmp_path, "run", "mine", "--agent", "mine:act", env=env)
    assert done.returncode == 0 and "db_password,\\xe9) reward=0.00 done=false error=null" in done.stdout


def test_check_passes_a_sound_fault_and_fails_a_task_that_cannot_be_won(tmp_path):
    done = warroom(tmp_path, "check", "cache_down", "--seeds", 0)
    assert (done.returncode, done.stdout) == (0, "fault:cache_down seed 0: ok\n")
    (tmp_path / "rushed.yaml").write_text("faults: [bad_release]\nmax_steps: 1\n")
    done = warroom(tmp_path, "check", "rushed.yaml", "--seeds", 0)
    assert done.returncode == 1 and "the runbook does not win" in done.stdout


def test_doctor_plays_an_episode_and_notes_a_taken_port_and_no_docker(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        (tmp_path / ".env").write_text(f"PORT={taken.getsockname()[1]}\n")
        done = warroom(tmp_path, "doctor", env={"DOCKER_HOST": f"unix://{tmp_path}/none", "PORT": ""})
    marks = {line.split()[1]: line.split()[0] for line in done.stdout.splitlines()}
    assert (done.returncode, marks["episode"], marks["port"], marks["docker"]) == (0, "ok", "note", "note")


def test_doctor_fails_where_no_stack_can_be_made(tmp_path):
    nowhere = {"DOCKER_HOST": f"unix://{tmp_path}/none", "WARROOM_STACKS": str(tmp_path / "absent")}
    done = warroom(tmp_path, "doctor", "--port", 0, env=nowhere)
    assert done.returncode == 1 and re.search(r"FAIL +disk .*absent", done.stdout)


def test_clean_removes_an_abandoned_folder_without_docker(tmp_path):
    (left := tmp_path / "warroom-stack-old" / "sock").mkdir(parents=True)
    done = warroom(tmp_path, "clean", env={"WARROOM_STACKS": str(tmp_path), "DOCKER_HOST": f"unix://{tmp_path}/none"})
    assert done.returncode == 0 and f"Removed {left.parent}" in done.stdout and not left.exists()


@pytest.mark.parametrize("number", [2, 9], ids=["ctrl-c", "kill-9"])
def test_a_run_ended_in_mid_episode_leaves_nothing(tmp_path, number):
    (tmp_path / "slow.py").write_text(
        "import time\ndef act(seen):\n    time.sleep(200 * seen.current_step)\n    return 'ps'"
    )
    command = [sys.executable, "-m", "warroom", "run", "--agent", "slow:act"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert [process.stdout.readline()[:6] for _ in range(2)] == ["[START", "[STEP]"]
        started = psutil.Process(process.pid).children(recursive=True)
        folder = next(Path(each.cwd()) for each in started if each.name() == "nginx")
        process.send_signal(number)
        rest, errors = process.communicate(timeout=60)
    if number == 2:
        assert (process.returncode, rest[:19], errors.strip()) == (130, "[END] success=false", "")
    deadline = time.monotonic() + 60
    while (alive := [each for each in started if _alive(each)]) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not alive and not folder.exists()


def _alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
