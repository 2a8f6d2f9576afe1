"""Releases are sets of files, and their diffs are undone hunk by hunk."""

from random import Random

import pytest

from tests.support.episodes import stack_of
from warroom import make_env
from warroom.env_api.library import run
from warroom.faults.desk import Desk
from warroom.faults.registry import built_in
from warroom.faults.shipping import ship
from warroom.harness.errors import HarnessError, StateRefused
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.releases import Releases


def test_a_patch_finds_each_text_in_the_file_that_holds_it_and_the_diff_covers_both():
    release = Releases(S.AUTH).cut({"CLOCK_LEEWAY_S = 30": "CLOCK_LEEWAY_S = 5", "find customer": "look up"})
    assert [line for line in release.diff().splitlines() if line.startswith("+++")] == [
        "+++ app.py",
        "+++ credentials.py",
    ]


@pytest.mark.parametrize(("old", "where"), [("no such text", "nowhere"), ("import Rejected", "app.py, credentials.py")])
def test_a_patch_that_does_not_stand_once_says_where_it_stands(old, where):
    with pytest.raises(HarnessError, match=where):
        Releases(S.AUTH).cut({old: ""})


def test_a_patched_module_runs_and_is_named_in_stack_traces_and_no_listing_changes():
    with make_env("shell_easy", 0) as env:
        env.reset()
        stack = stack_of(env)

        def listing():
            dates = {path: path.stat().st_mtime for path in stack.files.path("/opt/auth-1").iterdir()}
            return env.step("ls /opt")[0].output, dates

        before = listing()
        run(ship(stack, S.AUTH, Random(0), "note", {"token[:MAX_TOKEN_CHARS]": "token[:LONGEST]"}))
        assert listing() == before and "/opt/auth-1/credentials.py" in before[0]
        assert "token[:LONGEST]" in env.step("cat /opt/auth-1/credentials.py")[0].output
        assert '/opt/auth-1/credentials.py\\", line' in env.step("cat /var/log/auth-1.log NameError")[0].output


def _releases_of(*texts):
    releases = Releases(S.AUTH)
    releases.current.files = {"app.py": texts[0]}
    for text in texts[1:]:
        releases.current = releases.cut({})
        releases.current.files = {"app.py": text}
    return releases


def _lines(letters):
    return "".join(f"{letter}\n" for letter in letters)


@pytest.mark.parametrize(
    ("before", "released", "running", "number", "reverted"),
    [
        ("abcdefghi", "Abcdefgh", "Abcdefgh", 1, "abcdefgh"),
        ("abcdefghi", "Abcdefgh", "Abcdefgh", 2, "Abcdefghi"),
        ("abcde", "abXYde", "12abXYde", 1, "12abcde"),
        ("abcde", "abde", "Abde", 1, "Abcde"),
        ("abcd", "abXcd", "XabXcd", 1, "Xabcd"),
        ("abcde", "abXde", "abYde", 1, None),
        ("abcde", "abde", "abcde", 1, None),
        ("abcd", "abXcd", "Xabcd", 1, None),
    ],
)
def test_a_hunk_is_undone_where_it_now_stands_or_not_at_all(before, released, running, number, reverted):
    releases = _releases_of(*map(_lines, (before, released, running)))
    if reverted:
        assert releases.cut_without(releases.all[1], number).files == {"app.py": _lines(reverted)}
    else:
        with pytest.raises(StateRefused, match="does not apply"):
            releases.cut_without(releases.all[1], number)


def test_care_tells_reverts_apart_and_no_refusal_names_a_version():
    with make_env("drawn:bad_release@payments", 1) as env:
        desk = Desk(env.reset(), lambda line: env.step(line)[0])
        releases = stack_of(env).releases[S.PAYMENTS]
        [place] = env.history.rules.places["bad_release"]
        innocent = next(each for each in releases.current.lineage if not place.endswith(f"@{each.version}"))
        running, older = releases.current.version, [each.version for each in releases.current.lineage[1:]]

        def verdict(line):
            desk.do(line)
            step = env.history.steps[-1]
            return step.changed, step.tried, step.free, step.puts_back

        for line in ("revert payments 0.0.0 1", "rollback payments 0.0.0", f"revert payments {running} 9"):
            assert verdict(line) == (False, True, False, "")
            assert "`changes payments" in desk.observation.error
            assert not any(version in desk.observation.error for version in older)
        assert verdict(f"revert payments {innocent.version} 1") == (True, False, False, "")
        assert verdict(f"revert payments {innocent.version} 1") == (False, True, False, "")
        assert verdict(f"deploy payments {running}") == (True, False, True, "")
        assert built_in()["bad_release"].runbook(desk) and desk.blamed == [place]
        assert env.history.steps[-1].puts_back == "bad_release"
        listed = next(row for row in desk.rows("changes payments") if row["version"] == innocent.version)
        assert listed["files"].split() == innocent.changed_files()
