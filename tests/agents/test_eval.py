import contextlib
import csv
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from subprocess import PIPE

import psutil
import pytest

from warroom import History, Refused
from warroom.agents.evaluation import report, summary
from warroom.agents.evaluation.intervals import mean, share, student_t
from warroom.agents.evaluation.plan import Plan, parse_seeds
from warroom.agents.evaluation.results import Row, open_results, read_rows
from warroom.agents.evaluation.runner import Schedule
from warroom.command import command
from warroom.harness.records.options import Options
from warroom.harness.runtimes.programs import cache_folder

POLICIES = """
import ctypes, os, pathlib, re, subprocess, time, warroom

def gated(seen):
    # Once two results are in, it stalls for as long as the file "gate" exists.
    here = pathlib.Path(__file__).parent
    while (here / "gate").exists() and (here / "out/results.csv").read_text().count("\\n") > 2:
        (here / f"stalled-{os.getpid()}").touch()
        time.sleep(0.1)
    return "done"

def after_a_repair(failure):
    return lambda seen: failure() if seen.current_step else "restart cache"

def wait_for_a_child():
    child = subprocess.Popen(["sleep", "200"])
    pathlib.Path("child").write_text(str(child.pid))
    child.wait()

def no_model():
    raise warroom.AgentError("no model answers")

def die_once():
    if not os.path.exists("killed"):
        pathlib.Path("killed").touch()
        os.kill(os.getpid(), 9)
    return "done"

exits = after_a_repair(lambda: os._exit(0))
segfaults = after_a_repair(lambda: ctypes.string_at(0))
always_killed = after_a_repair(lambda: os.kill(os.getpid(), 9))
waits = after_a_repair(wait_for_a_child)
spins = after_a_repair(lambda: re.match("(a+)+$", "a" * 60 + "b"))
cut_off = after_a_repair(no_model)
killed_once = after_a_repair(die_once)

def odd(seen):
    return [(each for each in ()), {"action_type": warroom.ActionType.NOOP}, "done"][seen.current_step]
"""
CLUSTER = """
import sys
from ray.cluster_utils import Cluster

node = {"num_cpus": 1, "object_store_memory": 100_000_000, "node_ip_address": "127.0.0.1"}
cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
second = cluster.add_node(**node)
print(cluster.address, second.all_processes["raylet"][0].process.pid, flush=True)
sys.stdin.read()
cluster.shutdown()
"""
GATED = ("--agents", "mine:gated", "--tasks", "easy_1", "--seeds", "0-5", "--jobs", "2")


