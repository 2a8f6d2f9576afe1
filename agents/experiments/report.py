"""Writes a run's three files: ``findings.json``, ``junit.xml`` and ``report.html``."""

import re
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import jinja2

from warroom.agents.experiments import drawings
from warroom.agents.experiments.findings import Findings, Verdict
from warroom.agents.experiments.meanings import TITLES, meaning
from warroom.agents.experiments.trial import Trial
from warroom.faults.containers.kinds import ON_CONTAINERS, ON_LINKS
from warroom.harness.records.saving import replace
from warroom.harness.targets.compose.settings import Settings

REPORT = "report.html"
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def summary(verdict: Verdict) -> str:
    """Returns an experiment's verdicts in a few words."""
    if verdict.is_inconclusive:
        return f"inconclusive: {verdict.symptoms['during']}"
    others = [TITLES[each] for each in verdict.outcomes if each in ("wrote_twice", "deviated")]
    return ", ".join((verdict.during, verdict.after, *others))


def junit(findings: Findings) -> bytes:
    """Returns a test case for each experiment. One whose findings are all in the baseline is skipped."""
    suite = Element("testsuite", name="warroom chaos", tests=str(len(findings.experiments)))
    for each in findings.experiments:
        case = SubElement(suite, "testcase", classname=findings.application, name=each.id, time=str(each.took_s))
        if each.is_inconclusive or each.findings:
            tag = "error" if each.is_inconclusive else "failure" if each.new else "skipped"
            message = f"in the baseline: {summary(each)}" if tag == "skipped" else summary(each)
            meanings = [meaning(finding, each, findings.links) for finding in each.findings]
            lines = (each.description, *each.symptoms.values(), *meanings, each.repeat)
            SubElement(case, tag, message=message).text = "\n".join(lines)
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    suites = Element("testsuites")
    suites.append(suite)
    return _NOT_XML.sub("\ufffd", tostring(suites, "unicode", xml_declaration=False)).encode()


def page(findings: Findings, trials: list[Trial], settings: Settings) -> bytes:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = (files(__package__) / REPORT).read_text(encoding="utf-8")
    verdicts, steady = findings.experiments, trials[0].steady
    found = [trial for trial in trials if trial.verdict.findings or trial.verdict.is_inconclusive]
    single = [each for each in verdicts if len(each.schedule) == 1]
    rendered = environment.from_string(template).render(
        findings=findings,
        settings=settings,
        found=sorted(found, key=_gravity),
        cells={(each.caller, each.service, each.fault): each for each in single},
        link_rows=list(dict.fromkeys((each.caller, each.service) for each in single if each.caller)),
        container_rows=list(dict.fromkeys((None, each.service) for each in single if not each.caller)),
        link_faults=ON_LINKS,
        container_faults=ON_CONTAINERS,
        links=steady.links,
        graph=drawings.graph(steady.running, [link for link in steady.links if set(link) <= set(steady.running)]),
        accused={(each.caller, each.service) for each in verdicts if each.findings},
        drawings=drawings,
        meaning=meaning,
        summary=summary,
        titles=TITLES,
        version=version("warroom"),
    )
    return rendered.encode(errors="replace")


def _gravity(trial: Trial) -> tuple[bool, int]:
    ranks = [list(TITLES).index(finding) for finding in trial.verdict.findings]
    return not trial.verdict.new, min(ranks, default=len(TITLES))


def write(out: Path, findings: Findings, trials: list[Trial], settings: Settings) -> None:
    replace(out / "findings.json", findings.model_dump_json(indent=2).encode() + b"\n")
    replace(out / "junit.xml", junit(findings))
    replace(out / REPORT, page(findings, trials, settings))
