// Past drills, and the review of one drill or of any saved history.

import { call, every } from "./api.js";
import { debriefView } from "./debrief.js";
import { attempt, button, empty, fill, h, site, table } from "./dom.js";
import { film } from "./film.js";
import { date, score } from "./format.js";
import { notesView } from "./notes.js";

const MAX_UPLOAD_MB = 32;

function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/markdown" }));
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

export function outcomeTag({ ending, score: points, recovered, solved }) {
  const text = ending !== "finished" ? ending : points == null ? "inconclusive" : solved ? "recovered" : recovered ? "not safe" : "not recovered";
  return h(`span.tag.${solved ? "recovery" : points == null ? "" : "wrong"}`, text);
}

/** `path` is a saved drill's. An uploaded history has none, and so takes no notes. */
async function showReview({ show, left }, review, path) {
  const { debrief, frames } = review;
  const account = debriefView(debrief, review.repairing);
  const replay = film((await call("catalogue")).services, debrief.live, left);
  replay.add(frames, debrief.harm);
  const notes = path && notesView(path, debrief);
  const exportIt = async () => download("postmortem.md", (path ? await call(path) : review).postmortem);
  const body = h("");
  const tabs = [["Debrief", account.node], ["Step through", replay.node], ...(notes ? [["Postmortem", notes.node]] : [])].map(([name, node]) => button(name, () => {
    for (const tab of tabs) tab.ariaSelected = String(tab.textContent === name);
    fill(body, node);
  }, { role: "tab" }));
  tabs[0].click();
  show("Debrief", site("Past drills",
    h(".heading",
      h("", h("h1", debrief.title), h("p.dim", [date(debrief.started_at), debrief.live ? "live clock" : "step by step", debrief.team.map(({ name }) => name).join(", ") || debrief.responders].filter(Boolean).join(" · "))),
      h(".row", path && h("a.button", { href: `drills/${path}/history`, download: true }, "Save the history"),
        button("Export the postmortem", exportIt, { kind: "primary" }))),
    h(".tabs", h("", { role: "tablist" }, tabs)), body));
  return { account, notes };
}

export async function recordScreen(screen) {
  const path = `past/${encodeURIComponent(screen.id)}`;
  const review = await call(path);
  const { account, notes } = await showReview(screen, review, path);
  await every(1500, screen.left, async () => {
    if (notes.node.isConnected && !document.hidden) await notes.refresh().catch(() => {});
    if (!review.repairing) return;
    Object.assign(review, await call(path));
    account.drawLesson(review.debrief, review.repairing);
    notes.ask(review.debrief);
  });
}

export async function pastScreen(screen) {
  const { drills, total, problems } = await call("past");
  async function open() {
    const [file] = upload.files;
    upload.value = "";
    if (file.size > MAX_UPLOAD_MB * 2 ** 20) throw new Error(`${file.name} is over ${MAX_UPLOAD_MB} MB, the most that the viewer takes.`);
    const review = await call("viewer", file);
    history.pushState(null, "", "#/past/file");
    await showReview(screen, review);
  }
  const upload = h("input", { type: "file", accept: ".json,application/json", hidden: true, onchange: () => attempt(open) });
  const row = (drill) => h("tr",
    h("td.score", score(drill.score)),
    h("td", h("a", { href: `#/debrief/${drill.id}` }, `${drill.task_id}, seed ${drill.seed}`)),
    h("td", outcomeTag(drill)),
    h("td.wide", drill.causes.join(", ") || "none"),
    h("td.dim.names", drill.team.join(", ")), h("td.dim", drill.live ? "live" : "steps"), h("td.dim", date(drill.started_at)));
  const listing = table(["Score", "Drill", "Outcome", "Causes", "Who", "Clock", "Started"], drills.map(row));
  const older = button("Show older drills", async () => {
    const [rows] = listing.tBodies;
    const next = await call(`past?skip=${rows.children.length}`);
    rows.append(...next.drills.map(row));
    older.hidden = rows.children.length >= next.total;
  }, { hidden: drills.length >= total });
  screen.show("Past drills", site("Past drills",
    h(".heading", h("", h("h1", "Past drills"), h("p.dim", "The viewer also opens any saved history, such as an agent's from warroom run or warroom eval.")),
      upload, button("Open a history…", () => upload.click())),
    problems.map((problem) => h("p.notice", problem)),
    h(".card.listing", drills.length ? listing : empty("No drill yet. ", h("a", { href: "#/" }, "Start one"), ".")), older));
}
