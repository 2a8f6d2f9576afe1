"""The catalogue, the generator, the curriculum, and what users add."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from warroom import Refused, make_env
from warroom.agents.conformance import suite as conformance
from warroom.faults.curriculum import Curriculum
from warroom.faults.draw import draw
from warroom.faults.pages import pages
from warroom.faults.registry import built_in
from warroom.faults.tasks import choices, find_task, read_task
from warroom.harness.records.history import Level
from warroom.harness.records.options import Options

REPOSITORY = Path(__file__).parents[2]


def drawn(task_id, seed, level=None, **options):
    return draw(Options(task_id=task_id, seed=seed, **options), level or Level())


def test_the_catalogue_is_broad_and_sourced():
    faults = built_in().values()
    families = Counter(fault.family for fault in faults)
    assert len(faults) >= 40 and sum(count >= 2 for count in families.values()) >= 10
    assert 0.15 <= sum(fault.family.split == "test" for fault in faults) / len(faults) <= 0.25
    assert all("https://" in fault.source and len(fault.hints) == 3 and fault.__doc__ for fault in faults)
    assert sum("second_repair" in vars(fault) for fault in faults) >= 10


def test_the_generated_pages_are_current():
    assert {name: (REPOSITORY / "docs" / name).read_text() for name in pages()} == pages()


@pytest.mark.parametrize(("tier", "counts"), [("easy", {1}), ("medium", {2, 3}), ("hard", {3, 4})])
@pytest.mark.parametrize("split", ["all", "train", "test"])
def test_a_tier_draws_its_faults_from_the_split_with_one_false_alarm_in_ten(tier, counts, split):
    draws = [drawn(tier, seed, split=split).faults for seed in range(600)]
    for start in range(0, 600, 10):
        assert draws[start : start + 10].count([]) == 1
    assert set(map(len, draws)) == {0, *counts}
    assert {type(fault) for each in draws for fault in each} == {
        fault for fault in built_in().values() if split in ("all", fault.family.split)
    }
    assert all(len(set().union(*(f.touched for f in each))) == sum(len(f.touched) for f in each) for each in draws)


def test_a_new_fault_changes_only_the_incidents_that_it_is_in(monkeypatch):
    def incidents():
        return [{(fault.name, fault.target) for fault in drawn("hard", seed).faults} for seed in range(200)]

    with_it = incidents()
    without = {name: fault for name, fault in built_in().items() if name != "auth_bug"}
    monkeypatch.setattr("warroom.faults.draw.built_in", lambda: without)
    changed = [now for now, before in zip(with_it, incidents(), strict=True) if now != before]
    assert 0 < len(changed) < 40 and all(("auth_bug", "auth") in each for each in changed)


def test_the_curriculum_rises_with_the_score_and_dwells_on_weak_families():
    curriculum, strong, weak = Curriculum(), choices("cache_down"), choices("poison_message")
    for _ in range(16):
        curriculum.record(strong, 0.9)
    curriculum.record(weak, 0)
    level = curriculum.level
    harder = [drawn("easy", seed, level) for seed in range(500)]
    assert level.number == 2 and max(len(each.faults) for each in harder) == 2
    assert drawn("hard", 0, level).incident.rules.max_steps < drawn("hard", 0).incident.rules.max_steps

    def share(level, family):
        return sum(fault.family is family for seed in range(500) for fault in drawn("easy", seed, level).faults)

    unweighted = Level(number=2)
    assert share(level, weak[0].family) > share(unweighted, weak[0].family)
    assert share(level, strong[0].family) < share(unweighted, strong[0].family)
    for _ in range(8):
        curriculum.record(strong, 0)
    assert curriculum.level.number == 1


def test_a_session_climbs_the_curriculum():
    with make_env("shell_easy", 0, enable_curriculum=True) as env:
        for _ in range(8):
            first = env.reset()
            code = env.step("grep ERR_ /var/log/app.log")[0].output.split("ERR_")[-1].split(":")[0]
            assert env.step(f"echo ERR_{code}")[3]["curriculum_level"] == 0
        later = env.reset()
    instances = [sum(each.replicas for each in observation.services_status) for observation in (first, later)]
    assert (instances, first.max_steps, later.max_steps) == ([8, 9], 20, 18)


@pytest.mark.parametrize(
    ("text", "line", "why"),
    [
        ("tier: easy\nfaults:\n  - cache_down\n  - cach_down\n", 4, "unknown fault 'cach_down'"),
        ("\nfaults: [bad_release@db]\n", 2, "cannot be aimed"),
        ("faults: [cache_down]\n\ntier: brutal\n", 3, "'medium', 'hard' or 'expert'"),
        ("faults: [cache_down]\ntier: [a]\n", 2, "'medium', 'hard' or 'expert'"),
        ("faults: [cache_down]\nsteps: 3\n", 2, "a task has: description"),
        ("tier: easy\nfaults: [pool_too_small, db_connection_leak]\n", 2, "touch the same thing"),
        ("faults: [cache_down]\nFaults: [auth_bug]\n", 2, "given twice"),
        ("tier: easy\nfaults: [cache_down\n", 3, "expected"),
        ("tier: easy\n", 1, "either faults or draw"),
        ("tier: expert\nfaults: [cache_down]\n", 2, "give draw in place of faults"),
        ("", 1, "a mapping"),
    ],
)
def test_a_mistake_in_a_task_file_is_reported_with_its_line(tmp_path, text, line, why):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(Refused, match=rf"mine.yaml:{line}: .*{why}"):
        read_task(tmp_path / "mine.yaml")


def test_a_task_file_works_as_windows_saves_it(tmp_path):
    (tmp_path / "Mine.YML").write_bytes(b"\xef\xbb\xbf\r\nTier: Medium\r\n\r\nFaults:\r\n  - Cache_Down\r\n")
    task = read_task(tmp_path / "Mine.YML")
    assert (task.task_id, task.max_steps) == ("mine", 25)
    with make_env(str(tmp_path / "Mine.YML"), 0) as env:
        assert "ServiceDown:cache" in [alert.alert_id for alert in env.reset().alerts]


def test_the_example_task_passes_the_suite():
    assert conformance.check(str(REPOSITORY / "examples" / "friday-deploy.yaml"), 0) == []


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("", "", None),
        ('desk.do("restart db")', 'desk.do("sql ALTER ROLE auth_app LOGIN")', "wins"),
        ("restart_cures = False", "restart_cures = True", "restart_cures is True"),
        ("await stack.sql(", 'stack.files.write("/etc/note", self.name); await stack.sql(', "can read"),
    ],
)
def test_a_plug_in_fault_is_checked_by_one_command(tmp_path, old, new, complaint):
    source = (REPOSITORY / "examples" / "locked_role.py").read_text()
    assert old in source
    (tmp_path / "locked_role.py").write_text(source.replace(old, new))
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[warroom.faults]\nlocked_role = locked_role:LockedRole\n")
    command = [Path(sys.executable).with_name("warroom"), "check", "fault:locked_role", "--seeds", "0"]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True)
    assert bool(done.returncode) == bool(complaint) and (complaint or "") in done.stdout + done.stderr, done


def test_the_step_limit_does_not_tell_a_false_alarm_at_any_level():
    for number in range(5):
        assert len({drawn("easy", seed, Level(number=number)).incident.rules.max_steps for seed in range(10)}) == 1


@pytest.mark.parametrize("pair", ["payment_row_locked, query_defeats_index", "batch_holds_connections, cache_full"])
def test_one_fault_does_not_block_the_staging_of_another(tmp_path, pair):
    (tmp_path / "both.yaml").write_text(f"tier: medium\nfaults: [{pair}]\n")
    assert conformance.check(str(tmp_path / "both.yaml"), 0, only=("runbook",)) == []


def test_an_impossible_date_and_a_huge_task_file_are_refused(tmp_path):
    for text, why in (("description: 2027-13-45\n", "month must be"), ("#" * 700_000, "at most 65,536 bytes")):
        (tmp_path / "task.yaml").write_text(text)
        with pytest.raises(Refused, match=why):
            read_task(tmp_path / "task.yaml")


def test_space_in_a_faults_task_id_is_ignored():
    assert find_task(f"fault:\t{' ' * 100}cache_down") == find_task("fault:cache_down")
