"""Times the progress page in Chromium over 5,000 saved drills of 50 people, in each format of record.

The drills are copies of two real ones: one played now, and the stored one of format 1.
Usage: python benchmarks/progress_page.py [RECORDS]
"""

import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import psutil
from playwright.sync_api import Browser, sync_playwright

PEOPLE = 50
REPEATS = 5
FORMAT_1 = Path(__file__).parents[1] / "tests/stored/format-1/drills"


def play_one(data: Path) -> Path:
    command = [sys.executable, "-m", "warroom", "drill", "hard", "--seed", "100000", "--steps"]
    settings = os.environ | {"WARROOM_DATA": str(data)}
    subprocess.run(command, input="done\r", env=settings, text=True, capture_output=True, check=True)
    return data / "drills"


def multiply(source: Path, folder: Path, count: int) -> None:
    record = json.loads(next(source.glob("*.drill.json")).read_text())
    folder.mkdir(parents=True)
    history = shutil.copy(next(source.glob("*.history.json")), folder.parent / "history")
    for number in range(count):
        team = [f"Person {(number + seat) % PEOPLE}" for seat in range(3)]
        started_at = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=number)
        own = {"id": f"{number:032x}", "started_at": started_at.isoformat(), "responders": team}
        people = {"people": [{"name": name, "role": "operator"} for name in team]} if "people" in record else {}
        (folder / f"{own['id']}.drill.json").write_text(json.dumps(record | own | people, indent=1))
        os.link(history, folder / f"{own['id']}.history.json")


@contextlib.contextmanager
def serving(data: Path) -> Iterator[tuple[str, psutil.Process]]:
    command = [sys.executable, "-m", "warroom", "up", "--port", "0"]
    settings = os.environ | {"WARROOM_DATA": str(data)}
    with subprocess.Popen(command, env=settings, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            yield server.stdout.readline().split()[-1], psutil.Process(server.pid)
        finally:
            server.terminate()


def open_page_s(browser: Browser, url: str, shown: str = f"td.person >> nth={PEOPLE - 1}") -> float:
    with browser.new_page() as page:
        began = time.monotonic()
        page.goto(url)
        page.locator(shown).wait_for()
        return time.monotonic() - began


def measure(browser: Browser, data: Path) -> list[float]:
    """Times the start page too, which reads no record, and so shows what the browser and the machine cost."""
    with serving(data) as (url, server):
        progress = f"{url}/#/progress"
        first_s, began = open_page_s(browser, progress), time.monotonic()
        httpx.get(f"{url}/drills/progress.csv", timeout=600).raise_for_status()
        first_csv_s = time.monotonic() - began
        later = [(open_page_s(browser, progress), open_page_s(browser, url, ".setup")) for _ in range(REPEATS)]
        cpu_before_s = sum(server.cpu_times()[:2])
        for _ in range(REPEATS):
            httpx.get(f"{url}/drills/progress", timeout=600).raise_for_status()
        cpu_s = (sum(server.cpu_times()[:2]) - cpu_before_s) / REPEATS
    return [first_s, *map(statistics.median, zip(*later, strict=True)), cpu_s, first_csv_s]


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else 5000
    print("format,first_page_s,later_pages_median_s,start_page_median_s,server_cpu_s,first_csv_s,load")
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for number, source in ((2, play_one(Path(scratch, "played"))), (1, FORMAT_1)):
            multiply(source, Path(scratch, str(number), "drills"), count)
            figures = *measure(browser, Path(scratch, str(number))), os.getloadavg()[0]
            print(number, *(f"{each:.2f}" for each in figures), sep=",", flush=True)


if __name__ == "__main__":
    main()
