// Choosing a drill.

import { call, myName, setMyName } from "./api.js";
import { form, h, keep, select, site } from "./dom.js";

const choice = (name, value, title, note, checked = false) =>
  h("label.choice", h("input", { type: "radio", name, value, checked }), h("strong", title), h("span", note));

const faultCount = ({ draw, draw_up_to: most }) => (most > draw ? `${draw} to ${most} faults` : `${draw} fault${draw > 1 ? "s" : ""}`);

const group = (legend, ...children) => h("fieldset", h("legend", legend), h(".choices", children));

export async function startScreen({ show }) {
  const { title, tasks, causes, standing } = await call("catalogue");
  const named = [
    ...tasks.filter((task) => !task.draw).map((task) => [task.task_id, task.description]),
    ...causes.map((cause) => [`fault:${cause.name}`, cause.summary]),
  ];
  const tiers = tasks.filter((task) => task.draw);
  const spoiler = h("p.dim");
  const picker = h(".named", select("named", "Task", named.map(([id]) => [id])), h("details", h("summary", "Show what breaks"), spoiler));
  const rejoin = sessionStorage.getItem("warroom.drill");

  async function start(given) {
    setMyName(given.name);
    const { key } = await call("start", {
      task: (given.task === "named" ? given.named : given.task) || null,
      seed: given.seed || null,
      live: given.clock === "live",
      facilitate: given.role === "facilitate",
      lobby: given.role !== "respond",
      standing: given.stack === "standing",
    });
    sessionStorage.setItem("warroom.joined", key);
    location.hash = `#/drill/${key}`;
  }

  const setup = form(".setup", start,
    group("Incident",
      choice("task", "", "Surprise me", "Any tier. It may be a false alarm.", true),
      tiers.map((task) => choice("task", task.task_id, task.task_id, `${faultCount(task)}, ${task.max_steps} minutes or steps.`)),
      choice("task", "named", "Pick a task", "A named task, or one fault.")),
    picker,
    h(".pair",
      group("Clock",
        choice("clock", "live", "Live", "Customers come every second. Time counts, and looking is free.", true),
        choice("clock", "steps", "Step by step", "An agent's terms: each action, looks too, costs a step.")),
      group("Your role",
        choice("role", "respond", "Responder", "You are paged at once. Others can join by link.", true),
        choice("role", "team", "With a team", "Gather in a lobby and take roles. Then start the clock."),
        choice("role", "facilitate", "Facilitator", "You see the answer, and can pause and add faults."))),
    standing && group("Stack",
      choice("stack", "standing", "The standing stack", standing.broken
        ? "It is broken now. You take up that incident, whatever is chosen above."
        : "Break the stack that the dashboards watch. One drill at a time.", true),
      choice("stack", "private", "A private stack", "A new copy for this drill alone.")),
    h(".go",
      h("label", "Your name", h("input", { name: "name", maxlength: 40, value: myName(), placeholder: "Responder" })),
      h("label", "Seed", h("input", { name: "seed", inputmode: "numeric", pattern: "[0-9]{1,18}", title: "A whole number", placeholder: "Random" })),
      h("button.primary.large", "Page me")));

  function follow() {
    picker.hidden = setup.elements.task.value !== "named";
    setup.elements.name.required = setup.elements.role.value === "team";
    setup.querySelector("button.large").textContent = setup.elements.role.value === "respond" ? "Page me" : "Open the lobby";
    keep(spoiler, setup.elements.named.value, (id) => named.find(([each]) => each === id)[1]);
  }
  setup.addEventListener("change", follow);
  follow();
  show("New drill", site("New drill",
    h("h1", "You are on call."),
    h("p.lede", `Something is about to break in ${title}. Find out why, repair it with few changes, and point at the cause. You are scored on what its customers got.`),
    rejoin && h("p.notice", "You left a drill open. ", h("a", { href: `#/drill/${rejoin}` }, "Go back to it")),
    setup));
}
