import os
import resource
import subprocess
import sys

import pytest

from warroom.harness import host_limits

V1 = {"cpu,cpuacct/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/", {"cpu.max": "max 100000\n"}, 8),
        ("0::/", {"cpu.max": "6400000 100000\n"}, 8),
        ("0::/jobs/mine", {"jobs/cpu.max": "50000 100000\n", "jobs/mine/cpu.max": "max 100000\n"}, 1),
        ("4:cpu,cpuacct:/docker/abc\n3:cpuset:/\n0::/", V1 | {"cpu,cpuacct/cpu.cfs_quota_us": "200000\n"}, 2),
        ("4:cpu,cpuacct:/", V1 | {"cpu,cpuacct/cpu.cfs_quota_us": "-1\n"}, 8),
        ("", {}, 8),
    ],
)
def test_cores_heed_affinity_and_quotas(tmp_path, monkeypatch, membership, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    for name, text in ({f"sys/fs/cgroup/{k}": v for k, v in files.items()} | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert host_limits.cores(tmp_path) == cores


def test_a_pool_fits_its_turns_to_one_allowed_core_and_raises_the_open_files_limit():
    hard = min(2048, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    script = (
        "import os, resource\nfrom warroom.faults.shop import SHOP\n"
        "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
        f"resource.setrlimit(resource.RLIMIT_NOFILE, (256, {hard}))\n"
        "print(SHOP.pool('local').turns._value, resource.getrlimit(resource.RLIMIT_NOFILE)[0])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == f"4 {hard}\n"
