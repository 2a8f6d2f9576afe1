// What a drill asks before it acts.

import { myName, setMyName } from "./api.js";
import { button, fill, form, h, select, table, toast } from "./dom.js";

/** `build` gets a function that closes the dialog with an answer. Escape answers undefined. */
export function dialog(title, build) {
  return new Promise((resolve) => {
    let answer;
    const close = (value) => {
      answer = value;
      node.close();
    };
    const onclose = () => {
      node.remove();
      resolve(answer);
    };
    const node = h("dialog", { "aria-label": title, onclose }, h("h1", title), build(close));
    document.body.append(node);
    node.showModal();
  });
}

export const footer = (...buttons) => h("footer", buttons);

export const confirm = (title, body, verb, kind = "danger") =>
  dialog(title, (close) => [body, footer(button("Cancel", () => close(false), { autofocus: true }), button(verb, () => close(true), { kind }))]);

export async function askName() {
  const input = h("input", { required: true, maxlength: 40, autofocus: true, "aria-label": "Your name", value: myName() });
  await dialog("Join the drill", (close) => h("form", { onsubmit: (event) => { event.preventDefault(); close(); } },
    h("p", "Your name goes beside what you do, and your progress is kept under it. People with the same name count as one."), input, footer(h("button.primary", "Join"))));
  setMyName(input.value);
}

/** A link to be passed on. A browser lets a page copy only over HTTPS or on localhost. */
export function copyable(label, value = "") {
  const input = h("input", { readonly: true, "aria-label": label, value, onfocus: () => input.select() });
  const copy = async () => {
    await navigator.clipboard.writeText(input.value);
    toast("Copied.", "good");
  };
  return { input, node: h(".copyable", input, isSecureContext && button("Copy the link", copy)) };
}

export const inviteLink = (key) => [
  copyable("Responder's link", new URL(`#/drill/${key}`, location).href).node,
  h("p.dim", "Whoever has this link joins as a responder, and never sees the answer. They must be able to reach this address. If the server has a token, they first open it once with ?token=…"),
];

export const invite = (key) => dialog("Invite responders", (close) => [inviteLink(key), footer(button("Close", close))]);

export const teamDialog = (roster, key) => dialog("The team", (close) => [roster, inviteLink(key), footer(button("Close", close))]);

/** `request` is a stakeholder's, if one waits. The dialog stays open until the update is posted. */
export function statusUpdate(desk, request) {
  const text = h("textarea", { name: "text", required: true, maxlength: 2000, rows: 4, autofocus: true, "aria-label": "Your update", placeholder: "What is the impact, what do you know, and what are you doing about it?" });
  return dialog("Status update", (close) => form("", async (fields) => close(await desk.act({ action_type: "report", ...fields })),
    request && h("blockquote", h("strong", request.who), h("p", request.text)), text,
    footer(button("Cancel", close), h("button.primary", desk.priced("Post")))));
}

export const commands = (list) => dialog("Commands", (close) => [
  h(".scroll.commands", { tabindex: 0 }, table(["Command", "What it does"], list.map((each) => h("tr", h(`td.${each.kind === "change" ? "changing" : ""}`, h("code", each.usage)), h("td", each.summary))))),
  h("p.dim", "Amber commands are changes, and so is SQL or Redis that writes. You have one change to spare; each further one lowers the score. Keys: / for the console, 1, 2, 3… for the panels, ? for this list."),
  footer(button("Close", close)),
]);

/** Answers with the console line to send, if any. It offers the kinds of place, and never a list of answers. */
export function diagnose(desk, view) {
  const kinds = desk.catalogue.places;
  const [list, meaning] = [h(".blamed"), h("p.dim")];
  const kind = select("kind", "Kind of place", kinds.map(({ name }) => [name]));
  const which = h("input", { autofocus: true, required: true, maxlength: 150, autocomplete: "off", autocapitalize: "off", spellcheck: "false", "aria-label": "Which one", pattern: "[^\\s,]+", title: "One name, with no space or comma" });

  function drawKind() {
    const chosen = kinds[kind.selectedIndex];
    which.placeholder = chosen.form.split(":")[1] ?? "";
    which.disabled = !which.placeholder;
    meaning.textContent = `${chosen.meaning}.`;
  }

  /** A whole place, typed or pasted, stands for itself. */
  function typed() {
    if (which.disabled) return kind.value;
    return kinds.some(({ name }) => which.value.startsWith(`${name}:`)) ? which.value : `${kind.value}:${which.value}`;
  }

  /** What is typed and not yet added counts too. Answers false if it is ill formed. */
  function takeTyped() {
    if (!which.disabled && !which.value) return true;
    if (!which.reportValidity()) return false;
    desk.blamed.add(typed());
    [which.value, kind.selectedIndex] = ["", which.disabled ? 0 : kind.selectedIndex];
    drawKind();
    return true;
  }

  return dialog("Where was the cause?", (close) => {
    function drawList() {
      const row = (place, label, work) => h("p", h("code", place), button(label, work, { kind: "link", "aria-label": `${label.split(" ")[0]} ${place}` }));
      const rows = [
        ...view.filed.map((place) => row(place, desk.priced("Withdraw"), () => close(`withdraw ${place}`))),
        ...[...desk.blamed].filter((place) => !view.filed.includes(place)).map((place) => row(place, "Remove", () => { desk.blamed.delete(place); drawList(); })),
      ];
      fill(list, rows.length ? rows : h("p.dim", "Nothing is blamed. Ending like this says that it was a false alarm."));
    }
    const send = (verb) => () => takeTyped() && close((verb === "done" || desk.blamed.size > 0) && [verb, ...desk.blamed].join(" "));
    kind.addEventListener("change", drawKind);
    drawKind();
    drawList();
    return [
      view.alerts.some((alert) => alert.severity === "page") && h("p.notice", "Alerts are still paging. If you end now, the stack is graded as it stands."),
      h("p", "Point at the change that did it, or at the object changed. Name it here, or press Blame beside it under Changes. One place is enough for each fault, and each wrong one lowers the score."),
      form(".toolbar.place", () => takeTyped() && drawList(), kind, which, h("button", "Add")),
      meaning, list,
      !view.leads && h("p.dim", "Only the commander or the facilitator ends the drill. File what you have found, and tell them."),
      footer(
        button("Give up", () => close("give-up"), { kind: "link", disabled: !view.leads }),
        button("Cancel", close),
        button(desk.priced("File and go on"), send("resolve")),
        button("Declare healthy", send("done"), { kind: "primary", disabled: !view.leads })),
    ];
  });
}
