"""The war room's page, in Chromium."""

import re
import shutil

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.observability_parts import loopback

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
LAPTOP, PHONE = {"width": 1366, "height": 768}, {"width": 375, "height": 740}
expect.set_options(timeout=90_000)

pytestmark = pytest.mark.needs("chromium")


@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def browse(chromium, server):
    """Opens an address in a browser of its own. Any console error, or request to another host, fails the test."""
    pages, complaints = [], []

    def open_page(address, viewport=LAPTOP):
        origin = re.match(r"http://[^/]+", address)[0]
        pages.append(page := chromium.new_page(viewport=viewport))
        page.set_default_timeout(90_000)
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("request", lambda request: origin in request.url or complaints.append(request.url))
        page.goto(address)
        return page

    open_page.complaints = complaints
    yield open_page
    for page in pages:
        page.close()
    assert complaints == []


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def fill_in(page, *choices):
    for choice in ("Pick a task", *choices):
        page.get_by_label(choice).check()
    page.get_by_label("Task", exact=True).select_option("easy_1")
    page.get_by_label("Seed").fill("1")
    page.get_by_label("Your name").fill("First")


def join(browse, link, name, viewport=LAPTOP):
    page = browse(link, viewport)
    page.get_by_label("Your name").fill(name)
    press(page, "Join")
    expect(page.locator(".member").last).to_contain_text(name)
    return page


def run(page, line):
    page.get_by_label("Console", exact=True).fill(line)
    page.keyboard.press("Enter")


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_live_drill_from_the_page_to_the_debrief(server, browse):
    url = server(env={"WARROOM_TOKEN": "sesame", "KIBANA_PUBLIC_URL": "http://localhost:5601"})
    page = browse(f"{url}/?token=sesame")
    fill_in(page)
    press(page, "Page me")
    expect(page.get_by_label("The page")).to_contain_text("PAGE: HighErrorRate")
    expect(page.get_by_role("link", name="Kibana")).to_have_attribute("href", "http://localhost:5601")
    expect(page.get_by_role("timer")).not_to_contain_text("00:00")

    # The drill is solved from what the panels show: the service that throws, and then its newest release.
    thrown = page.locator(".log:has(pre)").first
    culprit = thrown.locator(".source").inner_text().split("-")[0]
    expect(page.locator(f"[data-service={culprit}]")).to_have_attribute("data-status", "degraded")
    thrown.hover()
    expect(page.locator(".following")).to_have_text("Held while you read")
    page.locator(".following").click()
    expect(page.locator(".following")).to_have_text("Following")
    thrown.get_by_role("button", name="trace").click()
    expect(page.locator(".span[data-failed]").last).to_contain_text(culprit)
    page.get_by_role("tab", name="Changes").click()
    page.get_by_label(f"Diff of {culprit}").first.click()
    expect(page.locator(".diff .added").first).to_be_visible()
    expect(page.get_by_role("button", name="Revert hunk 1")).to_have_attribute(
        "title", re.compile(r"^revert \w+ \S+ 1$")
    )
    page.locator(".diff").get_by_role("button", name=f"Blame release:{culprit}@").click()
    page.get_by_role("button", name="Roll back to").click()
    expect(page.locator(".pill")).to_have_text("Nothing is paging")
    expect(page.locator(".chart .mark")).to_have_count(3)

    page.locator("[data-service=provider]").click()
    press(page, "Statement")
    expect(page.locator(".rows td", has_text="authorization").first).to_be_visible()
    page.get_by_label("Filters").fill("kind=capture&limit=2")
    page.keyboard.press("Enter")
    expect(page.locator(".rows tbody tr")).to_have_text([re.compile("capture")] * 2)
    page.get_by_role("tab", name="Handbook").click()
    page.get_by_label("Page", exact=True).select_option(label="provider.md")
    expect(page.locator(".handbook td", has_text="POST /voids")).to_be_visible()

    press(page, "Resolve…")
    expect(page.locator(".blamed code")).to_have_text([re.compile(f"release:{culprit}@")])
    assert "bad_release" not in page.content()
    page.get_by_label("Kind of place").select_option("table")
    page.get_by_label("Which one").fill("payments")
    press(page, "File and go on")
    expect(page.get_by_role("log")).to_contain_text(", table:payments.")
    press(page, "Resolve…")
    press(page, "Withdraw table:payments")
    expect(page.get_by_role("log")).to_contain_text("withdraw table:payments")
    press(page, "Resolve…")
    press(page, "Declare healthy")
    expect(page.locator(".tile").first).to_contain_text("Recovered")
    expect(page.locator(".reasons")).to_contain_text("Diagnosed: bad_release.")
    expect(page.locator(".reasons")).not_to_contain_text("Wrongly")
    expect(page.locator(".event.change")).to_contain_text(re.compile(r"went from \d+% to 0%"))
    expect(page.locator(".repair .changing")).to_contain_text(f"rollback {culprit}")
    with page.expect_download() as download:
        press(page, "Export the postmortem")
    postmortem = download.value.path().read_text()
    assert f"### bad_release on {culprit}" in postmortem and "## The reference repair" in postmortem

    page.get_by_role("link", name="Past drills").click()
    expect(page.locator("tbody tr")).to_have_text([re.compile("easy_1, seed 1.*recovered.*First")])


