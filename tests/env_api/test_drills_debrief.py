"""What a drill makes of its history: effects, times, stakeholders' requests and roles, on small hand-made ones."""

import pytest

from warroom.env_api.drills import team
from warroom.env_api.drills.debrief import debrief
from warroom.env_api.drills.stakeholders import Stakeholders
from warroom.env_api.drills.team import Team
from warroom.faults.shop import SHOP
from warroom.harness.errors import Refused
from warroom.harness.records.history import History, Request, Rules, Step, Tick
from warroom.harness.records.observation import Grade, Observation, Reward
from warroom.harness.records.options import Options

BACKLOG = "QueueBacklog:cache"
POP = "redis LPOP queue:settlements"


def tick(failed=0, depth=0, outcome="failed"):
    requests = [Request("pay", number, outcome if number < failed else "ok", 502, 1) for number in range(10)]
    return Tick(requests=requests, paging=[BACKLOG] if depth > 5 else [], resources={"cache.queue_depth": depth})


def step(line, at, changed=False):
    action = SHOP.action_model.parse(line).fields()
    return Step(action=action, changed=changed, ticks_played=at, observation=Observation(), reward=Reward(value=0))


def live(ticks, steps=(), recovered=True):
    """Returns a live history whose page came with the first of the ticks."""
    places = {"poison_message": ["key:queue"]}
    return History(
        catalogue_version=2,
        started_at="2027-01-01T00:00:00+00:00",
        runtime="local",
        options=Options(task_id="fault:poison_message", seed=0),
        rules=Rules(max_steps=15, causes=list(places), places=places, par=1, ticks_per_step=60),
        before=ticks[:1],
        ticks=ticks[1:],
        steps=list(steps),
        grade=Grade(score=0.9, status="graded", recovered=recovered, steps=0, causes=[], reasons=[]),
    )


def effects_of(history):
    return [event.effect for event in debrief(history, SHOP).timeline if event.kind == "change"]


DRAINING = [tick(depth=depth) for depth in (470, 480, 490, 400, 300, 200, 100, 0, 0, 0)]


def test_a_fix_that_takes_five_ticks_to_drain_is_credited_and_detected_before_the_recovery():
    history = live(DRAINING, [step(POP, 2, changed=True), step("done key:queue", 9)])
    assert effects_of(history) == [f"Failing requests stayed at 0%. Cleared {BACKLOG}. That took 00:05."]
    account = debrief(history, SHOP)
    assert (account.detected, account.recovered) == ("00:02", "00:07")


def test_a_fix_keeps_its_credit_when_an_impatient_change_follows_it():
    history = live(DRAINING, [step(POP, 2, changed=True), step("restart auth", 5, changed=True)])
    fix, restart = effects_of(history)
    assert "its queue_depth fell from 490 to 300" in fix and "may be due to the change just before" in restart
    assert debrief(history, SHOP).detected == "00:02"


def test_a_change_gets_no_credit_for_one_lucky_tick_and_is_told_when_relief_does_not_last():
    lucky = live([*[tick(6)] * 8, tick(3)], [step("restart auth", 1, changed=True)], recovered=False)
    assert (effects_of(lucky), debrief(lucky, SHOP).detected) == (["Failing requests stayed at 60%."], "never")
    relieved = live([tick(6), *[tick()] * 4, *[tick(6)] * 3], [step("restart auth", 1, changed=True)], recovered=False)
    assert effects_of(relieved) == ["Failing requests went from 60% to 0%. It did not last."]


def test_a_silent_incident_is_detected_at_its_revert_and_recovered_when_the_books_are_mended():
    lines = {3: "restart auth", 5: "revert payments 1.0.1 2", 8: "sql update refunds set status = 'pending'"}
    steps = [step(line, at, changed=True) for at, line in lines.items()]
    for at_page in (tick(), tick(1, outcome="wrong")):
        history = live([at_page, *[tick()] * 12], steps[1:] if at_page.failure_share else steps)
        history.rules = history.rules.model_copy(update={"places": {"poison_message": ["release:payments@1.0.1"]}})
        account = debrief(history, SHOP)
        assert (account.detected, account.recovered) == ("00:05", "00:08")


def test_silence_is_measured_from_the_page_between_updates_and_to_the_end():
    ticks = [tick(3)] * 301
    for updates, expected in {
        (): ("never", "05:00"),
        (70, 100): ("01:10", "03:20"),
        (20, 280): ("00:20", "04:20"),
    }.items():
        account = debrief(live(ticks, [step("report working", at) for at in updates], recovered=False), SHOP)
        assert (account.first_update, account.longest_silence) == expected


def requests_during(ticks, updates=(), page=""):
    """Plays the ticks to the stakeholders, and returns who asked what, by the second."""
    history = live(ticks[:1])
    history.page = page
    stakeholders, asked = Stakeholders(history, SHOP.topology, ticks[0].paging), {}
    for second, each in enumerate(ticks[1:], 1):
        history.ticks.append(each)
        history.steps += [step("report working", second)] if second in updates else []
        if request := stakeholders.next_request(each.paging):
            asked[second] = f"{request.who}: {request.text}"
    return asked


def test_stakeholders_quote_the_real_impact_escalate_and_are_calmed_by_an_update():
    asked = requests_during([tick(3)] * 900)
    assert list(asked) == [60, 240, 420]
    assert asked[60] == (
        "Customer support: Since the page, 180 of 600 payments have failed, for 3 customers. "
        "What can we tell customers?"
    )
    assert asked[240].startswith("The head of engineering") and "no update for 04:00" in asked[240]
    assert asked[420].startswith("The chief executive")
    calmed = requests_during([tick(3)] * 400, updates=(30, 200))
    assert list(calmed) == [380] and calmed[380].endswith("What has changed since your last update?")


def test_stakeholders_notice_a_lasting_turn_and_not_a_blip():
    asked = requests_during([*[tick(2)] * 10, tick(10), *[tick(2)] * 10, *[tick(8)] * 15, *[tick()] * 20])
    assert list(asked) == [30, 45]
    assert "80% of requests fail, up from 20%" in asked[30] and asked[45].endswith("that it is over?")


def test_stakeholders_know_nothing_of_wrong_answers_but_the_ticket():
    asked = requests_during([tick(5, outcome="wrong")] * 70, page="TICKET: I paid twice.")
    assert asked == {
        60: "Customer support: No request has failed. A ticket says: “I paid twice.” What can we tell customers?"
    }


def test_there_is_one_commander_who_is_replaced_only_by_consent_or_when_away(monkeypatch):
    people = Team()
    for name in "ABCD":
        people.visit(name, running=name != "D")
    assert [each["role"] for each in people.view()] == ["commander", "operator", "communicator", "operator"]
    assert [each.name for each in people.people()] == ["A", "B", "C"]
    with pytest.raises(Refused, match="A is the commander"):
        people.assign("B", "commander", by="B")
    with pytest.raises(Refused, match="gives others their roles"):
        people.assign("C", "operator", by="B")
    people.assign("C", "commander", by="A")
    assert [each["role"] for each in people.view()] == ["communicator", "operator", "commander", "operator"]
    monkeypatch.setattr(team, "PRESENT_FOR_S", 0)
    people.assign("B", "commander", by="B")
    assert people.commander == "B"
