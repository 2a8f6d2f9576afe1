// The panels for the business: the provider's books, and the handbook.

import { empty, h, inline, select, table } from "./dom.js";
import { panel } from "./evidence.js";

export function providerPanel(desk, { lists }) {
  const list = select("list", "List", Object.entries(lists).map(([label, path]) => [path, label]));
  const filters = h("input", { name: "filters", maxlength: 300, autocomplete: "off", autocapitalize: "off", spellcheck: "false", "aria-label": "Filters", placeholder: "Filters, such as kind=refund&limit=200" });
  const path = () => ({ path: [list.value, filters.value.trim().replace(/^\?/, "")].filter(Boolean).join("?") });
  return panel(desk, "provider", "Read", [list, filters], ({ path: read, rows }) => [
    h("p.dim", h("code", `provider GET ${read}`), ` ${rows.length} row${rows.length === 1 ? "" : "s"}, oldest first. The handbook lists the filters.`),
    rows.length ? h(".rows", table(Object.keys(rows[0]), rows.map((row) => h("tr", Object.values(row).map((value) => h("td", value === null ? "" : typeof value === "object" ? JSON.stringify(value) : String(value))))))) : empty("The provider has no such rows."),
  ], { fields: path, loadOn: "change" });
}

/** Draws the little Markdown that a handbook uses: headings, tables, lists, code and paragraphs. */
function markdown(text) {
  return text.trim().split(/\n{2,}/).map((block) => {
    const lines = block.split("\n");
    const cells = (line) => line.replace(/^\||\|$/g, "").split("|").map((cell) => inline(cell.trim()));
    if (/^#+ /.test(block) && lines.length === 1) return h("h3", block.replace(/^#+ /, ""));
    if (block.startsWith("|")) return h(".rows", table(cells(lines[0]), lines.slice(2).map((line) => h("tr", cells(line).map((cell) => h("td", cell))))));
    if (block.startsWith("- ")) return h("ul", block.slice(2).split("\n- ").map((item) => h("li", inline(item))));
    return /^(```| {4})/.test(block) ? h("pre", lines.filter((line) => !line.startsWith("```")).join("\n")) : h("p", inline(block));
  });
}

export function handbookPanel(desk) {
  const pages = select("path", "Page", desk.catalogue.handbook.map((path) => [path, path.split("/").at(-1)]));
  return panel(desk, "handbook", "Read", [pages], ({ path, text }) => {
    pages.value = path;
    return h(".handbook", markdown(text));
  }, { loadOn: "change" });
}
