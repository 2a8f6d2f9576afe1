// The lobby, where the team gathers and takes its roles while the clock waits.

import { Refusal } from "./api.js";
import { askName, confirm, inviteLink } from "./dialogs.js";
import { brand, button, card, h, keep } from "./dom.js";
import { answerPanel } from "./facilitator.js";
import { roster } from "./team.js";

const POLL_MS = 1000;

/** Returns once the drill has begun or ended, or the screen is left. */
export async function lobby({ show, left }, desk, first) {
  const team = roster(desk);
  const answer = first.answer && answerPanel(desk);
  const go = h(".go");
  let waiting = true;

  async function rename() {
    await desk.inTurn(async () => {
      await desk.send("leave", {});
      await askName();
    });
    await desk.refresh();
  }
  async function callOff() {
    if (await confirm("Call the drill off?", h("p", "Nothing is saved, and its link stops working."), "Call it off")) await desk.post("call-off", {});
  }

  desk.onView = (view) => {
    waiting = view.phase === "lobby";
    if (!waiting) return;
    team.draw(view);
    answer?.draw(view);
    const commander = view.team.find((each) => each.role === "commander")?.name;
    const starters = [commander, view.facilitator].filter(Boolean).join(" or ") || "a commander";
    keep(go, [view.leads, starters, view.team.some((each) => each.present)], ([leads, , anyone]) => [
      button("Change my name", rename, { kind: "link" }),
      leads && button("Call it off", callOff, { kind: "link" }),
      leads ? button("Start the clock", () => desk.post("begin", {}), { kind: "primary.large", disabled: !anyone }) : h("p.dim.waiting", `Waiting for ${starters} to start the clock.`),
    ]);
  };
  desk.onView(first);
  const terms = first.live ? `You will have ${first.limit / 60} minutes, and looking is free.` : `You will share ${first.limit} steps, and each look costs one.`;
  show("Lobby", h("header.bar", brand()), h("main.sheet.lobby",
    h("h1", "The team is gathering."),
    h("p.lede", `The page comes when the clock starts. ${terms} Stakeholders will ask for updates.`),
    card("Invite", inviteLink(first.invite)),
    card("Who is here", team.node),
    go,
    answer && card("For the facilitator alone", answer.node),
    first.rules && h("details.card.rules", h("summary", "What counts as unsafe"), h("p", first.rules))));
  while (waiting && !left.aborted) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    await desk.refresh().catch((error) => { if (error instanceof Refusal) throw error; });
  }
}
