"""The memorisers and last-change. Most tests play on a made-up stack of two services, since real episodes are slow."""

import gzip
import json
from dataclasses import replace

import pytest

from warroom import ActionType
from warroom.agents.clients import LocalClient
from warroom.agents.memoriser import features
from warroom.agents.memoriser.memory import file_of, load
from warroom.agents.memoriser.policy import Player
from warroom.agents.play import play
from warroom.agents.roster import find_agent
from warroom.agents.scripted.change_log import ChangeLog
from warroom.agents.scripted.last_change import last_change
from warroom.agents.training.forest import fit
from warroom.agents.training.lessons import Demonstration
from warroom.agents.training.memorise import TEACHER, demonstrations, memorise, with_blind_fixes
from warroom.faults.desk import Desk
from warroom.faults.draw import draw
from warroom.harness.episode.observe import NAMES_TOO
from warroom.harness.errors import Refused
from warroom.harness.records.observation import Alert, Observation, ServiceStatus
from warroom.harness.records.options import Options

SERVICES = ("auth", "payments")


def shown(alert="", service="auth", version="1.0.9", **fields):
    alerts = [Alert(alert_id=alert, name=alert, severity="page", service=service, message="rate is 0.5")]
    unmeasured = dict.fromkeys(("latency_ms", "error_rate", "cpu_percent", "memory_percent"))
    statuses = [
        ServiceStatus(
            name=name, status="healthy", replicas=1, version=version if name == service else "7.7.7", **unmeasured
        )
        for name in SERVICES
    ]
    return Observation(alerts=alerts if alert else [], services_status=statuses, max_steps=15, **fields)


def log_of(*entries):
    return "\n".join(["when | kind | service | version | what", *(f"9 min ago | {entry}" for entry in entries)])


def taught(cause, page, repair, filed, log=""):
    lines = ("", "", *repair, "")
    causes, observations = [cause] if cause else [], [page] * (len(lines) + 1)
    return Demonstration(Options(), causes, [tuple(filed)], True, lines, observations, "", ChangeLog.parse(log))


def demonstrated():
    """Bad releases, half of them buried; two causes that look alike; a setting; a job; a pid; and false alarms."""
    for number in range(12):
        service, depth = SERVICES[number % 2], number // 2 % 2
        versions = [f"{number}.1.{patch}" for patch in (8, 5, 3)]
        log = log_of(*(f"deploy | {service} | {version} | Tidy up" for version in versions))
        page, repair = shown("Errors", service, versions[0]), [f"rollback {service} {versions[depth + 1]}"]
        yield taught("release", page, repair, [f"release:{service}@{versions[depth]}"], log)
        if number % 3:
            yield taught("frozen", shown("Slow"), ["restart auth"], ["frozen"])
        else:
            yield taught("stale", shown("Slow"), ["sql ANALYZE payments"], ["stale"])
        log = log_of(f"config | auth |  | Tuning: -pool = {10 + number}  +pool = 1")
        yield taught("pool", shown("Pool"), [f"set auth pool {10 + number}"], ["config:auth/pool"], log)
        job = ("sync", "export", "export")[number % 3]
        yield taught("job", shown("Locks"), [f"pause {job}"], [f"job:{job}"])
        yield taught("rogue", shown("Cpu"), [f"kill {100 + number}"], ["rogue"])
        yield taught("", shown(), [], [])


@pytest.fixture(scope="module")
def memory():
    return fit(list(demonstrated()), glances=False)


def sent_by(agent, page, answers):
    """Returns the lines that an agent sends. A line with answers gets the next of them, and a wait changes nothing."""
    sent, state = [], page

    def step(line):
        nonlocal state
        sent.append(line)
        state = answers[line].pop(0) if answers.get(line) else state.model_copy(update={"error": None})
        return state.model_copy(update={"current_step": len(sent)})

    agent(Desk(page, step))
    return sent


def remembered(memory, page, answers):
    return sent_by(lambda desk: Player(memory, desk).play(), page, answers)


@pytest.mark.parametrize("service", SERVICES)
def test_it_rolls_back_until_the_page_ends_and_blames_a_version_that_it_never_saw_in_training(memory, service):
    undo, page = f"rollback {service}", shown("Errors", service, "40.2.6")
    once = remembered(memory, page, {undo: [shown("", service, "40.2.4")]})
    assert once == [undo, f"done release:{service}@40.2.6"]
    twice = remembered(memory, page, {undo: [shown("Errors", service, "40.2.4"), shown("", service, "40.2.1")]})
    assert twice == [undo, "wait", undo, f"done release:{service}@40.2.4"]


