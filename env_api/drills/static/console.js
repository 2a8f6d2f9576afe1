// The console: everyone's commands and their output, with completion and history.

import { attempt, button, enlarger, fill, h, printed } from "./dom.js";
import { when } from "./format.js";

const MAX_OPTIONS = 50;
const MAX_ROWS = 6;
/** A part of a place, such as `release:`, takes no space after it. */
const finished = (word) => (/[:@/]$/.test(word) ? word : `${word} `);

export function consoleCard(desk, showCommands) {
  const draftKey = `warroom.draft.${desk.key}`;
  const output = h(".scroll.output", { role: "log", tabindex: 0, "aria-label": "Console output" },
    h("p.dim", "Find what is wrong, if anything is. Repair it with few changes, then press Resolve and point at the cause."),
    h("p.dim", "Try ", ["help", "metrics", `logs ${Object.keys(desk.catalogue.services)[0]}`].map((line) => [h("code", line), " "]), "· Tab completes, ↑ recalls, Shift+Enter breaks a line, / comes here."));
  const [usage, offered] = [h("span.dim"), h("span")];
  const input = h("textarea", {
    rows: 1, "aria-label": "Console", autocomplete: "off", autocapitalize: "off", spellcheck: "false", enterkeyhint: "send",
    maxlength: 8000, placeholder: desk.live ? "Type a command" : "Type a command. Each costs a step",
  }, sessionStorage.getItem(draftKey));
  const past = [];
  let recalled = 0, options = [], chosen = -1, stem = "", completing = Promise.resolve(), sending = Promise.resolve();

  function set(text) {
    if (input.value !== text) input.value = text;
    input.rows = Math.min(MAX_ROWS, text.split("\n").length);
    sessionStorage.setItem(draftKey, text);
  }

  function drawOptions() {
    fill(offered, options.map(([word, note], index) => h("button", {
      type: "button", tabindex: -1, title: note, "aria-pressed": String(index === chosen),
      onclick: () => { accept(stem + finished(word)); input.focus(); },
    }, word)));
    offered.children[chosen]?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  function accept(line) {
    set(line);
    completing = suggest(line);
  }

  async function suggest(line) {
    const none = { usage: "", options: [] };
    const reply = line.trim() && line.length < 300 ? await desk.complete(line).catch(() => none) : none;
    if (line !== input.value) return;
    [options, chosen, stem] = [reply.options.slice(0, MAX_OPTIONS), -1, line.replace(/\S*$/, "")];
    usage.textContent = reply.usage;
    drawOptions();
  }

  async function tab() {
    await completing;
    if (options.length === 1) return accept(stem + finished(options[0][0]));
    if (!options.length) return;
    chosen = (chosen + 1) % options.length;
    set(stem + options[chosen][0]);
    drawOptions();
  }

  /** In a statement of several lines the arrows move the caret, and recall only from its first or last line. */
  const movesWithinLines = (key) => (key === "ArrowUp" ? input.value.slice(0, input.selectionStart) : input.value.slice(input.selectionEnd)).includes("\n");

  input.addEventListener("input", () => accept(input.value));
  input.addEventListener("keydown", (event) => {
    // On an empty line Tab moves on as usual, so that the keyboard is never trapped.
    if (event.key === "Tab" && !event.shiftKey && input.value.trim()) tab();
    else if (event.key === "Enter" && !event.shiftKey && !event.isComposing) prompt.requestSubmit();
    else if ((event.key === "ArrowUp" || event.key === "ArrowDown") && !movesWithinLines(event.key)) {
      recalled = Math.min(past.length, Math.max(0, recalled + (event.key === "ArrowUp" ? 1 : -1)));
      accept(recalled ? past.at(-recalled) : "");
    } else if (event.key === "Escape") input.blur();
    else return;
    event.preventDefault();
  });

  function onsubmit(event) {
    event.preventDefault();
    const line = input.value.trim();
    if (!line) return;
    recalled = 0;
    accept("");
    // Lines typed ahead go in order, and one that could not be sent comes back.
    sending = sending.then(async () => {
      prompt.ariaBusy = "true";
      if ((await attempt(() => desk.act(line))) === undefined && !input.value) accept(line);
      prompt.ariaBusy = null;
    });
  }

  const prompt = h("form.prompt", { onsubmit }, h("span", "❯"), input, h("button", "Run"));
  const node = h("section.card.console", h("h2", "Console", h("span", button("Commands", showCommands, { kind: "link" }), enlarger())), output, h(".suggestions", offered, usage), prompt);
  return {
    node,
    focus: () => input.focus(),
    /** Scrolls to the start of the newest output, which is where a table has its header. */
    reveal: () => { output.scrollTop = output.lastChild.offsetTop - 4; },
    add(entry, number) {
      const following = output.scrollTop + output.clientHeight >= output.lastChild.offsetTop;
      if (["look", "change", "status"].includes(entry.kind) && entry.line !== past.at(-1)) past.push(entry.line);
      output.append(h(`.entry.${entry.kind}`,
        h("p", h("b", entry.kind === "status" ? "Status update" : entry.line), h("span.dim", number && `change ${number} · `, `${entry.who} · ${when(entry.tick, desk.live)}`)),
        printed(entry)));
      if (following) this.reveal();
    },
  };
}
