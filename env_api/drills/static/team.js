// The parts that are about people: who has which role, and the timeline with its status updates.

import { attempt, empty, form, h, keep, select } from "./dom.js";
import { when } from "./format.js";

const ROLES = {
  commander: "Decides, keeps the overview, and ends the drill.",
  operator: "Looks for the cause, and makes the changes.",
  communicator: "Answers the stakeholders with status updates.",
};

export function roster(desk) {
  const node = h(".roster");
  function draw(view) {
    const row = ({ name, role, present }) => {
      const picker = select("role", `Role of ${name}`, Object.keys(ROLES).map((each) => [each]));
      Object.assign(picker, { value: role, disabled: !view.leads && name !== view.you });
      picker.addEventListener("change", async () => {
        if (!(await attempt(() => desk.post("role", { name, role: picker.value })))) picker.value = role;
      });
      const remark = !present ? "away" : name === view.you && !view.answer && "you";
      return h(".member", { "data-present": present }, h("strong", name, remark && h("span.dim", ` (${remark})`)), picker, h("span.dim", ROLES[role]));
    };
    keep(node, [view.team, view.leads, view.you, view.facilitator], () => [
      view.team.length ? view.team.map(row) : empty("No responder has joined yet."),
      view.facilitator && h("p.dim", `${view.facilitator} facilitates.`),
    ]);
  }
  return { node, draw };
}

export function timelinePanel(desk, page) {
  const event = (tick, kind, who, text) => h(`.event.${kind}`, h("time", when(tick, desk.live)), h(`span.tag.${kind}`, kind), h("p", text), h("span.dim", who));
  const events = h(".scroll", { tabindex: 0 }, event(0, "page", "", page));
  const text = h("input", { name: "text", required: true, maxlength: 2000, autocomplete: "off", "aria-label": "Status update", placeholder: "What do you know, and what are you doing about it?" });
  async function post(fields) {
    await desk.act({ action_type: "report", ...fields });
    text.value = "";
  }
  return {
    node: h(".panel", form(".toolbar", post, text, h("button", desk.priced("Post update"))), events),
    add(entry) {
      if (entry.kind !== "look") events.prepend(event(entry.tick, entry.kind, entry.who, entry.kind === "change" ? entry.line : entry.output || entry.line));
    },
  };
}
