// One service's signals, and buttons for what is commonly done to it.

import { button, h, keep } from "./dom.js";
import { figure } from "./format.js";

export function serviceCard(desk, showLogs, showList) {
  const [title, signals, actions, firing] = [h("h2"), h("dl.signals"), h(".actions"), h(".firing")];
  const send = (kind) => ({ label, line }) => button(label, () => desk.act(line), { title: line, kind });

  function drawOutsider(view, name, { callers, alert, lists }) {
    keep(title, [name], () => [name, h("span.dim", "another company")]);
    keep(signals, null, () => []);
    drawFiring(view.alerts.filter((each) => each.name === alert));
    keep(actions, [name], () => [
      h("p.dim", `${callers.join(" and ")} call it. You cannot restart it or read its logs, but you can read its books.`),
      h("span.dim", desk.priced("Look")),
      h("", Object.entries(lists).map(([label, path]) => button(label, () => showList(path)))),
    ]);
  }
  const drawFiring = (alerts) => keep(firing, alerts, () => alerts.map((alert) => h("p", { "data-severity": alert.severity }, alert.message)));

  function draw(view, name) {
    const { buttons, scalable, outside } = desk.catalogue.services[name];
    if (outside) return drawOutsider(view, name, outside);
    const { version, replicas } = view.services_status.find((each) => each.name === name);
    keep(title, [name, version], () => [name, h("span.dim", version)]);
    keep(signals, view.metrics_summary[name], (figures) => Object.entries(figures).map(([signal, value]) =>
      h("", h("dt", { title: signal }, signal), h("dd", figure(value)))));
    drawFiring(view.alerts.filter((alert) => alert.service === name));
    keep(actions, [name, replicas], () => [
      h("span.dim", desk.priced("Look")),
      h("", button("Logs", () => showLogs(name)), buttons.filter((each) => !each.changes).map(send(""))),
      h("span.dim", desk.priced("Change")),
      h("", buttons.filter((each) => each.changes).map(send("change")),
        scalable && send("change")({ label: `Scale to ${replicas + 1}`, line: `scale ${name} ${replicas + 1}` })),
    ]);
  }
  return { node: h("section.card.service", { "aria-label": "Service" }, title, actions, firing, signals), draw };
}
