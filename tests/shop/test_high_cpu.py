"""HighCpu comes from the kernel's figures alone, on an idle host and on a loaded one."""

import subprocess
import sys

import pytest

from tests.support.episodes import healthy_shop
from warroom.env_api.library import run
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.waiting import until

SPIN = "print('begun', flush=True)\nwhile True: pass"
SCRIPTS = {
    "loop": SPIN,
    "thread": f"import threading\nthreading.Thread(target=exec, args=[{SPIN!r}]).start()\nthreading.Event().wait()",
    # The child ends once its parent has.
    "child": "import os\nparent = os.getpid()\nif os.fork(): os.wait()\n"
    "print('begun', flush=True)\nwhile os.getppid() == parent: pass",
}
ANCHOR = "\nservice = Service()\n"
SPINNING_RELEASE = """
import asyncio
async def poll():
    while True:
        await asyncio.sleep(0)
tasks = []
"""
LOOP_OF_THE_HOST = "import time\nend = time.monotonic() + 120\nwhile time.monotonic() < end: pass"


@pytest.fixture
def shop(runtime):
    shop = run(healthy_shop(runtime))
    yield shop
    run(shop.stack.close())


@pytest.fixture
def loaded_host():
    loops = [subprocess.Popen([sys.executable, "-c", LOOP_OF_THE_HOST]) for _ in range(4)]
    yield
    for loop in loops:
        loop.kill()
        loop.wait()


def high_cpu(shop, ticks):
    """The services that page for their CPU, in each of the next ticks."""
    pages = [run(shop.tick()).paging for _ in range(ticks)]
    return [[page.removeprefix("HighCpu:") for page in each if page.startswith("HighCpu:")] for each in pages]


def begun(stack, times):
    async def logged():
        return stack.files.read("/var/log/auth-1.log").count("begun") == times

    return run(until(logged, 60))


def test_on_a_loaded_host_it_fires_for_each_spinner_and_for_nothing_else(shop, loaded_host):
    stack = shop.stack
    run(stack.spawn("payments-1", "sleeper", "import time\ntime.sleep(3600)"))
    assert high_cpu(shop, 20) == [[]] * 20
    for number, (name, script) in enumerate(SCRIPTS.items(), 1):
        process = run(stack.spawn("auth-1", name, script))
        assert begun(stack, number)
        assert high_cpu(shop, 3) == [["auth"]] * 3, name
        run(stack.processes.kill(process))
        assert high_cpu(shop, 1) == [[]], name


def test_a_script_that_spins_is_held_between_ticks_and_an_idle_one_is_not(shop):
    stack = shop.stack
    run(stack.spawn("auth-1", "spinner", SPIN))
    run(stack.spawn("auth-1", "sleeper", "import time\nprint('begun', flush=True)\ntime.sleep(3600)"))
    assert begun(stack, 2)
    assert high_cpu(shop, 2) == [["auth"]] * 2

    async def at_rest():
        usage = await stack.runtime.usage({"spinner": [], "sleeper": []})
        return (usage["spinner"].state, usage["sleeper"].state) == ("stopped", "sleeping")

    assert run(until(at_rest, 60))


def test_it_fires_for_a_release_that_spins_until_that_is_rolled_back(shop):
    stack = shop.stack
    good = stack.releases[S.GATEWAY].current
    admit = "    body = await admit(request)\n"
    start = "    if not tasks:\n        tasks.append(asyncio.create_task(poll()))\n"
    spinning = stack.releases[S.GATEWAY].cut({ANCHOR: SPINNING_RELEASE + ANCHOR, admit: start + admit})
    assert run(stack.deploy(spinning, "Poll"))
    assert high_cpu(shop, 5) == [["gateway"]] * 5
    assert run(stack.deploy(good, "Roll back"))
    assert high_cpu(shop, 3) == [[]] * 3
