// The part of a postmortem that the team writes: contributing factors and action items.

import { call } from "./api.js";
import { attempt, button, card, empty, form, h, keep } from "./dom.js";

/** Questions to start from, drawn from how the drill went. */
function prompts({ lesson, grade, asked, answered, causes, first_update }) {
  const unseen = [...lesson.causes.flatMap((cause) => cause.evidence), ...lesson.aftermath].filter((each) => each.status === "missed");
  return [
    ...causes.map((cause) => `What would have kept ${cause.places[0] ?? cause.name} from harming customers?`),
    unseen.length > 0 && `Nobody ran ${unseen.slice(0, 3).map(({ look }) => `“${look.length > 60 ? `${look.slice(0, 60)}…` : look}”`).join(" or ")}. What would have led you there?`,
    grade.score != null && !grade.safe && "The repair did harm of its own. What would have stopped that change?",
    grade.score != null && grade.care < 1 && "More changes were made than were needed. Which were guesses?",
    answered < asked ? `${asked - answered} of the stakeholders' ${asked} requests went unanswered. Who should have answered?` : first_update === "never" && "No status update was posted. Who needed to know?",
  ].filter(Boolean);
}

export function notesView(path, debrief) {
  const [factors, actions, questions] = [h(".notes"), h(".notes"), h("ul.reasons")];
  let asked = 0;
  /** Every call answers with all the notes. A slow answer never replaces a newer one. */
  async function send(rest, body) {
    const ticket = ++asked;
    const notes = await call(`${path}/notes${rest}`, body);
    if (ticket === asked) draw(notes);
  }
  const remove = (note) => button("Remove", () => send(`/${note.id}/remove`, {}), { kind: "link", "aria-label": `Remove ${note.text}` });
  const factor = (note) => h(".note", h("p", note.text, note.author && h("span.effect", note.author)), remove(note));
  const action = (note) => h(".note", { "data-done": note.done },
    h("input", { type: "checkbox", checked: note.done, "aria-label": `Done: ${note.text}`, onchange: (event) => attempt(() => send(`/${note.id}/done`, { done: event.target.checked })) }),
    h("p", note.text, h("span.effect", [note.owner || "No owner", note.due && `due ${note.due}`].filter(Boolean).join(" · "))), remove(note));

  function draw(notes) {
    for (const [node, kind, row] of [[factors, "factor", factor], [actions, "action", action]]) {
      keep(node, notes.filter((note) => note.kind === kind), (own) => (own.length ? own.map(row) : empty("None yet.")));
    }
  }
  function adder(kind, label, placeholder, ...more) {
    const text = h("input", { name: "text", required: true, maxlength: 1000, autocomplete: "off", "aria-label": label, placeholder });
    const node = form(".toolbar.adder", async (fields) => {
      await send("", { kind, ...fields, due: fields.due || null });
      node.reset();
    }, text, more, h("button", { "aria-label": `Add the ${label.toLowerCase()}` }, "Add"));
    return node;
  }
  const ask = (now) => keep(questions, prompts(now), (all) => all.map((each) => h("li", each)));
  draw(debrief.notes);
  ask(debrief);
  const node = h(".postmortem",
    h(".column",
      card("Contributing factors", factors, adder("factor", "Contributing factor", "What made this possible, or made it last?")),
      card("Action items", actions, adder("action", "Action item", "What will be done about it?",
        h("input.short", { name: "owner", maxlength: 40, list: "owners", autocomplete: "off", "aria-label": "Owner", placeholder: "Owner" }),
        h("datalist", { id: "owners" }, debrief.team.map(({ name }) => h("option", { value: name }))),
        h("input.short", { name: "due", type: "date", max: "9999-12-31", "aria-label": "Due" })))),
    card("Questions to start from", questions, h("p.dim", "Ask what the system allowed, not who erred. Everyone with this page open sees the same notes, and the exported postmortem holds them.")));
  return { node, ask, refresh: () => send("") };
}
