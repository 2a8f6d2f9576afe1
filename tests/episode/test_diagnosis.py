"""A drawn task is diagnosed by place, and nothing before its end tells a right place from a wrong one."""

from itertools import count

from warroom import make_env
from warroom.faults.draw import draw
from warroom.faults.registry import built_in
from warroom.harness.records.options import Options


def test_a_drawn_task_takes_places_and_gives_nothing_away():
    seed = next(n for n in count() if draw(Options(task_id="easy", seed=n)).incident.rules.causes == ["cache_down"])
    with make_env("easy", seed, rewards="shaped") as env:
        briefing = env.reset().briefing
        shown = env.step("help")[0].output
        assert "config:SERVICE/KEY" in shown and not any(name in briefing + shown for name in built_in())

        true_name, false_name = (env.step(f"done {name}")[0].error for name in ("cache_down", "cache_full"))
        assert "is no place" in true_name and true_name.replace("cache_down", "cache_full") == false_name

        env.step("restart cache")
        env.step("wait")
        (right, paid_right, *_), (wrong, paid_wrong, *_) = (
            env.step(f"resolve {place}") for place in ("instance:redis", "slot:unheard_of")
        )
        assert (right.error, wrong.error) == (None, None) and paid_right == paid_wrong == 0
        assert wrong.output == "Causes on file: instance:cache, slot:unheard_of."

        assert "job:x is not on file" in env.step("withdraw slot:unheard_of job:x")[0].error
        assert "at most 100" in env.step(f"resolve {' '.join(f'job:j{n}' for n in range(99))}")[0].error
        assert env.step("withdraw slot:unheard_of")[0].output == "Causes on file: instance:cache."
        grade = env.step("done process:redis")[0].grade
    assert (grade.correctness, grade.causes, grade.places[0]) == (1, ["cache_down"], "instance:cache")
