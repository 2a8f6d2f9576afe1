// The panels for logs, traces and changes. In a step-by-step drill each look is a step, so none is taken unasked.

import { hunksView } from "./diff.js";
import { button, empty, form, h, keep, select, table, toast } from "./dom.js";
import { clock, figure, timeOfDay } from "./format.js";

const serviceChoice = (desk, any) => select("service", "Service", [...(any ? [["", any]] : []), ...Object.entries(desk.catalogue.services).filter(([, each]) => !each.outside).map(([name]) => [name])]);

/** A toolbar over a body. `draw` gets each result, whoever asked for it. `fields` may read the controls in its own way. */
export function panel(desk, name, verb, controls, draw, { fields, loadOn = "input" } = {}) {
  const body = h(".scroll", { tabindex: 0 }, empty(desk.live ? "Loading…" : `Press “${verb}” to look. It costs a step, as it would an agent.`));
  let asked = 0;
  async function load(extra = {}) {
    const ticket = ++asked;
    const given = Object.entries({ ...(fields?.() ?? Object.fromEntries(new FormData(bar))), ...extra }).filter(([, value]) => value);
    const result = await desk.look({ panel: name, ...Object.fromEntries(given) });
    if (ticket === asked) show(result);
  }
  const show = (result) => keep(body, result, () => (result.error ? empty(result.error) : draw(result)));
  const bar = form(".toolbar", () => load(), controls, h("button", desk.priced(verb)));
  if (desk.live) bar.addEventListener(loadOn, () => load().catch(() => {}));
  return { node: h(".panel", bar, body), bar, body, load, show };
}

export function logsPanel(desk, showTrace) {
  const line = (each) => h(".log", { "data-level": each["log.level"] },
    h("time", timeOfDay(each["@timestamp"])),
    h("span.level", each["log.level"].slice(0, each["log.level"] === "warning" ? 4 : 5)),
    h("span.source", each["service.node.name"]),
    h("span.message", each.message, each.count > 1 && h("span.count", `×${each.count}`), each["error.stack_trace"] && h("pre", each["error.stack_trace"])),
    each["trace.id"] && button(desk.priced("trace"), () => showTrace(each["trace.id"]), { kind: "link" }));
  const logs = panel(desk, "logs", "Search", [
    serviceChoice(desk, desk.live && "All services"),
    select("level", "Level", [["warning", "Warning and up"], ["error", "Errors"], ["info", "Info and up"], ["debug", "Everything"]]),
    h("input", { name: "text", type: "search", maxlength: 200, placeholder: "Text or trace id", "aria-label": "Search the logs" }),
  ], ({ lines }) => (lines.length ? lines.toReversed().map(line) : empty("No recent line matches. Try another service or a lower level.")));
  if (!desk.live) return logs;

  // Lines do not move under someone who is reading them, and a sign says when they are held.
  const { body } = logs;
  const isHeld = () => body.querySelector(".log") && (body.scrollTop > 0 || body.matches(":hover, :focus-within"));
  const sign = button("", () => {
    body.scrollTop = 0;
    return logs.load();
  }, { kind: "following", title: "Show the newest lines" });
  function drawSign() {
    sign.dataset.tone = isHeld() ? "warn" : "good";
    sign.textContent = isHeld() ? "Held while you read" : "Following";
  }
  for (const name of ["pointerenter", "pointerleave", "scroll", "focusin", "focusout"]) body.addEventListener(name, () => requestAnimationFrame(drawSign));
  logs.bar.append(sign);
  drawSign();
  async function follow() {
    drawSign();
    if (!isHeld() && body.clientHeight) await logs.load();
  }
  return { ...logs, follow };
}

