"""The releases before an incident are real, say nothing of who is guilty, and can be undone hunk by hunk."""

import re
import sys
from collections import defaultdict
from contextlib import contextmanager
from random import Random
from statistics import mean

import pytest

from tests.support.episodes import stack_of
from warroom import make_env
from warroom.env_api.library import run
from warroom.faults import past
from warroom.faults.past.diffs import HARMLESS, MOST_HUNKS, NEEDED
from warroom.faults.past.history import RELEASES_IN_ALL
from warroom.faults.registry import built_in
from warroom.faults.shipping import version_step
from warroom.harness.runtimes.choice import runtime_named
from warroom.harness.targets.shop.layout import APPS
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.releases import Release, Releases, patched_files
from warroom.harness.targets.shop.stack import Stack
from warroom.services.conventions import PAYOUT_PERIOD_S

BUGS = {
    S.GATEWAY: {"    if config().verify_tokens:\n": "    if config().verify:\n"},
    S.AUTH: {'(session)["customer_id"]': '(session)["name"]'},
    S.PAYMENTS: {"if earlier is not None:": "if earlier is None:"},
    S.WORKER: {"1, message)": "1, str(message))"},
}


def _released(service, edit):
    """Returns today's code as the release that made the edit."""
    today = Releases(service).current.files
    return Release(service, "1.0.1", today, Release(service, "1.0.0", patched_files(today, dict([edit]))))


def _past_of(seed, guilty):
    """Draws a past on a stack that never starts, and returns it with the guilty release."""
    stack, rng = Stack(runtime_named("local")), Random(seed)
    stack.publish = lambda: None
    past.give_versions(stack, rng)
    stack.instances[guilty][0].release = release = stack.releases[guilty].cut(BUGS[guilty], version_step(rng))
    stack.record_deploy(release, "note")
    past.write(stack, [], rng, mixed=True, needed=True)
    return stack, release


@pytest.mark.parametrize("service", APPS)
def test_each_edit_is_one_hunk_of_todays_code_that_no_runbook_takes_for_its_fault(service):
    modules = [sys.modules[fault.__module__] for fault in built_in().values() if service in fault.targets]
    patterns = [module._GUILTY for module in modules if hasattr(module, "_GUILTY")]
    assert patterns and len(HARMLESS[service]) >= 12
    for edit in (*HARMLESS[service], *NEEDED[service]):
        release = _released(service, edit)
        [hunk] = release.hunks()
        compile(release.parent.files[hunk.file], hunk.file, "exec")
        assert [each for each in patterns if re.search(each, hunk.shown, re.MULTILINE)] == []


@pytest.mark.parametrize("guilty", APPS)
def test_reverting_the_guilty_hunk_gives_the_healthy_code_and_every_other_hunk_applies_too(guilty):
    for seed in range(10):
        stack, release = _past_of(seed, guilty)
        releases, healthy = stack.releases[guilty], Releases(guilty).current.files
        assert releases.current.files == patched_files(healthy, BUGS[guilty])
        mended = [
            each
            for each in releases.current.lineage
            for number in range(1, len(each.hunks()) + 1)
            if releases.cut_without(each, number).files == healthy
        ]
        assert mended == [release]


def test_the_guilty_service_has_a_past_like_the_others():
    seen, depths, blocked = defaultdict(list), set(), []
    for seed in range(160):
        stack, release = _past_of(seed, guilty := APPS[seed % len(APPS)])
        assert sum(len(each.current.lineage) - 1 for each in stack.releases.values()) in RELEASES_IN_ALL
        for service, releases in stack.releases.items():
            sizes = [len(each.hunks()) for each in releases.current.lineage[:-1]]
            assert 1 <= min(sizes) <= max(sizes) <= MOST_HUNKS
            seen["releases", service is guilty].append(len(sizes))
            seen["hunks", service is guilty].append(mean(sizes))
            seen["version", service is guilty].append(int(releases.current.version.rpartition(".")[2]))
        depths.add(stack.releases[guilty].current.lineage.index(release))
        blocked.append(any(edit.earlier in release.parent.source for edit in NEEDED[guilty]))
    for what, chance in (("releases", 0.35), ("hunks", 0.2), ("version", 5)):  # Three standard errors each.
        assert mean(seen[what, True]) == pytest.approx(mean(seen[what, False]), abs=chance), what
    assert depths == {0, 1, 2} and mean(blocked) == pytest.approx(0.8, abs=0.1)


def _deploy(stack, service, edits):
    """Runs today's code with the edits undone, and returns those left out because they overlap."""
    releases, left_out = stack.releases[service], []
    files = Releases(service).current.files
    for edit in edits:
        if edit.today in "".join(files.values()):
            files = patched_files(files, dict([edit]))
        else:
            left_out.append(edit)
    release = releases.cut({})
    release.files = files
    assert run(stack.deploy(release, "note"))
    return left_out


@contextmanager
def _repaired_episode(folder):
    """Yields a long episode whose one fault has been repaired."""
    task = folder / "long.yaml"
    task.write_text("faults: [process_crashed@auth]\nmax_steps: 100")
    with make_env(str(task), 0) as env:
        env.reset()
        env.step("restart auth")
        yield env
        env.step("done")
        assert env.history.grade.recovered and env.history.grade.safe, env.history.grade.reasons


def test_customers_are_served_with_the_harmless_edits_undone(tmp_path):
    left = dict(HARMLESS)
    with _repaired_episode(tmp_path) as env:
        stack = stack_of(env)
        while any(left.values()):
            left = {service: _deploy(stack, service, edits) for service, edits in left.items()}
            run(stack.redis("FLUSHALL"))  # So that the code behind the cache runs too.
            stack.advance(PAYOUT_PERIOD_S)
            for _ in range(3):
                assert env.step("wait")[0].alerts == []
                assert env.history.ticks[-1].clean


@pytest.mark.parametrize("service", APPS)
def test_a_needed_edit_is_missed_at_once_and_coming_forward_again_loses_nothing(service, tmp_path):
    with _repaired_episode(tmp_path) as env:
        for edit in NEEDED[service]:
            assert env.step("wait")[0].alerts == []
            _deploy(stack_of(env), service, [edit])
            assert env.step("wait")[0].alerts, edit
            _deploy(stack_of(env), service, [])
            env.step("wait")
