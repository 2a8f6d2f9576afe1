// One browser's line to a drill. The server holds all of the state, so a reload or a second browser starts from nothing.

import { call } from "./api.js";
import { confirm } from "./dialogs.js";
import { h } from "./dom.js";

export class Desk {
  samples = [];
  /** The places that this person has pointed at, and has not filed yet. */
  blamed = new Set();
  onView = () => {};
  onActed = () => {};
  #entries = 0;
  #polling = Promise.resolve();

  constructor(key, catalogue, live) {
    Object.assign(this, { key, catalogue, live });
  }

  /** Runs `work` while no poll does. */
  inTurn = (work) => (this.#polling = this.#polling.then(work, work));

  /** Polls take turns, as each asks for what is new since the last. */
  refresh = () => this.inTurn(async () => {
    const view = await call(`room?feed=${this.#entries}&samples=${this.samples.length}`, null, this.key);
    this.#entries += view.feed?.length ?? 0;
    this.samples.push(...(view.samples ?? []));
    this.onView(view);
  });

  send = (path, body) => call(`room/${path}`, body, this.key);

  async post(path, body) {
    const reply = await this.send(path, body);
    await this.refresh();
    return reply;
  }

  /** Answers whether it was done. */
  async act(action) {
    const { confirm: why, error } = await this.post("act", { action });
    if (!error && /^resolve /.test(action)) for (const word of action.split(" ")) this.blamed.delete(word);
    if (why) {
      const body = [h("pre", action), h("p", `${why[0].toUpperCase()}${why.slice(1)} may cost more than it mends, and there is no undo.`)];
      if (!(await confirm("Are you sure?", body, "Do it"))) return false;
      await this.post("act", { action, confirmed: true });
    }
    this.onActed(action);
    return true;
  }

  look = (look) => (this.live ? this.send("look", look) : this.post("look", look));
  complete = (line) => this.send(`complete?line=${encodeURIComponent(line)}`);
  priced = (label) => (this.live ? label : `${label} · 1 step`);
}
