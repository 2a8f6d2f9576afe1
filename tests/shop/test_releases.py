"""Releases are sets of files."""

from random import Random

import pytest

from tests.support.episodes import stack_of
from warroom import make_env
from warroom.env_api.library import run
from warroom.faults.shipping import ship
from warroom.harness.errors import HarnessError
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
