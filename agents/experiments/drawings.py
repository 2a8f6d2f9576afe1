"""Lays out the report's call graph and charts. The template draws them as SVG."""

import math
from dataclasses import dataclass

from warroom.agents.experiments.trial import Trial

NODE_HEIGHT, ROW_HEIGHT, GAP, CHAR_WIDTH = 34, 64, 110, 8.5
PLOT_LEFT, PLOT_WIDTH, PLOT_TOP, PLOT_HEIGHT = 56, 640, 18, 120
LEAD_IN_S = 1.5
MAX_DOTS = 1500


@dataclass(frozen=True)
class Graph:
    nodes: dict[str, tuple[float, float]]
    """Each name is mapped to the top left corner of its box."""
    node_width: float

    @property
    def size(self) -> tuple[float, float]:
        xs, ys = zip(*self.nodes.values(), strict=True)
        return max(xs) + self.node_width + GAP / 2, max(ys) + NODE_HEIGHT + 12

    def edge(self, caller: str, callee: str) -> str:
        """Returns the path of an arrow. One that skips a column, or points back, arches over the boxes."""
        (x1, y1), (x2, y2) = self.nodes[caller], self.nodes[callee]
        if 0 < x2 - x1 < 1.5 * (self.node_width + GAP):
            x1, y1, y2 = x1 + self.node_width, y1 + NODE_HEIGHT / 2, y2 + NODE_HEIGHT / 2
            return f"M{x1} {y1} C{x1 + GAP / 2} {y1} {x2 - GAP / 2} {y2} {x2} {y2}"
        x1, x2, top = x1 + self.node_width * 0.7, x2 + self.node_width * 0.3, min(y1, y2) - 34
        return f"M{x1} {y1} C{x1} {top} {x2} {top} {x2} {y2}"


def graph(services: list[str], links: list[tuple[str, str]]) -> Graph:
    """Puts each service one column to the right of its last caller. A circle of calls is broken where it closes."""
    depths: dict[str, int] = {}

    def depth(service: str, path: frozenset[str]) -> int:
        if service not in depths:
            callers = [caller for caller, callee in links if callee == service and caller not in path]
            depths[service] = max((depth(caller, path | {service}) + 1 for caller in callers), default=0)
        return depths[service]

    width = max(map(len, services)) * CHAR_WIDTH + 28
    columns: dict[int, list[str]] = {}
    for service in services:
        columns.setdefault(depth(service, frozenset()), []).append(service)
    tallest = max(map(len, columns.values()))
    nodes = {
        service: (4 + column * (width + GAP), 30 + (row + (tallest - len(members)) / 2) * ROW_HEIGHT)
        for column, members in columns.items()
        for row, service in enumerate(members)
    }
    return Graph(nodes, width)


@dataclass(frozen=True)
class Chart:
    """The latency of each journey over time, on a logarithmic scale. The last of the steady state leads in."""

    dots: list[tuple[float, float, str]]
    bands: list[tuple[float, float]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def chart(trial: Trial) -> Chart:
    steady_end_s = trial.steady.samples[-1].started_s + 0.1
    timed = [(each.started_s - steady_end_s, each) for each in trial.steady.samples]
    timed = [pair for pair in timed if pair[0] > -LEAD_IN_S]
    timed += [(each.started_s - trial.started_s, each) for each in trial.samples]
    spans = [(start - trial.started_s, end - trial.started_s) for start, end in trial.spans]
    last_s = max([at_s for at_s, _ in timed] + [end for _, end in spans]) + 0.3
    decades = max(2, math.ceil(math.log10(max(each.latency_ms for _, each in timed))))

    def x(at_s: float) -> float:
        return round(PLOT_LEFT + (at_s + LEAD_IN_S) / (last_s + LEAD_IN_S) * PLOT_WIDTH, 1)

    def y(latency_ms: float) -> float:
        return round(PLOT_TOP + (1 - math.log10(max(1, latency_ms)) / decades) * PLOT_HEIGHT, 1)

    every = math.ceil(len(timed) / MAX_DOTS)
    shown = [pair for number, pair in enumerate(timed) if number % every == 0 or pair[1].outcome == "hung"]
    return Chart(
        dots=[(x(at_s), y(each.latency_ms), each.outcome) for at_s, each in shown],
        bands=[(x(start), x(end)) for start, end in spans],
        x_ticks=[(x(at_s), f"{at_s} s") for at_s in range(0, int(last_s) + 1, math.ceil(last_s / 10))],
        y_ticks=[(y(10**n), f"{10**n} ms" if n < 3 else f"{10 ** (n - 3)} s") for n in range(decades + 1)],
    )
