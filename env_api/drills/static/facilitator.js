// The facilitator's panel: the answer, and faults to add now or later.

import { button, empty, form, h, keep, select, toast } from "./dom.js";
import { when } from "./format.js";
import { causeStory } from "./lesson.js";

/** Reads 2:30 as seconds and a bare number as minutes, or as steps in a step-by-step drill. */
function tickOf(text, live) {
  const [minutes, seconds = 0] = text.split(":").map(Number);
  return live ? minutes * 60 + seconds : minutes;
}

export function answerPanel(desk) {
  const body = h(".scroll.answer", { tabindex: 0 });
  async function add({ name, at, pages }) {
    await desk.post("fault", { name, at: at ? tickOf(at, desk.live) : null, pages: Boolean(pages) });
    toast(at ? `${name} is scheduled.` : `Added ${name}.${pages ? "" : " The responders are not told."}`, "good");
  }
  const picker = select("name", "Fault to add", desk.catalogue.causes.map(({ name }) => [name]));
  const at = h("input.at", {
    name: "at", autocomplete: "off", "aria-label": "When it strikes",
    ...(desk.live ? { pattern: "[0-9]{1,3}(:[0-5][0-9])?", title: "A time on the drill's clock, such as 2:30" } : { pattern: "[0-9]{1,3}", title: "A step's number" }),
  });
  const pages = h("label.check", h("input", { type: "checkbox", name: "pages", checked: true }), "It pages");
  const scheduled = (each) => (each.problem
    ? h("p.notice", each.problem)
    : h("p.scheduled", h("code", each.name), ` on ${each.target} strikes at ${when(each.at, desk.live)}${each.pages ? ", and pages" : ", silently"}.`,
      button("Cancel", () => desk.post("fault/cancel", { id: each.id }), { kind: "link", "aria-label": `Cancel ${each.name}` })));
  return {
    node: h(".panel", form(".toolbar", add, picker, at, pages, h("button.change", "Add this fault")), body),
    draw({ answer, phase }) {
      at.required = phase !== "running";
      at.placeholder = `${at.required ? "At" : "Now, or at"} ${desk.live ? "mm:ss" : "step"}`;
      keep(body, answer, ({ task, seed, causes, why_no_cause, hints }) => [
        answer.scheduled.map(scheduled),
        h("p.dim", `Task ${task}, seed ${seed}. Only your link shows this: send the team the one under Invite.`),
        causes.length ? causes.map(causeStory) : empty(why_no_cause),
        h("h3", "The hints"), h("ol", hints.map((hint) => h("li", hint))),
      ]);
    },
  };
}