def test_it_rolls_back_to_learn_the_version_that_it_must_revert_and_then_comes_forward():
    def case(number):
        versions = [f"{number}.1.{patch}" for patch in (8, 5, 3)]
        log = log_of(*(f"deploy | auth | {version} | Tidy up" for version in versions))
        page = shown("Errors", "auth", versions[0])
        return taught("release", page, [f"revert auth {versions[1]} 2"], [f"release:auth@{versions[1]}"], log)

    memory = fit([*map(case, range(6)), *[taught("", shown(), [], [])] * 6], glances=False)
    answers = {
        "rollback auth": [shown("Errors", "auth", "40.2.4")],
        "deploy auth 40.2.6": [shown("Errors", "auth", "40.2.6")],
        "revert auth 40.2.4 2": [shown("", "auth", "40.2.7")],
    }
    expected = [*answers, "done release:auth@40.2.4"]
    assert remembered(memory, shown("Errors", "auth", "40.2.6"), answers) == expected


@pytest.mark.parametrize(("error", "watched"), [(None, ["wait"]), ("auth has no instance", [])])
def test_a_repair_that_does_nothing_or_is_refused_gives_way_to_the_look_alike(memory, error, watched):
    answers = {"restart auth": [shown("Slow", error=error)], "sql ANALYZE payments": [shown()]}
    assert remembered(memory, shown("Slow"), answers) == [
        "restart auth",
        *watched,
        "sql ANALYZE payments",
        "done stale",
    ]


def test_it_takes_a_name_from_a_refusal(memory):
    answers = {"pause export": [shown("Locks", error="unknown job 'export'; choose from: probe, sync")]}
    sent = remembered(memory, shown("Locks"), answers | {"pause sync": [shown()]})
    assert sent == ["pause export", "pause sync", "done job:sync"]


def test_it_only_names_a_cause_whose_repair_needs_a_look_and_leaves_a_false_alarm_alone(memory):
    assert remembered(memory, shown("Cpu"), {}) == ["done rogue"]
    assert remembered(memory, shown(), {}) == ["done "]


def test_it_waits_a_tick_on_a_page_that_has_been_a_false_alarm():
    crash, blip = taught("crash", shown("Down"), ["restart auth"], ["crash"]), taught("", shown("Down"), [], [])
    blip = replace(blip, observations=[shown("Down"), shown(), shown(), shown()])
    memory = fit([crash, crash, blip] * 4, glances=False)
    assert remembered(memory, shown("Down"), {"wait": [shown()]}) == ["wait", "done "]
    assert remembered(memory, shown("Down"), {"restart auth": [shown()]}) == ["wait", "restart auth", "done crash"]


def test_a_drawn_setting_gets_its_usual_value_or_after_a_glance_the_one_that_it_had(memory):
    assert remembered(memory, shown("Pool"), {})[0] == "set auth pool 15"
    glancing = fit(list(demonstrated()), glances=True)
    log = log_of("config | auth |  | Tuning: -pool = 77  +pool = 1")
    sent = remembered(glancing, shown("Pool"), {"changes": [shown("Pool", output=log)], "set auth pool 77": [shown()]})
    assert sent == ["metrics", "changes", "set auth pool 77", "done config:auth/pool"]


def test_of_the_places_that_count_it_learns_the_one_that_needs_no_look():
    episodes = [
        replace(taught("lock", shown("Locks"), ["restart db"], []), diagnoses=[(f"session:{name}",), ("table:ledger",)])
        for name in "abcde"
    ]
    assert remembered(fit(episodes, glances=False), shown("Locks"), {})[-1] == "done table:ledger"


def test_a_blind_fix_is_learnt_only_if_it_won_every_trial():
    drawn = (Options(task_id="easy", seed=seed) for seed in range(100))
    options = next(each for each in drawn if any(fault.blind_fix for fault in draw(each).faults))
    episode = replace(taught(draw(options).faults[0].name, shown("Cpu"), ["kill 7"], ["rogue"]), options=options)
    [learnt] = with_blind_fixes([episode], [episode] * 3)
    assert fit([learnt], glances=False).lessons[0].repair.lines == draw(options).faults[0].aimed_blind_fix
    assert with_blind_fixes([episode], [episode] * 3 + [replace(episode, won=False)]) == [episode]
    with pytest.raises(Refused, match="no longer draws"):
        with_blind_fixes([replace(episode, causes=["another"])], [])


def test_features_take_any_signal_and_nothing_that_only_a_look_shows():
    plain = shown(metrics_summary={"novel": {"depth": {"now": 4}, "note": "text"}})
    looked = plain.model_copy(update={"output": "secret", "recent_logs": [{"message": "secret"}]})
    assert features.of_observation(plain)["signal novel depth.now"] == 4
    assert features.of_observation(looked) == features.of_observation(plain)


