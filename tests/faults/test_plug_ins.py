"""A broken plug-in or task file is named, and the rest works."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SUBCLASS = "from locked_role import LockedRole\nclass Mine(LockedRole): "
BROKEN = {
    "typo": ("def (", "SyntaxError"),
    "quits": ("raise SystemExit('no licence')", "no licence"),
    "lacks": ("import no_such_module", "no_such_module"),
    "other": ("Mine = 3", "is not a Fault"),
    "clash": (SUBCLASS + "name = 'cache_down'", "in use"),
    "loose": (SUBCLASS + "name, family = 'loose', 'database'", "Family"),
}


@pytest.fixture
def warroom(tmp_path):
    shutil.copy(Path(__file__).parents[2] / "examples/locked_role.py", tmp_path)
    for name, (source, _) in BROKEN.items():
        (tmp_path / f"{name}.py").write_text(source)
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
    entries = "".join(f"{name} = {name}:Mine\n" for name in BROKEN)
    (info / "entry_points.txt").write_text(f"[warroom.faults]\n{entries}locked_role = locked_role:LockedRole\n")
    (tmp_path / "sound.yaml").write_text("faults: [locked_role]")
    (tmp_path / "needy.yaml").write_text("faults: [typo]")
    env = os.environ | {"PYTHONPATH": str(tmp_path), "WARROOM_TASKS": str(tmp_path)}
    return lambda *arguments: subprocess.run(
        [sys.executable, "-m", "warroom", *arguments], cwd=tmp_path, env=env, capture_output=True, text=True
    )


def test_each_is_named_once_and_the_rest_is_listed_and_played(warroom):
    listed = warroom("tasks", "--json")
    names = {task["task_id"] for task in json.loads(listed.stdout)}
    assert listed.returncode == 0 and {"easy_0", "sound"} <= names and "needy" not in names
    *plug_ins, task_file = listed.stderr.splitlines()
    for line, (name, (_, why)) in zip(plug_ins, BROKEN.items(), strict=True):
        assert f"{name}:Mine" in line and why in line
    assert "needy.yaml:1" in task_file
    assert "success=true" in warroom("run", "sound").stdout


@pytest.mark.parametrize("arguments", [("check", "typo"), ("run", "needy")])
def test_asking_for_a_broken_one_gives_its_mistake(warroom, arguments):
    done = warroom(*arguments)
    assert done.returncode == 2 and "SyntaxError" in done.stderr.splitlines()[-1]


def test_fault_files_in_a_folder_need_no_package(tmp_path):
    example = (Path(__file__).parents[2] / "examples/locked_role.py").read_text()
    (tmp_path / "locked role.py").write_text(example.replace("\n", "\r\n"), "utf-8-sig")
    (tmp_path / "helper.py").write_text("LIMIT = 3")
    (tmp_path / "typo.py").write_text("def (")

    def faults(folder):
        command = [sys.executable, "-m", "warroom", "faults", "--json"]
        return subprocess.run(command, env=os.environ | {"WARROOM_PLUGINS": folder}, capture_output=True, text=True)

    listed = faults(str(tmp_path))
    assert '"locked_role"' in listed.stdout
    assert ["typo.py" in line and "SyntaxError" in line for line in listed.stderr.splitlines()] == [True]
    assert "WARROOM_PLUGINS names nowhere, which is no folder" in faults("nowhere").stderr
