// The debrief.

import { card, empty, h, keep } from "./dom.js";
import { harmChart } from "./film.js";
import { percent, score } from "./format.js";

export function causeStory({ name, target, story, source, places }) {
  const [, title = source, address] = source.match(/^(.*?)[\s,:]*(https?:\/\/\S+)\s*$/s) ?? [];
  return h("article.cause",
    h("h3", h("code", name), target && h("span.dim", ` on ${target}`)),
    story.split("\n\n").map((paragraph) => h("p", paragraph)),
    places.length > 0 && h("p", "Where: ", places.map((place) => [h("code", place), " "])),
    source && h("p.dim", "Read more: ", address ? h("a", { href: address, target: "_blank", rel: "noreferrer" }, title || address) : title));
}

export function verdict({ grade, ending }) {
  if (grade.score == null) return ending === "finished" ? "Inconclusive" : `${ending[0].toUpperCase()}${ending.slice(1)}, so not scored`;
  return !grade.safe ? "Not safe" : grade.recovered ? "Recovered" : "Not recovered";
}

const tile = (name, value, note) => h(".card.tile", h("h2", name), h("strong", value), h("span.dim", note));

const meter = (name, value, text = score(value)) =>
  h(".meter", h("span", name), h(".track", h("i", { css: { width: percent(value) } })), h("b", text));

function repairOf({ repair }, repairing) {
  if (!repair) return empty(repairing ? "Playing the runbooks on a second stack…" : "None was played for this episode.");
  if (repair.problem) return empty(repair.problem);
  return [
    h("ol.repair", repair.lines.map(([line, changed]) => h(`li.${changed ? "changing" : ""}`, line))),
    h("p.dim", `Played step by step on a second stack with the same seed, it ${repair.recovered ? "recovered" : "did not recover"} and scored ${score(repair.score)}. It is told the faults, and has to find their places.`),
  ];
}

export function debriefView(debrief, repairing = false) {
  const { grade, timeline, harm } = debrief;
  const graph = harmChart(debrief.live);
  const numbers = new Map(timeline.filter((event) => event.kind === "change").map((event, index) => [event, index + 1]));
  graph.draw(harm, timeline.filter((event) => numbers.has(event) || event.kind === "fault").map((event) => ({ ...event, label: numbers.get(event) ?? "!" })));
  const repair = h("");
  const drawRepair = (...now) => keep(repair, [now[0].repair, now[1]], () => repairOf(...now));
  drawRepair(debrief, repairing);
  const total = tile("Score", score(grade.score), verdict(debrief));
  total.dataset.tone = grade.score == null ? "" : grade.recovered && grade.safe ? "good" : "bad";

  const node = h(".debrief",
    h(".tiles", total,
      tile("Time to detect", debrief.detected, "First true cause, or helpful change"),
      tile("Time to recover", debrief.recovered, "No failure and no page from then on"),
      tile("Requests harmed", debrief.requests_harmed.toLocaleString(), `of ${debrief.requests.toLocaleString()} since the page`)),
    h(".column",
      card("What broke, and why", debrief.causes.length ? debrief.causes.map(causeStory) : empty(debrief.why_no_cause)),
      graph.node,
      card("Timeline", timeline.map((event) => h(`.event.${event.kind}`,
        h("time", event.when), h(`span.tag.${event.kind}`, event.kind, numbers.has(event) && ` ${numbers.get(event)}`),
        h("p", event.text, event.effect && h("span.effect", event.effect)), h("span.dim", event.who))))),
    h(".column",
      card("The grade",
        grade.score != null && [meter("Correctness", grade.correctness), meter("Efficiency", grade.efficiency), meter("Care", grade.care), meter("Damage", grade.damage)],
        h("ul.reasons", grade.reasons.map((reason) => h("li", reason)))),
      card("The reference repair", repair)));
  return { node, drawRepair };
}