function waterfall({ trace_id, entry, entered, spans }) {
  const start = Math.min(...spans.map((span) => span.start_ms));
  const length = Math.max(...spans.map((span) => span.start_ms + span.duration_ms)) - start || 1;
  const share = (ms) => `${(100 * ms) / length}%`;
  return h(".waterfall",
    h("p.dim", `trace ${trace_id}`, entered.map((text) => h("span", `${entry}: ${text}`))),
    spans.length === 0 && empty(entered.length ? `The request got no further than the ${entry}.` : "This request has left the recent logs."),
    spans.map((span) => h(".span", { "data-failed": span.failed },
      h("span", { css: { "padding-left": `${span.depth * 14}px` } }, h("b", span.service), " ", span.name),
      h(".track", h("i", { css: { left: share(span.start_ms - start), width: share(span.duration_ms) } })),
      h("span.dim", `${figure(span.duration_ms)} ms`))));
}

export function tracesPanel(desk) {
  let recent = [];
  const traces = panel(desk, "traces", desk.live ? "Refresh" : "Trace the newest failure", [serviceChoice(desk, "Any request")], (result) => {
    // The list stays put while someone works down it.
    if (!recent.some((each) => each.trace_id === result.trace?.trace_id)) recent = result.recent ?? [];
    const row = (each) => button([h("span", each.name), h("span.dim", `${figure(each.duration_ms)} ms`)], () => traces.load({ trace_id: each.trace_id }),
      { "data-failed": each.failed, "aria-pressed": String(each.trace_id === result.trace?.trace_id), title: each.name });
    return h(".traces", result.trace ? waterfall(result.trace) : empty("No recent request has reached it."), recent.length > 0 && h(".requests", recent.map(row)));
  });
  return traces;
}

export function changesPanel(desk) {
  const age = (minutes) => (minutes >= 0 ? `${minutes} min before the page` : desk.live ? `at ${clock(-minutes)}` : `at step ${-minutes}`);
  const act = (label, line) => button(desk.priced(label), () => desk.act(line), { kind: "change", title: line });
  const blame = (place, label = "Blame") => button(label, () => {
    desk.blamed.add(place);
    toast(`${place} is in your diagnosis. File it under Resolve.`, "good");
  }, { "aria-label": `Blame ${place}` });
  // A config change may touch several settings, and each has its own button.
  const blameEach = ({ kind, places }) => places.map((place) => [" ", blame(place, kind === "config" && places.length > 1 ? `Blame ${place.split("/")[1]}` : "Blame")]);
  let list, opened = "";

  function diff({ service, version, parent, title, place, diff: text }) {
    const revert = (hunk) => act(`Revert hunk ${hunk}`, `revert ${service} ${version} ${hunk}`);
    return h(".diff",
      h(".row", list && button("← All changes", () => changes.show(list)), h("strong", title), place && blame(place), parent && act(`Roll back to ${parent}`, `rollback ${service} ${parent}`)),
      hunksView(text, revert));
  }

  const changes = panel(desk, "changes", desk.live ? "Refresh" : "List changes", [serviceChoice(desk, "All services")], (result) => {
    const shown = result.panel === "diff" ? result.title : "";
    if (shown !== opened) changes.body.scrollTop = 0;
    if ((opened = shown)) return diff(result);
    list = result;
    const openDiff = ({ service, version }) => button(desk.priced("Diff"), () => changes.load({ panel: "diff", service, version }), { "aria-label": `Diff of ${service} ${version}` });
    return h(".changes",
      table(["When", "Kind", "Service", "What", ""], result.changes.map((each) => h("tr",
        h("td.dim", age(each.minutes_before_page)), h("td", h(`span.tag.${each.kind}`, each.kind)),
        h("td", each.service, " ", h("span.dim", each.version)), h("td.wide", each.summary), h("td.offers", each.version && openDiff(each), blameEach(each))))),
      result.jobs.length > 0 && table(["Scheduled job", "Every", "State", ""], result.jobs.map(({ name, minutes, paused, script, applies }) => h("tr",
        h("td", name), h("td.dim", `${minutes} min`), h("td.wide", paused ? "paused" : "active", " ", h("span.dim", applies)),
        h("td", button(desk.priced("Script"), () => desk.act(`cat ${script}`)), " ", blame(`job:${name}`), " ", paused ? act("Resume", `resume ${name}`) : act("Pause", `pause ${name}`))))));
  });
  return { ...changes, showsDiff: () => Boolean(opened) };
}
