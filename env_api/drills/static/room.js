// The drill's screen.

import { Refusal, call, every } from "./api.js";
import { handbookPanel, providerPanel } from "./books.js";
import { chart } from "./chart.js";
import { consoleCard } from "./console.js";
import { Desk } from "./desk.js";
import { askName, commands, confirm, diagnose, invite, statusUpdate, teamDialog } from "./dialogs.js";
import { attempt, brand, button, card, enlarger, h, keep, toast } from "./dom.js";
import { changesPanel, logsPanel, tracesPanel } from "./evidence.js";
import { answerPanel } from "./facilitator.js";
import { clock, figure, percent, when } from "./format.js";
import { lobby } from "./lobby.js";
import { drawAlerts, serviceMap } from "./map.js";
import { serviceCard } from "./service.js";
import { roster, timelinePanel } from "./team.js";

const POLL_MS = 1000;
const FOLLOW_MS = 5000;
const CHART_WINDOW_S = 300;
const CHARTS = {
  errors: { title: "Errors", format: percent, atLeast: 0.1 },
  latency: { title: "Latency, ms", format: figure, atLeast: 10 },
  saturation: { title: "Saturation", format: (value) => `${Math.round(value)}%`, atLeast: 100 },
};
const PANEL_OF = { logs: "Logs", traces: "Traces", changes: "Changes", diff: "Changes", provider: "Provider", handbook: "Handbook" };
const RESOURCES = { connections_percent: " conns", maxmemory_percent: " mem", heap_used_percent: " heap", cpu_percent: " cpu" };

function charts(desk) {
  let column = 0;
  const all = Object.entries(desk.catalogue.charted).map(([name, signals]) => ({
    ...chart({ ...CHARTS[name], tickName: (tick) => when(tick, desk.live) }),
    signals: signals.map(([service, signal]) => ({ name: service, label: service + (RESOURCES[signal] ?? ""), column: ++column })),
  }));
  function draw(view, marks) {
    const newest = desk.samples.at(-1)[0];
    const rows = desk.samples.filter(([tick]) => tick >= newest - CHART_WINDOW_S);
    const span = { from: rows[0][0], to: Math.max(newest, desk.live ? 30 : view.limit) };
    for (const each of all) {
      const series = each.signals.map((signal) => ({ ...signal, values: rows.map((row) => row[signal.column]) }));
      each.draw({ ticks: rows.map(([tick]) => tick), series: series.filter(({ values }) => values.some((value) => value !== null)), marks, ...span });
    }
  }
  return { node: h(".charts", all.map((each) => each.node)), draw };
}

function evidence(desk, first, left) {
  const tabKey = `warroom.tab.${desk.key}`;
  const provider = Object.values(desk.catalogue.services).find((each) => each.outside)?.outside;
  const panels = {
    Logs: logsPanel(desk, (trace_id) => open("Traces", { trace_id })),
    Traces: tracesPanel(desk),
    Changes: changesPanel(desk),
    Timeline: timelinePanel(desk, first.first_page),
    ...(provider && { Provider: providerPanel(desk, provider) }),
    ...(desk.catalogue.handbook.length && { Handbook: handbookPanel(desk) }),
    ...(first.answer && { Answer: answerPanel(desk) }),
  };
  const tabs = Object.keys(panels).map((name) => button(name, () => open(name), { role: "tab" }));
  let current;

  async function open(name, look) {
    sessionStorage.setItem(tabKey, (current = name));
    for (const tab of tabs) {
      tab.ariaSelected = String(tab.textContent === name);
      panels[tab.textContent].node.hidden = tab.textContent !== name;
    }
    // An open diff stays, so that someone can check it against another panel.
    if (look || (desk.live && !desk.paused && !panels[name].showsDiff?.())) await panels[name].load?.(look);
  }

  attempt(() => open(sessionStorage.getItem(tabKey) ?? (first.answer ? "Answer" : "Logs")));
  // A failure here shows in the poll's banner.
  every(FOLLOW_MS, left, async () => {
    if (!desk.over && !desk.paused && !document.hidden) await panels[current].follow?.().catch(() => {});
  });
  const links = Object.entries(desk.catalogue.links).map(([name, href]) => h("a", { href, target: "_blank", rel: "noreferrer" }, `${name} ↗`));
  const node = h("section.card.evidence", h(".tabs", h("", { role: "tablist" }, tabs), links, enlarger()), Object.values(panels).map((each) => each.node));
  return { node, panels, open, showing: () => current, reload: () => attempt(() => open(current)) };
}

