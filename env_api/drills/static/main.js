// Picks the screen from the address. A drill's key sits after the #, which a browser sends to nobody.

import { assignedScreen } from "./assign.js";
import { empty, fill, h, site } from "./dom.js";
import { pastScreen, recordScreen } from "./past.js";
import { personScreen, progressScreen } from "./progress.js";
import { roomScreen } from "./room.js";
import { startScreen } from "./start.js";
import { watchListScreen, watchScreen } from "./watch.js";

const SCREENS = {
  "": startScreen, assigned: assignedScreen, drill: roomScreen, past: pastScreen, debrief: recordScreen,
  progress: progressScreen, person: personScreen, watch: watchListScreen, agent: watchScreen,
};
let leaving = new AbortController();

async function route() {
  leaving.abort();
  leaving = new AbortController();
  const left = leaving.signal;
  const [, name = "", id] = location.hash.split("/");
  function show(title, ...children) {
    if (left.aborted) return;
    document.title = `${title} · Warroom`;
    fill(document.getElementById("app"), children);
    scrollTo(0, 0);
  }
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  try {
    await (Object.hasOwn(SCREENS, name) ? SCREENS[name] : startScreen)({ show, left, id });
  } catch (error) {
    const ways = h("p", h("a", { href: "#/past" }, "See past drills"), " or ", h("a", { href: "#/" }, "start a new one"), ".");
    show("Problem", site("", h("h1", "That did not open"), empty(error.message), ways));
  }
}

addEventListener("hashchange", route);
route();
