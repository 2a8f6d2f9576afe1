// Assignments. A link holds all of one, so the server keeps nothing until the drill is taken.

import { call, myName, setMyName } from "./api.js";
import { copyable, dialog, footer } from "./dialogs.js";
import { button, form, h, select, site } from "./dom.js";

const CLOCKS = [["live", "Live"], ["steps", "Step by step"]];

/** It offers families and tiers, since a fault's name would give the answer away. */
export async function assign(person = "", suggestion = {}) {
  const { families, tasks } = await call("catalogue");
  const what = select("what", "Drill", [
    ...families.map(({ name, title }) => [`family=${name}`, `Family: ${title}`]),
    ...tasks.filter((task) => task.draw).map(({ task_id }) => [`task=${encodeURIComponent(task_id)}`, `Tier: ${task_id}`]),
  ]);
  if (suggestion.title) what.value = suggestion.family ? `family=${suggestion.family}` : `task=${encodeURIComponent(suggestion.task)}`;
  const who = h("input", { maxlength: 40, value: person, placeholder: "Anyone" });
  const clock = select("clock", "Clock", CLOCKS);
  const seed = h("input", { inputmode: "numeric", maxlength: 18, value: Math.floor(Math.random() * 1e6), placeholder: "A new one each time" });
  const link = copyable("Assignment's link");
  function follow() {
    seed.value = seed.value.replace(/\D/g, "");
    const terms = Object.entries({ for: who.value.trim(), clock: clock.value, seed: seed.value }).filter(([, value]) => value);
    link.input.value = new URL(`#/assigned/${what.value}&${new URLSearchParams(terms)}`, location).href;
  }
  follow();
  return dialog("Assign a drill", (close) => [
    h(".fields", { oninput: follow }, h("label", "Drill", what), h("label", "For", who), h("label", "Clock", clock), h("label", "Seed", seed)),
    link.node,
    h("p.dim", "Everyone who opens a link with a seed meets the same incident. The drill shows as assigned in their progress."),
    footer(button("Close", close)),
  ]);
}

export async function assignedScreen({ show, id }) {
  const terms = Object.fromEntries(new URLSearchParams(id));
  const { families, tasks } = await call("catalogue");
  const title = terms.family ? families.find((each) => each.name === terms.family)?.title : tasks.find((each) => each.task_id === terms.task)?.task_id;
  if (!title) throw new Error("This link assigns no drill that this server has. It may have been cut short.");
  const live = terms.clock !== "steps";
  async function start({ name, lobby }) {
    setMyName(name);
    const drill = terms.family ? { family: terms.family } : { task: terms.task };
    const { key } = await call("start", { ...drill, seed: terms.seed || null, live, lobby: Boolean(lobby), assigned: true });
    sessionStorage.setItem("warroom.joined", key);
    location.hash = `#/drill/${key}`;
  }
  show("Assigned drill", site("",
    h("h1", terms.for ? `A drill for ${terms.for}` : "A drill for you"),
    h("p.lede", `${terms.family ? "Its family" : "Its tier"}: ${title}. ${live ? "The clock is live, and looking is free." : "It goes step by step, and each look costs one."}`),
    form(".setup", start, h(".go",
      h("label", "Your name", h("input", { name: "name", required: true, maxlength: 40, value: terms.for ?? myName() })),
      h("label.check", h("input", { type: "checkbox", name: "lobby" }), "Wait for a team"),
      h("button.primary.large", "Page me")))));
}
