// The service map and the alerts.

import { empty, h, keep, svg } from "./dom.js";
import { figure, percent } from "./format.js";

const ROW_HEIGHT_PX = 54;

function headline({ status, error_rate }, signals, [signal, text]) {
  if (status === "down") return "down";
  if (error_rate) return `${percent(error_rate)} errors`;
  return signals[signal] == null ? status : text.replace("{}", figure(signals[signal]));
}

/** A third party has no signals, so its callers' alerts are all that is known of it. */
function outsider(name, { alert }, alerts) {
  const failing = alerts.some((each) => each.name === alert);
  return { name, replicas: 1, status: failing ? "degraded" : "healthy", text: failing ? "calls fail" : "third party" };
}

export function serviceMap(services, onPick) {
  const rows = 1 + Math.max(...Object.values(services).map((each) => each.row));
  const width = (name) => `${88 / Math.max(3, Object.values(services).filter(({ row }) => row === services[name].row).length)}%`;
  const centre = (name) => [`${100 * services[name].x}%`, `${(100 * (services[name].row + 0.5)) / rows}%`];
  const wires = Object.entries(services).flatMap(([name, { calls }]) => calls.map((callee) => {
    const [[x1, y1], [x2, y2]] = [centre(name), centre(callee)];
    return { callee, line: svg("line", { x1, y1, x2, y2 }) };
  }));
  const nodes = Object.fromEntries(Object.keys(services).map((name) => {
    const [left, top] = centre(name);
    return [name, h(`${onPick ? "button" : ""}.node.${services[name].outside ? "outside" : ""}`, { "data-service": name, onclick: () => onPick?.(name), css: { left, top, "--node-width": width(name) } })];
  }));
  const size = { height: `${rows * ROW_HEIGHT_PX}px` };
  return {
    node: h(".map", { css: size }, svg("svg", { "aria-hidden": "true" }, wires.map((wire) => wire.line)), Object.values(nodes)),
    draw({ services_status, metrics_summary, alerts }, picked) {
      const outsiders = Object.entries(services).filter(([, each]) => each.outside).map(([name, { outside }]) => outsider(name, outside, alerts));
      for (const service of [...services_status.filter((each) => Object.hasOwn(nodes, each.name)), ...outsiders]) {
        const { name, status, replicas } = service;
        const node = nodes[name];
        const text = service.text ?? headline(service, metrics_summary[name] ?? {}, services[name].headline);
        Object.assign(node, { ariaLabel: `${name}: ${status}, ${text}`, ariaPressed: onPick ? String(name === picked) : null });
        node.dataset.status = status;
        keep(node, [replicas, text], () => [h("strong", name, replicas !== 1 && h("small", ` ×${replicas}`)), h("span", text)]);
        for (const wire of wires) if (wire.callee === name) wire.line.dataset.status = status;
      }
    },
  };
}

export function drawAlerts(node, alerts) {
  keep(node, alerts, () => alerts.length === 0 ? empty("No alert is firing.") : alerts.map((alert) =>
    h(".alert", { "data-severity": alert.severity, title: `${alert.severity}: ${alert.message}` },
      h("strong", alert.name), h("span", alert.service), h("span.dim", alert.message.split(" ")[0]))));
}
