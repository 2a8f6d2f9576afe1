// Progress by person.

import { call, every } from "./api.js";
import { assign } from "./assign.js";
import { tile } from "./debrief.js";
import { button, card, empty, h, keep, site, svg, table } from "./dom.js";
import { date, score, span } from "./format.js";
import { outcomeTag } from "./past.js";

const RECHECK_MS = 3000;
const DIRECTION_TAGS = { faster: "recovery", slower: "wrong", steady: "" };

/** A bar for each recovery, oldest first. */
function bars({ times, live }, width, height) {
  const [top, step] = [Math.max(1, ...times), width / Math.max(12, times.length)];
  const label = `Times to recover, oldest first: ${times.map((each) => span(each, live)).join(", ")}`;
  return svg("svg", { class: "bars", viewBox: `0 0 ${width} ${height}`, width, height, preserveAspectRatio: "none", role: "img", "aria-label": label }, times.map((time, index) => {
    const tall = Math.max(1, (height * time) / top);
    return svg("rect", { x: index * step, y: height - tall, width: step * 0.75, height: tall }, svg("title", span(time, live)));
  }));
}

const trendText = ({ text, direction }) => [text, " ", direction && h(`span.tag.${DIRECTION_TAGS[direction]}`, direction)];
const assignable = (person) => person.families.filter((each) => each.family);
const standing = (each) => (!each.drills ? "new" : each.last_solved ? "solved" : "unsolved");
const csvLink = (query = "") => h("a.button", { href: `drills/progress.csv${query}`, download: true }, "Export CSV");

/** Draws now, and again for as long as older drills are still being timed. */
async function follow({ show, left }, title, path, draw) {
  const body = h(".column");
  let data;
  async function load() {
    data = await call(path);
    keep(body, data, () => [draw(data), data.untimed > 0 && h("p.dim", `${data.untimed.toLocaleString()} older drills count already, and their times to recover are still being read.`)]);
  }
  await load();
  show(title, site("Progress", body));
  await new Promise((resolve) => setTimeout(resolve, RECHECK_MS));
  await every(RECHECK_MS, left, () => data.untimed && load().catch(() => {}));
}

function everyone({ people, problems }) {
  const row = (person) => h("tr",
    h("td.person", h("a", { href: `#/person/${encodeURIComponent(person.name)}` }, person.name)),
    h("td", { "data-label": "Solved" }, `${person.solved} of ${person.drills}`),
    h("td", { "data-label": "Score" }, score(person.mean_score)),
    h("td", { "data-label": "Families" }, h("span.squares", assignable(person).map((each) => h("i", { "data-standing": standing(each), title: `${each.title}: ${each.solved} of ${each.drills} solved` }))), ` ${person.practised} of ${assignable(person).length}`),
    h("td", { "data-label": "To recover" }, person.trends.length ? person.trends.map((trend) => h(".trend", bars(trend, 64, 16), trendText(trend))) : "–"),
    h("td.wide", { "data-label": "Next", title: person.next.why }, person.next.title),
    h("td", button("Assign…", () => assign(person.name, person.next), { "aria-label": `Assign a drill to ${person.name}` })));
  return [
    h(".heading", h("", h("h1", "Progress"), h("p.dim", "A team's drill counts for each of its responders. Solved means recovered and safe.")),
      h(".row", csvLink(), button("Assign a drill…", () => assign(), { kind: "primary" }))),
    problems.map((problem) => h("p.notice", problem)),
    h(".card.listing", people.length ? table(["Person", "Solved", "Mean score", "Families practised", "Time to recover", "Practise next", ""], people.map(row)) : empty("Nobody has taken a drill yet. ", h("a", { href: "#/" }, "Start one"), ".")),
    people.length > 0 && h("p.dim.key", [["solved", "solved last time"], ["unsolved", "not solved last time"], ["new", "not practised"]].map(([name, text]) => h("span.squares", h("i", { "data-standing": name }), ` ${text}`))),
  ];
}

function onePerson(person) {
  const { name, next, trends, recent, action_items: items } = person;
  const roles = Object.entries(person.roles).map(([role, count]) => `${role} ×${count}`).join(", ");
  const family = (each) => h("tr", h("td.wide", h("span.squares", h("i", { "data-standing": standing(each) })), ` ${each.title}`), h("td.dim", each.drills ? `${each.solved} of ${each.drills} solved` : "never"));
  const drill = (each) => h("tr",
    h("td.score", score(each.score)), h("td.wide", h("a", { href: `#/debrief/${each.id}` }, `${each.task_id}, seed ${each.seed}`), " ", each.assigned && h("span.tag.status", "assigned")),
    h("td", outcomeTag(each)), h("td", each.time_to_recover == null ? "" : span(each.time_to_recover, each.live)), h("td.dim", each.team.length > 1 && each.role), h("td.dim", date(each.started_at)));
  return [
    h(".heading", h("", h("h1", name), h("p.dim", [`Last drill: ${date(person.last_at)}`, roles].filter(Boolean).join(" · "))),
      h(".row", csvLink(`?name=${encodeURIComponent(name)}`), button("Assign a drill…", () => assign(name, next), { kind: "primary" }))),
    h(".debrief",
      h(".tiles",
        tile("Solved", `${person.solved} of ${person.drills}`, person.unfinished ? `${person.unfinished} more had no score` : "Recovered and safe"),
        tile("Mean score", score(person.mean_score), "Of the drills with a score"),
        tile("Families", `${person.practised} of ${assignable(person).length}`, "Practised at least once")),
      h(".column",
        card("Practise next", h(".heading", h("", h("h3", next.title), h("p.dim", next.why)), h("a.button", { href: next.link }, "Take it"))),
        trends.map((trend) => card(`Time to recover, ${trend.live ? "live" : "step by step"}`, h("p", trendText(trend)), h(".wide-bars", bars(trend, 600, 70)),
          h("p.dim", `A bar is one recovery, oldest first. The longest took ${span(Math.max(...trend.times), trend.live)}.`))),
        card("Drills", h(".listing", table(["Score", "Drill", "Outcome", "To recover", "Role", "Started"], recent.map(drill))))),
      h(".column",
        items.length > 0 && card("Open action items", items.map((note) => h(".note", h("p", h("a", { href: `#/debrief/${note.drill}` }, note.text), note.due && h("span.effect", `due ${note.due}`))))),
        card("Families", h(".rows", table([], person.families.map(family)))))),
  ];
}

export const progressScreen = (screen) => follow(screen, "Progress", "progress", everyone);
export const personScreen = (screen) => follow(screen, "Progress", `progress/person?name=${encodeURIComponent(decodeURIComponent(screen.id ?? ""))}`, onePerson);
