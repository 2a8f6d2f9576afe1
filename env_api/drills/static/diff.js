// A release's diff, hunk by hunk.

import { button, h } from "./dom.js";

export const diffLine = (line) => h(`.${/^(\+\+\+|@@)/.test(line) ? "dim" : { "+": "added", "-": "removed" }[line[0]] ?? ""}`, line || " ");

function hunksOf(text) {
  const hunks = [];
  let file = "";
  const lines = text.trimEnd().split("\n");
  for (const [index, line] of lines.entries()) {
    const header = /^(@@ .*) hunk (\d+)$/.exec(line);
    // A removed SQL comment begins as a file's header does, but no "+++" follows it.
    if (line.startsWith("--- ") && lines[index + 1] === `+++ ${line.slice(4)}`) file = line.slice(4);
    else if (header) hunks.push({ file, range: header[1], number: header[2], lines: [] });
    else if (line !== `+++ ${file}`) hunks.at(-1)?.lines.push(line);
  }
  return hunks;
}

/** `revert` gives the button that undoes a hunk. */
export function hunksView(text, revert) {
  const hunks = hunksOf(text);
  if (!hunks.length) return h("pre", text.trimEnd().split("\n").map(diffLine));
  const nodes = hunks.map(({ file, range, number, lines }) =>
    h("section.hunk", h("header", h("strong", `Hunk ${number}`), h("span", file), h("span.dim", range), revert(number)), h("pre", lines.map(diffLine))));
  const jump = (hunk, index) => button(hunk.number, () => nodes[index].scrollIntoView({ block: "start" }), { "aria-label": `Go to hunk ${hunk.number}` });
  const files = [...new Set(hunks.map((hunk) => hunk.file))];
  return [hunks.length > 3 && h(".hunk-index", files.map((file) => h("span", file, hunks.map((hunk, index) => hunk.file === file && jump(hunk, index))))), nodes];
}
