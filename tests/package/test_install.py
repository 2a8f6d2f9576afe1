"""Warroom as a stranger gets it: from a wheel, and with nothing in its cache."""

import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import Distribution
from pathlib import Path

import httpx
import pytest
from packaging.requirements import Requirement

from warroom import HarnessError
from warroom.harness.runtimes import programs

REPOSITORY = Path(__file__).parents[2]
FOLDERS = ("agents", "env_api", "faults", "harness", "observability", "package", "services")
ONLY_FOR_COMPOSE = {"observability/prometheus.yml", "observability/rules.yml", "services/.dockerignore"}


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    """Built from a copy, since setuptools leaves a build folder whose stale files would get into later wheels."""
    top = tmp_path_factory.mktemp("a wheel")
    for name in FOLDERS:
        shutil.copytree(REPOSITORY / name, top / "source" / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(REPOSITORY / name, top / "source")
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", top / "source"], cwd=top, check=True)
    [wheel] = top.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(top / "site packages")
    return top / "site packages"


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix() for path in found}


def test_the_wheel_holds_every_file_and_no_other_package(unpacked):
    source = {f"{name}/{path}".removeprefix("package/") for name in FOLDERS for path in files(REPOSITORY / name)}
    assert files(unpacked / "warroom") == source - ONLY_FOR_COMPOSE
    assert [path.name for path in unpacked.iterdir() if path.suffix != ".dist-info"] == ["warroom"]


def test_the_wheel_keeps_another_package_from_bringing_mcp_2(unpacked):
    required = map(Requirement, Distribution.at(next(unpacked.glob("*.dist-info"))).requires)
    [mcp] = (each for each in required if each.name == "mcp")
    assert list(mcp.specifier.filter(["1.30.0", "2.0.0"])) == ["1.30.0"]


def test_the_wheel_plays_and_serves_the_page_beside_a_users_own_services_and_faults(unpacked, server, tmp_path):
    for name in ("services", "faults"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("raise SystemExit('this is the package of the user')")
    http = httpx.Client(base_url=server(env={"PYTHONPATH": str(unpacked)}), timeout=120)
    http.post("/reset", json={"task_id": "easy_1", "seed": 0}).raise_for_status()
    http.post("/step", json={"action": "rollback"})
    assert http.get("/grade?finish=true").json()["recovered"]
    (unpacked / "warroom/env_api/drills/static/index.html").write_text("from the wheel")
    assert http.get("/").text == "from the wheel" and http.get("/drills/static/main.js").status_code == 200


def test_first_runs_at_once_build_once_and_never_use_a_broken_build(tmp_path, monkeypatch):
    script = (
        "import sys, time\nfrom warroom.harness.runtimes.programs import cached\n"
        "def build(folder):\n"
        "    print('built')\n"
        "    for part in 'ab':\n"
        "        (folder / part).open('x').close(), time.sleep(0.5)\n"
        "print(*sorted(path.name for path in cached('thing', 'recipe', build).glob('[!.]*')))"
    )

    def breaks_off(folder):
        (folder / "half").touch()
        raise ConnectionError

    monkeypatch.setenv("WARROOM_CACHE", str(tmp_path))
    with pytest.raises(ConnectionError):
        programs.cached("thing", "recipe", breaks_off)
    with ThreadPoolExecutor() as threads:
        said = threads.map(lambda _: subprocess.check_output([sys.executable, "-c", script], text=True), range(3))
    assert sorted(said) == ["a b\n", "a b\n", "built\na b\n"]


@pytest.mark.parametrize(("install", "problem"), [("pass", None), ("raise OSError('no route')", "no route")])
def test_a_crash_at_the_installers_shutdown_fails_no_first_run(tmp_path, monkeypatch, install, problem):
    (tmp_path / "rattler.py").write_text(
        "import atexit, ctypes\natexit.register(ctypes.string_at, 0)\n"
        "class VirtualPackage: detect = list\n"
        "async def solve(*_, **__): pass\n"
        f"async def install(*_, **__): {install}\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("WARROOM_CACHE", str(tmp_path / "cache"))
    if problem:
        with pytest.raises(HarnessError, match=f"from conda-forge: {problem}$"):
            programs.programs()
    else:
        assert (programs.programs() / ".complete").exists()
