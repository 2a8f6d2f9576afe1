// What the debrief teaches: the chain from each cause to its symptoms, the evidence, and the reference repair.

import { diffLine } from "./diff.js";
import { card, empty, h, inline, printed } from "./dom.js";
import { score } from "./format.js";

const EVIDENCE_TAGS = { seen: "recovery", "on screen": "change", missed: "wrong" };

export function causeStory({ name, target, story, source, places }) {
  const [, title = source, address] = source.match(/^(.*?)[\s,:]*(https?:\/\/\S+)\s*$/s) ?? [];
  return h("article.cause",
    h("h3", h("code", name), target && h("span.dim", ` on ${target}`)),
    story.split("\n\n").map((paragraph) => h("p", inline(paragraph))),
    places.length > 0 && h("p", "Where: ", places.map((place) => [h("code", place), " "])),
    source && h("p.dim", "Read more: ", address ? h("a", { href: address, target: "_blank", rel: "noreferrer" }, title || address) : title));
}

function evidenceView({ look, excerpt, status, note }) {
  const isDiff = excerpt.some((line) => line.startsWith("@@"));
  return h(".clue",
    h("p", h(`span.tag.${EVIDENCE_TAGS[status]}`, status), " ", h("span.dim", note)),
    h(".quote", h("pre.command", look), excerpt.length > 0 && (isDiff ? h("pre", excerpt.map(diffLine)) : printed({ output: excerpt.join("\n") }))));
}

export const causeLesson = (cause, { chain, evidence, advice }) => h(".taught",
  causeStory(cause),
  h("h4", "From the cause to the symptom"),
  h("ol.chain", chain.map(({ stage, title, text }) => h("li", { "data-stage": stage }, h("strong", title), h("span", text)))),
  evidence.length > 0 && [h("h4", "The evidence, and the look that shows it"), evidence.map(evidenceView)],
  advice.length > 0 && [h("h4", "How to reason about it next time"), h("ol.advice", advice.map((each) => h("li", each)))]);

export const aftermathLesson = (evidence) => evidence.length > 0 && h(".taught",
  h("h3", "What was left to put right"), h("p.dim", "Stopping a cause does not undo what it did. These looks found the rest."),
  h("h4", "The evidence, and the look that shows it"), evidence.map(evidenceView));

export const otherLooks = (looks) => looks.length > 0 && card("Your other looks",
  h("p.dim", "The reference did without these. It is told the faults, so it has nothing to rule out."),
  h("ul.others", looks.map(({ line, who, when, times }) => h("li", h("code", line), h("span.dim", ` ${[who, when, times > 1 && `×${times}`].filter(Boolean).join(" · ")}`)))));

export function referenceRepair({ repair, lesson }, repairing) {
  if (!repair) return empty(repairing ? "Playing the runbooks on a second stack…" : "None was played for this episode.");
  if (repair.problem) return empty(repair.problem);
  return [
    h("ol.repair", lesson.steps.map(({ line, changed, why, effect, output }) => h("li",
      h(`pre.command.${changed ? "changing" : ""}`, line), h("p", why, effect && h("span.effect", effect)),
      output && h("details", h("summary", "What came back"), printed({ output }))))),
    h("p.dim", `Played step by step on a second stack with the same seed, it ${repair.recovered ? "recovered" : "did not recover"} and scored ${score(repair.score)}. It is told the faults, and has to find their places.`),
  ];
}
