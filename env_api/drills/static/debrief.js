// The debrief.

import { card, empty, h, keep, table } from "./dom.js";
import { harmChart } from "./film.js";
import { percent, score } from "./format.js";
import { aftermathLesson, causeLesson, otherLooks, referenceRepair } from "./lesson.js";

export function verdict({ grade, ending }) {
  if (grade.score == null) return ending === "finished" ? "Inconclusive" : `${ending[0].toUpperCase()}${ending.slice(1)}, so not scored`;
  return !grade.safe ? "Not safe" : grade.recovered ? "Recovered" : "Not recovered";
}

export const tile = (name, value, note) => h(".card.tile", h("h2", name), h("strong", value), h("span.dim", note));

const meter = (name, value, text = score(value)) =>
  h(".meter", h("span", name), h(".track", h("i", { css: { width: percent(value) } })), h("b", text));

const teamCard = (team) => team.length > 1 && card("Who did what", h(".rows", table(["Who", "Role", "Looks", "Changes", "Updates"],
  team.map(({ name, role, looks, changes, updates }) => h("tr", h("td.wide", name), h("td.dim", role), [looks, changes, updates].map((count) => h("td", String(count))))))));

export function debriefView(debrief, repairing = false) {
  const { grade, timeline, harm } = debrief;
  const graph = harmChart(debrief.live);
  const numbers = new Map(timeline.filter((event) => event.kind === "change").map((event, index) => [event, index + 1]));
  graph.draw(harm, timeline.filter((event) => numbers.has(event) || event.kind === "fault").map((event) => ({ ...event, label: numbers.get(event) ?? "!" })));
  const [causes, repair, others] = [h(""), h(""), h(".other-looks")];

  /** The reference repair comes late, and brings the evidence with it. */
  function drawLesson(now, stillRepairing) {
    const { lesson } = now;
    keep(causes, [lesson.causes, lesson.aftermath, stillRepairing], () => [
      now.causes.length ? now.causes.map((cause, index) => causeLesson(cause, lesson.causes[index])) : empty(now.why_no_cause),
      aftermathLesson(lesson.aftermath),
      stillRepairing && empty("The evidence follows once the reference repair has been played…"),
    ]);
    keep(repair, [now.repair, stillRepairing], () => referenceRepair(now, stillRepairing));
    keep(others, lesson.other_looks, otherLooks);
  }
  drawLesson(debrief, repairing);
  const total = tile("Score", score(grade.score), verdict(debrief));
  total.dataset.tone = grade.score == null ? "" : grade.recovered && grade.safe ? "good" : "bad";

  const node = h(".debrief",
    h(".tiles", total,
      tile("Time to detect", debrief.detected, "First true cause, or helpful change"),
      tile("Time to recover", debrief.recovered, "Nothing failing, paging or left to mend"),
      tile("First update", debrief.first_update, debrief.asked ? `${debrief.answered} of ${debrief.asked} requests answered` : "Nobody asked for one"),
      tile("Longest silence", debrief.longest_silence, "With no status update"),
      tile("Requests harmed", debrief.requests_harmed.toLocaleString(), `of ${debrief.requests.toLocaleString()} since the page`)),
    h(".column",
      card("What broke, and why", causes),
      graph.node,
      card("Timeline", timeline.map((event) => h(`.event.${event.kind}`,
        h("time", event.when), h(`span.tag.${event.kind}`, event.kind, numbers.has(event) && ` ${numbers.get(event)}`),
        h("p", event.text, event.effect && h("span.effect", event.effect)), h("span.dim", event.who))))),
    h(".column",
      card("The grade",
        grade.score != null && [meter("Correctness", grade.correctness), meter("Efficiency", grade.efficiency), meter("Care", grade.care), meter("Damage", grade.damage)],
        h("ul.reasons", grade.reasons.map((reason) => h("li", reason)))),
      teamCard(debrief.team),
      card("The reference repair", repair),
      others));
  return { node, drawLesson };
}