@pytest.fixture
def start(tmp_path):
    (tmp_path / "mine.py").write_text(POLICIES)
    processes = []

    def start(*arguments, env=None):
        line = [sys.executable, "-m", "warroom", "eval", "--out", "out", *arguments]
        pipes = {"stdout": PIPE, "stderr": PIPE, "text": True}
        processes.append(subprocess.Popen(line, cwd=tmp_path, env=env, start_new_session=True, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()


def finish(process):
    output, errors = process.communicate(timeout=280)
    assert "Traceback" not in errors, errors
    return process.returncode, output, errors


def until(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


def gone(processes):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                return False
    return True


def stalled(folder, count):
    until(lambda: len(list(folder.glob("stalled-*"))) >= count)
    return [psutil.Process(int(path.name.split("-")[1])) for path in folder.glob("stalled-*")]


def results(folder):
    with (folder / "out/results.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def row(agent="a", seed=0, score=0.5, **more):
    return Row(
        **{"agent": agent, "task": "easy", "seed": seed, "score": score, "status": "graded", "tier": "easy"} | more
    )


def test_eval_writes_results_histories_and_a_report_and_refuses_other_settings(tmp_path, start):
    plan = ("--agents", "reference,declare", "--tasks", "easy_1", "--seeds", "0-1", "--jobs", "2")
    code, output, _ = finish(start(*plan))
    rows, page = results(tmp_path), (tmp_path / "out/report.html").read_text()
    assert code == 0 and "100% [34%, 100%]" in output
    assert sorted((each["agent"], each["seed"], each["recovered"]) for each in rows) == [
        *(("declare", seed, "false") for seed in "01"),
        *(("reference", seed, "true") for seed in "01"),
    ]
    for each in rows:
        assert History.load(tmp_path / "out" / each["history"]).grade.score == float(each["score"])
        assert f'href="./{each["history"]}"' in page
    code, _, errors = finish(start(*plan, "--split", "test"))
    assert code == 2 and 'split "all", not "test"' in errors and results(tmp_path) == rows


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill-9"])
def test_a_killed_eval_leaves_nothing_running_and_resumes(tmp_path, start, number):
    (tmp_path / "gate").touch()
    process = start(*GATED)
    stalled(tmp_path, 2)
    started = psutil.Process(process.pid).children(recursive=True)
    assert "postgres" in {each.name() for each in started if not gone([each])}
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    assert finish(process)[0] == (130 if number == signal.SIGINT else -9)
    until(lambda: gone(started))

    before = results(tmp_path)
    assert 2 <= len(before) < 6
    with (tmp_path / "out/results.csv").open("a") as file:
        file.write("mine:gated,easy_1,5,0.9")
    (tmp_path / "gate").unlink()
    assert finish(start(*GATED))[0] == 0
    after = results(tmp_path)
    assert after[: len(before)] == before and sorted(each["seed"] for each in after) == list("012345")


def play_each(start, *names):
    agents = ",".join(f"mine:{name}" for name in names)
    return finish(
        start("--agents", agents, "--tasks", "fault:cache_down", "--seeds", "0", "--jobs", "1", "--timeout", "3")
    )


def test_an_agent_that_hangs_or_dies_is_graded_as_it_stands_and_not_played_again(tmp_path, start):
    problems = {"exits": "status 0", "segfaults": "status -11", "always_killed": "status -9"}
    problems |= {"waits": "longer than --timeout", "spins": "longer than --timeout"}
    assert play_each(start, *problems)[0] == 0
    rows = results(tmp_path)
    for each, problem in zip(rows, problems.values(), strict=True):
        assert (each["status"], each["recovered"], each["steps"]) == ("graded", "true", "1")
        assert problem in each["problem"]
        assert History.load(tmp_path / "out" / each["history"]).grade.score == float(each["score"])
    with contextlib.suppress(psutil.NoSuchProcess):
        assert gone([psutil.Process(int((tmp_path / "child").read_text()))])
    assert "0 episodes to play" in play_each(start, *problems)[2] and results(tmp_path) == rows


def test_a_dead_model_server_and_a_kill_from_outside_are_not_held_against_the_agent(tmp_path, start):
    assert play_each(start, "cut_off", "killed_once", "odd")[0] == 1
    assert [(each["status"], each["steps"], each["problem"]) for each in results(tmp_path)] == [
        ("error", "1", "the agent failed: no model answers"),
        ("graded", "2", ""),
        ("graded", "3", ""),
    ]


def test_an_inconclusive_episode_is_played_again_and_a_last_row_with_no_newline_is_kept(tmp_path, start):
    plan = ("--agents", "declare", "--tasks", "easy_1", "--jobs", "1", "--seeds")
    finish(start(*plan, "0-1"))
    path, (first, last) = tmp_path / "out/results.csv", results(tmp_path)
    path.write_text(path.read_text().replace(f"{first['score']},graded", ",inconclusive", 1).rstrip())
    assert "1 episodes to play" in finish(start(*plan, "0"))[2]
    kept, again = results(tmp_path)
    assert kept == last and (again["seed"], again["score"]) == ("0", first["score"])


def test_results_cut_at_any_byte_keep_every_row_that_has_all_its_cells(tmp_path):
    rows = [row(seed=0), row(agent="é", seed=1, history="h.json", problem='a, "é"')]
    with open_results(tmp_path, {}) as store:
        store.keep_all_but([])
        for each in rows:
            store.add(each)
    path = tmp_path / "results.csv"
    content = path.read_bytes()
    first_end, last_cell = content.index("\né".encode()), content.index(b"h.json,") + len(b"h.json,")
    for size in range(content.index(b"\n"), len(content)):
        path.write_bytes(content[:size])
        assert [each.seed for each in read_rows(path)] == [0, 1][: (size >= first_end) + (size >= last_cell)]
    assert read_rows(path) == rows
    path.write_bytes(content.replace(b",1,0,0.5,", b",1,0,high,").rstrip())
    with pytest.raises(Refused, match=r"results.csv:3: score"):
        read_rows(path)


def test_a_machine_that_cannot_build_stacks_stops_the_eval_and_loses_no_episode(tmp_path, start):
    plan = ("--agents", "declare", "--tasks", "easy_1", "--jobs", "1", "--seeds")
    code, _, errors = finish(start(*plan, "0-99", env=os.environ | {"WARROOM_STACKS": str(tmp_path / "absent")}))
    assert code == 1 and "absent" in errors and len(results(tmp_path)) == 10
    finish(start(*plan, "0"))
    assert [each["status"] for each in results(tmp_path) if each["seed"] == "0"] == ["graded"]


@pytest.fixture
def ray_cluster(tmp_path):
    """Two real nodes on loopback, with a core each."""
    # Without this file the head asks cloud metadata addresses where it is, even with usage statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("max_workers: 1\n")
    # The second variable keeps every node on 127.0.0.1.
    env = os.environ | {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    env |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    env |= {"WARROOM_CACHE": str(cache_folder()), "HOME": str(tmp_path)}
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp") as short:  # A socket's path holds 107 bytes.
        env["RAY_TMPDIR"] = short
        with subprocess.Popen([sys.executable, "-c", CLUSTER], env=env, stdin=PIPE, stdout=PIPE, text=True) as owner:
            address, raylet = owner.stdout.readline().split()
            yield address, psutil.Process(int(raylet)), env


@pytest.mark.ray
def test_ray_loses_no_episode_and_counts_none_twice_when_a_node_dies(tmp_path, start, ray_cluster):
    address, second, env = ray_cluster
    (tmp_path / "gate").touch()
    process = start(*GATED, "--ray", address, env=env)
    busy, there = stalled(tmp_path, 2), second.children(recursive=True)
    (worker,) = set(busy) & set(there)
    second.kill()
    worker.kill()  # It would outlive its raylet and finish the episode.
    until(lambda: gone(there))
    (tmp_path / "gate").unlink()
    code, _, errors = finish(process)
    assert code == 0, errors
    assert sorted((each["seed"], each["status"]) for each in results(tmp_path)) == [(s, "graded") for s in "012345"]


@pytest.mark.ray
def test_ray_at_a_dead_address_says_so(start):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        code, _, errors = finish(start(*GATED, "--ray", f"127.0.0.1:{closed.getsockname()[1]}"))
    assert code == 1 and "no Ray cluster answers" in errors


def test_results_keep_text_as_text_and_survive_a_spreadsheet(tmp_path):
    kept = row(task="-x", agent="'a", score=None, status="error", problem='=1+1, "quoted"')
    with open_results(tmp_path, {"catalogue_version": 1}) as store:
        store.keep_all_but([])
        store.add(kept)
        with pytest.raises(Refused, match="another run"), open_results(tmp_path, {}):
            pass
    path = tmp_path / "results.csv"
    text = path.read_text()
    assert "'=1+1" in text
    path.write_text(text.replace("false", "FALSE") + "\n,,,\n", encoding="utf-8-sig", newline="\r\n")
    assert read_rows(path) == [kept]
    with path.open("w") as file:
        header, cells = csv.reader(text.splitlines())
        csv.writer(file).writerows([[f" {name.title()}" for name in header[::-1]], ["  "], cells[::-1]])
    assert read_rows(path) == [kept]
    with pytest.raises(Refused, match="catalogue_version 1, not 2"), open_results(tmp_path, {"catalogue_version": 2}):
        pass
    path.write_text(text + text.splitlines()[1] + "\n")
    with pytest.raises(Refused, match=r"results.csv:3: this episode is listed twice"):
        read_rows(path)


def test_a_full_disk_is_named(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit) as ended, command(), open_results(tmp_path, {}) as store:
        (tmp_path / "results.csv").symlink_to("/dev/full")
        store.add(row())
    assert ended.value.code == 1 and "results.csv: the disk is full" in capsys.readouterr().err and not store.rows


def test_a_curriculum_plays_in_turn_and_resumes_at_its_level(tmp_path):
    plan = Plan.parse("idle", "easy", "0-9", "local", Options(enable_curriculum=True))
    with open_results(tmp_path, {}) as store:
        store.rows = {each.key: each for each in (row("idle", seed, 0.9, causes="cache_down") for seed in range(7))}
        schedule = Schedule(plan, store, list(plan.episodes())[7:])
    assert (schedule.level(key := schedule.take()).number, key[2], schedule.take()) == (0, 7, None)
    schedule.finished(row("idle", 7, 0.9))
    assert (schedule.level(key := schedule.take()).number, key[2]) == (1, 8)


def test_seeds_are_numbers_and_ranges():
    assert parse_seeds(" 3 - 5, 0,4,") == [3, 4, 5, 0]
    for wrong in ("", "-1", "1-", "a", "1.5", "0-99999999999"):
        with pytest.raises(Refused):
            parse_seeds(wrong)


def test_intervals_match_the_tables():
    assert [student_t(n) for n in (1, 5, 9, 30, 120)] == pytest.approx([12.706, 2.571, 2.262, 2.042, 1.980], rel=1e-3)
    assert f"{mean([0.4, 0.5, 0.6]):.3f}" == "0.500 [0.252, 0.748]"
    assert f"{mean([0.4]):.1f}" == "0.4 [0.0, 1.0]"
    assert (f"{share(81, 263):.4f}", f"{share(0, 20):.4f}") == ("0.3080 [0.2553, 0.3662]", "0.0000 [0.0000, 0.1611]")


def test_unscored_episodes_enter_no_mean_and_no_pair_and_names_stay_text():
    rows = [row("<b>", 0, 0.9), row("<b>", 1, 0.7), row("<b>", 2, 0.1), row("b", 0, 0.2), row("b", 1, 0.4)]
    rows += [row("b", 2, None, status="inconclusive", problem="<script>"), row("b", 3, None, status="error")]
    _, second = summary.groups(rows, lambda each: [each.tier])
    assert (second.graded, round(second.score.value, 3), second.inconclusive, second.errors) == (2, 0.3, 1, 1)
    (pair,) = summary.comparisons(rows)
    assert (pair.better, pair.pairs, round(pair.difference.value, 3), pair.wins) == ("<b>", 2, 0.5, 2)
    page = report.render(rows, Plan.parse("idle", "easy", "0", "local", Options()).settings())
    assert "<td>&lt;b&gt;</td>" in page and "<script" not in page