def test_two_browsers_share_a_drill_that_survives_a_reload_and_shows_markup_as_text(server, browse):
    first = browse(server())
    fill_in(first, "Step by step", "Facilitator")
    press(first, "Open the lobby")
    expect(first.locator(".answer")).to_contain_text("bad_release")
    second = join(browse, first.get_by_label("Responder's link").input_value(), "<i>Zoë</i>", PHONE)
    press(first, "Start the clock")
    expect(second.get_by_label("The page")).to_contain_text("PAGE: HighErrorRate")
    expect(first.locator(".people")).to_contain_text("<i>Zoë</i>")
    assert "bad_release" not in second.content() and fits(second)

    # Postgres quotes a bad value in its log, so this puts markup into a real log line.
    run(first, f"sql create table notes as select concat('{MARKUP}')::int")
    expect(second.get_by_role("timer")).to_have_text("step 1 / 15")
    press(second, "Evidence")
    second.get_by_role("combobox", name="Service").select_option("db")
    press(second, "Search · 1 step")
    second.get_by_role("tab", name="Timeline").click()
    second.get_by_label("Status update").fill(MARKUP)
    press(second, "Post update · 1 step")
    expect(first.get_by_role("timer")).to_have_text("step 3 / 15")

    run(first, "failover")
    press(first, "Cancel")
    press(first, "Hint (3)")
    press(first, "Take the hint")
    expect(second.get_by_role("button", name="Hint (2)")).to_be_visible()
    first.get_by_role("tab", name="Logs").click()
    first.keyboard.press("/")
    first.keyboard.type("resta")
    first.keyboard.press("Tab")
    console = first.get_by_label("Console", exact=True)
    expect(console).to_have_value("restart ")

    before = first.locator(".room > main").inner_text()
    first.reload()
    expect(first.locator(".room > main")).to_contain_text("Hint 1 of 3")
    expect(first.get_by_role("timer")).to_have_text("step 3 / 15")
    expect(console).to_have_value("restart ")
    assert first.get_by_role("log").inner_text() in before
    console.press("ArrowUp")
    console.press("ArrowUp")
    expect(console).to_have_value("logs db warning")
    for page in (first, second):
        expect(page.locator(".log .message", has_text=MARKUP).first).to_be_attached()
        expect(page.locator(".event.status p")).to_have_text(MARKUP)
        expect(page.locator("main img, p > b:text-is('bold')")).to_have_count(0)

    run(first, "give-up")
    press(first, "Do it")
    expect(second.locator(".tile").first).to_contain_text("Not recovered")
    expect(second.locator(".event.status")).to_contain_text(f"{MARKUP}<i>Zoë</i>")
    assert fits(second)
    with second.expect_download() as download:
        press(second, "Export the postmortem")
    assert not re.search(r"(?<!\\)<(img|b|i)\b", download.value.path().read_text())