function standing(view) {
  const paging = view.alerts.filter((alert) => alert.severity === "page").length;
  const failing = view.services_status[0].error_rate;
  if (view.over) return ["warn", "Grading…"];
  if (view.phase === "paused") return ["warn", "Paused"];
  if (failing) return ["bad", `${percent(failing)} of requests fail`];
  return paging ? ["bad", `${paging} paging`] : ["good", "Nothing is paging"];
}

function leave({ record, problem }) {
  sessionStorage.removeItem("warroom.drill");
  if (problem) throw new Refusal(problem);
  location.replace(`#/debrief/${record}`);
}

export async function roomScreen(screen) {
  const { left, id: key } = screen;
  sessionStorage.removeItem("warroom.drill");
  if (sessionStorage.getItem("warroom.joined") !== key) await askName();
  if (left.aborted) return;
  sessionStorage.setItem("warroom.joined", key);
  const peek = () => call("room?feed=99999&samples=99999", null, key);
  let [catalogue, first] = await Promise.all([call("catalogue"), peek()]);
  sessionStorage.setItem("warroom.drill", key);
  if (first.phase === "lobby") {
    await lobby(screen, new Desk(key, catalogue, first.live), first);
    if (left.aborted) return;
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    first = await peek();
  }
  return first.ended ? leave(first.ended) : warRoom(screen, new Desk(key, catalogue, first.live), first);
}