def test_a_file_that_is_missing_damaged_or_of_another_catalogue_is_refused(memory, tmp_path, capsys):
    path, name = file_of("memoriser", tmp_path), f"memoriser={tmp_path}"
    with pytest.raises(Refused, match="cannot read"):
        find_agent(name)
    endless = memory.model_dump(mode="json")
    endless["trees"][0]["high"][0] = 0
    for content, problem in ((b"text", "not a fitted"), (gzip.compress(json.dumps(endless).encode()), "do not fit")):
        path.write_bytes(content)
        with pytest.raises(Refused, match=problem):
            find_agent(name)
    memory.model_copy(update={"catalogue_version": 1}).save(path)
    with pytest.raises(Refused, match=r"catalogue version 1.*warroom train memoriser"):
        find_agent(name)
    memory.model_copy(update={"faults": memory.faults[2:]}).save(path)
    assert find_agent(name).settings["episodes"] == memory.episodes
    assert "before 2 of the faults were added" in capsys.readouterr().err


def test_fitting_plays_a_real_episode_once_and_never_learns_from_a_held_out_seed(tmp_path):
    with pytest.raises(Refused, match="no graded episode"):
        memorise(tmp_path, tmp_path, 0)
    assert memorise(tmp_path, tmp_path, 1, jobs=1) == 1
    [history] = tmp_path.glob("histories/*.json")
    played = json.loads(history.read_text())
    held_out = played | {"options": played["options"] | {"seed": 100_000}}
    history.with_name(f"{TEACHER.name}-held-out.json").write_text(json.dumps(held_out))
    assert memorise(tmp_path, tmp_path, 1, jobs=1) == 1
    assert json.loads(history.read_text()) == played
    [episode] = demonstrations(tmp_path)
    assert episode.log.entries and "metric highest error_rate" in episode.features_at(0, glances=True)
    assert [lesson.cause for lesson in load(file_of("memoriser", tmp_path)).lessons] == episode.causes


def on_a_real_stack(agent, fault):
    """Returns an agent's history, and the looks in it."""
    played = play(find_agent(agent), LocalClient("local"), Options(task_id=f"fault:{fault}", seed=0))
    assert not played.crash
    actions = [step.action["action_type"] for step in played.history.steps]
    assert actions[-1] == "declare_healthy"
    return played.history, [action for action in actions if ActionType(action).spec.kind == "look"]


def test_the_shipped_memoriser_blames_a_place_without_a_look():
    history, looks = on_a_real_stack("memoriser", "replication_lag")
    assert not looks and history.filed and ":" in history.filed[0]


def test_last_change_repairs_and_blames_a_real_config_change_with_one_look():
    history, looks = on_a_real_stack("last-change", "replication_lag")
    assert looks == ["list_changes"]
    assert history.grade.recovered and history.filed == ["config:replica/recovery_min_apply_delay"]


@pytest.mark.parametrize(
    ("entry", "undo", "place"),
    [
        ('config | auth |  | Sync: -key = "a b"  +key = "c"', "set auth key 'a b'", "config:auth/key"),
        ("config | auth |  | Cost: -pool = 10  +pool = 1", "set auth pool 10", "config:auth/pool"),
        ("deploy | auth | 1.0.9 | Tidy | up", "revert auth 1.0.9 1", "release:auth@1.0.9"),
    ],
)
def test_last_change_passes_over_newer_entries_that_are_less_likely(entry, undo, place):
    log = log_of("deploy | payments | 7.7.7 | Tidy up", "config | auth |  | Tuning: -ttl = 90  +ttl = 100", entry)
    answers = {"changes": [shown("Errors", output=log)], undo: [shown()]}
    assert sent_by(last_change, shown("Errors"), answers) == ["changes", undo, f"done {place}"]


def test_last_change_blames_its_second_try_if_that_ends_the_page():
    log = (
        log_of("deploy | auth | 1.0.9 | Tidy up")
        + "\n\njob | every | state\nrare | 30 min | active\nsync | 1 min | active"
    )
    answers = {"changes": [shown("Errors", output=log)], "pause sync": [shown()]}
    assert sent_by(last_change, shown("Errors"), answers)[1:] == [
        "revert auth 1.0.9 1",
        "wait",
        "deploy auth 1.0.9",
        "pause sync",
        "done job:sync",
    ]


def test_last_change_rolls_back_in_a_task_that_names_its_faults():
    page = shown("Errors", briefing=NAMES_TOO, output=log_of("deploy | auth | 1.0.9 | Tidy up"))
    answers = {"changes": [page], "rollback auth": [shown()]}
    assert sent_by(last_change, page, answers) == ["changes", "rollback auth", "done release:auth@1.0.9"]