def test_a_team_of_three_plays_from_the_lobby_to_the_postmortem_and_then_shows_in_progress(server, browse):
    url = server()
    facilitator = browse(url)
    fill_in(facilitator, "Facilitator")
    press(facilitator, "Open the lobby")
    link = facilitator.get_by_label("Responder's link").input_value()
    commander, operator = join(browse, link, "Second"), join(browse, link, "=1+1 <b>bold</b>")
    communicator = join(browse, link, "Third", PHONE)
    facilitator.get_by_label("Fault to add").select_option("cache_down")
    facilitator.get_by_label("When it strikes").fill("0:02")
    press(facilitator, "Add this fault")
    expect(facilitator.locator(".scheduled")).to_contain_text("strikes at 00:02")
    expect(operator.get_by_role("button", name="Start the clock")).to_have_count(0)
    assert "PAGE" not in operator.content() and fits(communicator)

    press(commander, "Start the clock")
    expect(operator.locator(".entry.page")).to_contain_text("ServiceDown on cache")
    press(facilitator, "Pause")
    expect(facilitator.locator(".pill")).to_have_text("Paused")
    facilitator.wait_for_timeout(1200)  # A tick that was under way may still end.
    paused_at = facilitator.get_by_role("timer").inner_text()
    facilitator.wait_for_timeout(2200)
    assert facilitator.get_by_role("timer").inner_text() == paused_at
    press(facilitator, "Resume")
    press(communicator, "Update")
    communicator.get_by_label("Your update").fill("Logins fail.")
    press(communicator, "Post")
    for line in ("restart cache", "rollback auth"):
        run(operator, line)
    expect(commander.get_by_role("log")).to_contain_text("auth now runs")
    press(operator, "Resolve…")
    expect(operator.get_by_role("button", name="Declare healthy")).to_be_disabled()
    run(commander, "done bad_release cache_down")

    expect(commander.get_by_label("Who did what").locator("tbody tr")).to_have_text(
        [re.compile(r"Secondcommander\d00"), re.compile(r"operator\d20"), re.compile(r"Thirdcommunicator\d01")]
    )
    expect(commander.locator(".tile", has_text="First update")).to_contain_text("00:")
    for page in (commander, communicator):
        page.get_by_role("tab", name="Postmortem").click()
    commander.get_by_label("Contributing factor", exact=True).fill(MARKUP)
    press(commander, "Add the contributing factor")
    communicator.get_by_label("Action item", exact=True).fill("Add a canary")
    communicator.get_by_label("Owner").fill("Second")
    press(communicator, "Add the action item")
    for page in (commander, communicator):
        expect(page.locator(".note p")).to_have_text([f"{MARKUP}Second", "Add a canarySecond"])
    with commander.expect_download() as download:
        press(commander, "Export the postmortem")
    assert "| Add a canary | Second |  | open |" in download.value.path().read_text()

    communicator.get_by_role("link", name="Progress").click()
    expect(communicator.locator("td.person")).to_have_text(["=1+1 <b>bold</b>", "Second", "Third"])
    expect(communicator.locator("tbody tr").first).to_contain_text(re.compile("1 of 1.*2 of 1"))
    assert fits(communicator)
    communicator.get_by_role("link", name="Second").click()
    expect(communicator.get_by_label("Open action items")).to_contain_text("Add a canary")
    press(communicator, "Assign a drill…")
    communicator.get_by_role("combobox", name="Drill").select_option(label="Family: The backlog grows")
    assigned = browse(communicator.get_by_label("Assignment's link").input_value())
    expect(assigned.get_by_label("Your name")).to_have_value("Second")
    with assigned.expect_request("**/drills/start") as started:
        press(assigned, "Page me")
    assert started.value.post_data_json.items() >= {"family": "backlog", "assigned": True}.items()
    expect(assigned.get_by_label("The page")).to_contain_text("QueueBacklog")


def test_an_agent_is_watched_without_the_answer_and_its_history_is_stepped_through(server, browse):
    url = server()
    with httpx.Client(base_url=url, timeout=120) as agent:
        agent.post("/reset", json={"task_id": "easy_1", "seed": 1}).raise_for_status()
        page = browse(f"{url}/#/watch")
        page.get_by_role("link", name="Episode").click()
        agent.post("/step", json={"action": "changes"}).raise_for_status()
        expect(page.locator(".film .entry")).to_contain_text("min ago")
        sent = agent.get(f"/drills/watch/{page.url.rpartition('/')[2]}").raise_for_status().text
        assert "bad_release" not in sent and "easy_1" not in sent
        for line in ("rollback", "done"):
            agent.post("/step", json={"action": line}).raise_for_status()
        saved = agent.get("/history").content
    expect(page.get_by_label("What broke, and why")).to_contain_text("bad_release")

    page.get_by_role("link", name="Past drills").click()
    upload = page.locator("[type=file]")
    upload.set_input_files({"name": "notes.json", "mimeType": "application/json", "buffer": b"[]"})
    expect(page.get_by_role("status")).to_contain_text("The file is not a Warroom history")
    assert "422" in browse.complaints.pop()
    upload.set_input_files({"name": "run.json", "mimeType": "application/json", "buffer": b"\xef\xbb\xbf" + saved})
    page.get_by_role("tab", name="Step through").click()
    expect(page.locator(".film .entry")).to_contain_text("PAGE:")
    page.keyboard.press("ArrowRight")
    press(page, "Next step")
    expect(page.locator(".film .entry")).to_contain_text("now runs")


def test_a_page_of_another_origin_can_neither_play_nor_end_an_episode(server, chromium):
    url = server()
    httpx.post(f"{url}/reset", timeout=120).raise_for_status()
    attempts = """async (url) => {
        const body = JSON.stringify({action: "wait"});
        await fetch(`${url}/step`, {method: "POST", mode: "no-cors", body});
        await new Promise((done) => Object.assign(new Image(), {onerror: done, src: `${url}/grade?finish=true`}));
        const socket = new WebSocket(`${url.replace("http", "ws")}/ws`);
        return new Promise((done) => Object.assign(socket, {onopen: () => done(true), onerror: () => done(false)}));
    }"""
    with loopback(lambda _: httpx.Response(200, html="<p>Elsewhere</p>")) as elsewhere, chromium.new_page() as page:
        for origin in (elsewhere, elsewhere.replace("127.0.0.1", "localhost")):
            page.goto(origin)
            assert page.evaluate(attempts, url) is False
        state = httpx.get(f"{url}/state").json()
        assert (state["step_count"], state["done"]) == (0, False)
        page.goto(f"{url}/ping")  # From the server's own origin, the same script does all three.
        assert page.evaluate(attempts, url) is True
    state = httpx.get(f"{url}/state").json()
    assert (state["step_count"], state["done"]) == (1, True)