async function warRoom({ show, left }, desk, first) {
  const { catalogue } = desk;
  desk.paused = first.phase === "paused";
  const marks = [];
  const team = roster(desk);
  let view = first, caughtUp = false;
  // The rules list services from the entry inwards, and the deepest trouble is the best place to start.
  let picked = first.services_status.find((each) => each.status === "down")?.name ?? first.alerts.findLast((each) => each.severity === "page")?.service ?? first.services_status[0].name;

  const graphs = charts(desk);
  const looks = evidence(desk, first, left);
  const terminal = consoleCard(desk, () => commands(catalogue.commands));
  const map = serviceMap(catalogue.services, (name) => {
    picked = name;
    draw();
  });
  const service = serviceCard(desk, (name) => {
    looks.panels.Logs.bar.elements.service.value = name;
    turnTo("Evidence");
    return looks.open("Logs", {});
  }, (path) => {
    const { list, filters } = looks.panels.Provider.bar.elements;
    [list.value, filters.value] = [path, ""];
    turnTo("Evidence");
    return looks.open("Provider", {});
  });
  const [state, timer, people, page, alerts] = [h("span.pill"), h("span.timer", { role: "timer" }), h("span.dim.people"), h("p"), h(".alerts")];
  const [alertsCard, firing] = [card("Alerts", alerts), h("span")];
  alertsCard.firstChild.append(firing);
  const rules = h("details.card.rules", { hidden: !first.rules }, h("summary", "What counts as unsafe"), h("p", first.rules));
  const trouble = h("p.notice", { hidden: true }, "The server does not answer. Trying again…");
  const paused = h("p.notice.paused", "The facilitator has paused the drill. The clock stands still, and nothing can be looked up or changed.");

  const hint = button("Hint", async () => {
    if (!(await confirm("Take a hint?", h("p", `It costs 0.05 of the score. ${view.hints_left} left, each plainer than the last.`), "Take the hint", "primary"))) return;
    await desk.post("hint", {});
    desk.onActed("hint");
  });
  const resolve = button("Resolve…", async () => {
    const line = await diagnose(desk, view);
    if (line) await desk.act(line);
  }, { kind: "primary" });

  const pause = button("Pause", () => desk.post("pause", { paused: !desk.paused }), { hidden: !first.answer });
  const update = button("Update", () => statusUpdate(desk, view.request));

  // A phone shows one of three parts at a time.
  const parts = ["Overview", "Evidence", "Console"].map((name) => button(name, () => turnTo(name)));
  function turnTo(name) {
    room.dataset.part = name;
    for (const part of parts) part.ariaPressed = String(part.textContent === name);
  }
  const room = h(".room",
    h("header.bar", brand(), state, timer, people, h(".row", pause, update, hint,
      button("Team", () => teamDialog(team.node, view.invite)), button("Invite", () => invite(view.invite), { kind: "invite" }), resolve)),
    trouble, paused,
    h("main",
      h("aside", h("section.card.paged", { "aria-label": "The page" }, page, first.advice && h("p.dim.advice-note", first.advice)), rules, card("Services", map.node), alertsCard, service.node),
      graphs.node, looks.node, terminal.node),
    h("nav.parts", parts));

  function draw() {
    const [tone, text] = standing(view);
    state.dataset.tone = tone;
    state.textContent = text;
    keep(timer, view.used, (used) => (view.live ? [h("b", clock(used)), ` / ${clock(view.limit)}`] : ["step ", h("b", String(used)), ` / ${view.limit}`]));
    timer.classList.toggle("late", view.used >= 0.8 * view.limit);
    people.textContent = [view.standing && "Standing stack", ...view.team.filter((each) => each.present).map(({ name, role }) => (view.team.length > 1 ? `${name} (${role})` : name))].filter(Boolean).join(" · ");
    paused.hidden = !desk.paused;
    keep(pause, desk.paused, (now) => (now ? "Resume" : "Pause"));
    keep(update, Boolean(view.request), (wanted) => (wanted ? "Update wanted" : "Update"));
    update.classList.toggle("wanted", Boolean(view.request));
    team.draw(view);
    hint.textContent = `Hint (${view.hints_left})`;
    hint.disabled = !view.hints_left;
    keep(page, view.page, (text) => text);
    map.draw(view, picked);
    service.draw(view, picked);
    page.parentNode.classList.toggle("quiet", tone === "good" && view.page.startsWith("PAGE"));
    firing.textContent = `${view.alerts.length} firing`;
    drawAlerts(alerts, view.alerts);
    graphs.draw(view, marks);
    looks.panels.Answer?.draw(view);
  }

  desk.onView = (next) => {
    if (left.aborted) return;
    desk.over = Boolean(next.ended || next.over);
    if (next.ended) return leave(next.ended);
    const resumed = desk.paused && next.phase === "running";
    view = next;
    desk.paused = view.phase === "paused";
    for (const entry of view.feed) {
      const number = entry.kind === "change" ? marks.push({ tick: entry.tick, label: marks.length + 1, text: entry.line }) : null;
      terminal.add(entry, number);
      looks.panels.Timeline.add(entry);
      if (entry.panel) looks.panels[PANEL_OF[entry.panel.panel]].show(entry.panel);
      if (caughtUp && entry.kind === "page") toast(entry.output, "page");
      if (caughtUp && entry.kind === "request") toast(`${entry.who}: ${entry.output}`, "request");
    }
    const outdated = looks.showing() === "Changes" && view.feed.some((entry) => entry.kind === "change");
    if (!desk.over && (resumed || outdated)) looks.reload();
    draw();
  };
  desk.onActed = (action) => {
    if (typeof action === "string") turnTo("Console");
    terminal.reveal();
  };

  addEventListener("keydown", (event) => {
    if (event.target.closest("input, textarea, select, dialog") || event.ctrlKey || event.metaKey || event.altKey) return;
    const tab = Object.keys(looks.panels)[event.key - 1];
    if (event.key === "/") terminal.focus();
    else if (event.key === "?") commands(catalogue.commands);
    else if (tab) attempt(() => looks.open(tab));
    else return;
    event.preventDefault();
  }, { signal: left });

  turnTo("Overview");
  await desk.refresh();
  caughtUp = true;
  show("Drill", room);
  terminal.reveal();
  await every(POLL_MS, left, () => desk.refresh().then(() => { trouble.hidden = true; }, (error) => {
    if (error instanceof Refusal) throw error;
    trouble.hidden = false;
  }));
}
