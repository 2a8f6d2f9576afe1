"""The corpus of generated defects, and the releases that hide them. Nothing here starts a stack."""

import re
import subprocess
import sys
from itertools import pairwise
from random import Random

import pytest

from warroom.faults.draw import draw
from warroom.faults.generated.candidates import candidates
from warroom.faults.generated.changes import rewrites
from warroom.faults.generated.defect import HELD_OUT_MODULES, corpus
from warroom.faults.generated.fault import hunk_pattern
from warroom.faults.generated.mechanisms import HELD_OUT, MECHANISMS
from warroom.faults.generated.mutations import mutants
from warroom.faults.generated.releases import LARGE_LINES, LARGE_RELEASES, Past
from warroom.faults.shop import SHOP
from warroom.harness.errors import Refused
from warroom.harness.records.options import Options
from warroom.harness.targets.shop.hunks import hunks_between, undone
from warroom.harness.targets.shop.layout import APPS
from warroom.harness.targets.shop.races import KINDS


def defects_of(seed, **options):
    return [fault.defect for fault in draw(Options(task_id="expert", seed=seed, **options)).faults]


def test_the_corpus_was_validated_against_todays_source():
    outdated = {each.id: each.name for each in corpus()}
    for each in candidates():
        outdated.pop(each.id, None)
    assert not outdated, "the shop's source or a rewrite has changed; run `warroom corpus`"


def test_every_defect_has_a_mechanism_and_a_grade_can_name_it():
    assert all(SHOP.cause(each.name).family is MECHANISMS[each.mechanism].family for each in corpus())
    assert {kind for each in MECHANISMS.values() for kind in each.races} == set(KINDS)


def test_a_slip_is_made_once_in_a_place_and_only_in_the_rewritten_lines():
    source = "def fee(usd_cents, net_cents, fee_cents):\n    kept = 1\n    return usd_cents // 100\n"
    found = {mechanism: text.splitlines()[2].strip() for mechanism, text in mutants(source, range(2, 3))}
    assert found == {
        "wrong_operator": "return usd_cents % 100",
        "dropped_term": "return usd_cents",
        "wrong_rounding": "return round(usd_cents / 100)",
        "wrong_variable": "return fee_cents // 100",
        "wrong_scale": "return usd_cents // 10",
    }
    assert len(list(mutants(source, range(2, 3)))) == len(found)


def test_a_defect_is_one_hunk_of_a_large_release_and_can_be_undone_alone():
    for defect in Random(0).sample([each for each in corpus() if each.change], 25):
        change = defect.change
        past = Past(defect.service, [change], Random(defect.id))
        innocent = past.sources()[-1]
        past.add(change)
        sources = past.sources()
        releases = [(list(hunks_between(old, new)), new) for old, new in pairwise(sources)]
        sizes = [sum(line[0] != " " for hunk in hunks for line in hunk.shown.splitlines()) for hunks, _ in releases]
        assert sum(size >= LARGE_LINES for size in sizes) == LARGE_RELEASES[defect.service]
        [(hunk, released, size)] = [
            (hunk, files, size)
            for (hunks, files), size in zip(releases, sizes, strict=True)
            for hunk in hunks
            if re.search(hunk_pattern(change), hunk.shown, re.MULTILINE)
        ]
        assert size >= LARGE_LINES
        assert undone(hunk, released[change.file], sources[-1][change.file]) == innocent[change.file]


def test_no_harmless_rewrite_uses_a_name_that_is_not_there(tmp_path):
    for service in APPS:
        for number, change in enumerate(rewrites(service)):
            (tmp_path / f"{service}_{number}.py").write_text(change.put(change.after))
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select=F821", tmp_path]
    checked = subprocess.run(command, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout


def test_the_test_split_holds_out_whole_mechanisms_and_modules():
    def held_out(split):
        defects = [each for seed in range(30) for each in defects_of(seed, split=split)]
        return {each.mechanism in HELD_OUT or each.module in HELD_OUT_MODULES for each in defects}

    assert (held_out("train"), held_out("test")) == ({False}, {True})


def test_a_seed_fixes_its_defects_and_their_number_is_not_given_away():
    draws = [draw(Options(task_id="expert", seed=seed)) for seed in range(40)]
    assert {len(each.faults) for each in draws} == {0, 1, 2, 3}
    assert {each.incident.rules.max_steps for each in draws} == {60}
    assert [[fault.defect for fault in each.faults] for each in draws[:5]] == [defects_of(seed) for seed in range(5)]


def test_a_level_can_be_chosen_at_the_reset():
    assert {len(defects_of(seed, level=4)) for seed in range(20)} == {0, 3}
    assert draw(Options(task_id="easy", seed=1, level=2)).incident.level.number == 2
    with pytest.raises(Refused, match="level"):
        Options.parse({"level": 5})


def test_no_rewrite_beside_a_defect_stops_calling_it():
    defect = next(each for each in corpus() if each.change and each.change.function == "payment_entries")
    for seed in range(20):
        assert (
            "pricing.payment_entries(" in Past(defect.service, [defect.change], Random(seed)).sources()[-1]["orders.py"]
        )
    assert any(
        "payment_entries(" not in Past(defect.service, [], Random(n)).sources()[-1]["orders.py"] for n in range(20)
    )
