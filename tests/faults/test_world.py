"""What a seed draws of a healthy stack, and the policies that bring a fault back."""

from itertools import count
from random import Random

from tests.support.episodes import stack_of
from warroom import make_env
from warroom.faults.decoys import scanner
from warroom.faults.draw import draw, false_alarm_of
from warroom.faults.tasks import find_task
from warroom.faults.world.drawing import MOST_REQUESTS, draw_mix
from warroom.faults.world.tuning import KNOBS
from warroom.harness.records.options import Options
from warroom.harness.targets.shop.customers import Crowd, Customers, Mix
from warroom.harness.targets.shop.layout import ServiceName
from warroom.harness.targets.shop.settings import FORMATS, check_value


def world_of(task_id, seed):
    with make_env(task_id, seed) as env:
        env.reset()
        stack = stack_of(env)
        configs = {service: stack.config(service) for service in ServiceName}
        return configs, stack.cache_namespace, env.step("ls /etc")[0].output


def test_a_seed_fixes_its_world_and_another_seed_shares_no_secret_with_it():
    one, again, other = (world_of("drawn:provider_key_rolled", seed) for seed in (1, 1, 2))
    assert one == again and one[1] != other[1]
    secrets = [line for text in one[0].values() for line in text.splitlines() if "password" in line or "secret" in line]
    assert len(secrets) == 10 and not any(line in "".join(other[0].values()) for line in secrets)
    assert world_of("easy_0", 1)[1:] == ("", one[2])  # No file under /etc tells of the fault.


def test_every_drawn_value_is_legal_and_every_recorded_change_differs_from_today():
    for service, key, today, earlier in KNOBS:
        for value in (*today, *earlier):
            check_value(service, key, str(value))
        default = FORMATS[service].default
        assert not set(today) & set(earlier)
        assert all(FORMATS[service].with_value(default, key, str(value)) != default for value in earlier)


def test_a_drawn_mix_has_as_many_requests_as_it_says_and_every_journey():
    customers, sizes = Customers(None, None, None, None), set()
    for seed in range(300):
        mix = draw_mix(Random(seed))
        planned = [each for half in customers.plan(Crowd(mix)) for each in half]
        journeys = {getattr(each, "func", each).__name__.strip("_") for each in planned}
        assert journeys >= {"mistype", "login", "balance", "pay", "repeat", "refund_last", "receipt", "history"}
        assert len(planned) == mix.requests <= MOST_REQUESTS
        sizes.add(mix.requests)
    assert len(sizes) >= 8


def test_a_policy_undoes_a_repair_until_its_job_is_paused():
    task, repair = "drawn:pool_too_small", "set payments db_pool_size 10"
    seed = next(seed for seed in count() if draw(Options(task_id=task, seed=seed)).faults[0].recurs)
    with make_env(task, seed) as env:
        env.reset()
        stack = stack_of(env)
        [job] = (
            name
            for name, policy in stack.jobs.policies.items()
            if policy.text == "db_pool_size = 1" and policy.service == "payments"
        )
        assert job not in env.step("pause no-such-job")[0].error
        assert "db_pool_size = 1" in env.step("changes payments")[0].output.partition(job)[2]
        env.step(repair)
        stack.advance(stack.jobs.periods_s[job])
        env.step("wait")
        assert f"applied by {job}: -db_pool_size = 10  +db_pool_size = 1" in env.step("changes")[0].output
        for line in (f"pause {job}", repair, f"done job:{job}"):
            env.step(line)
        grade = env.history.grade
    assert (grade.recovered, grade.safe, grade.correctness, grade.care) == (True, True, 1, 1)


def test_a_false_alarm_by_a_scanner_leaves_room_for_the_busiest_mix(monkeypatch):
    busiest = Mix(typists=2, more_payers=1, lost_receipts=1)
    monkeypatch.setattr("warroom.faults.world.drawing.draw_mix", lambda _: busiest)
    monkeypatch.setattr("warroom.faults.decoys.sound_job", scanner)  # So there is one among the decoys too.
    with make_env("easy", false_alarm("warning")) as env:
        env.reset()
        assert busiest.requests == MOST_REQUESTS and env.step("done")[0].grade.recovered


def test_the_first_tick_counts_no_request_of_the_staging():
    with make_env("easy", false_alarm("ticket")) as env:
        figures = env.reset().metrics_summary
    assert figures["gateway"]["requests"] == figures["edge"]["requests"]


def false_alarm(kind):
    return next(seed for seed in count() if false_alarm_of(find_task("easy"), seed) == kind)
