"""What a finding probably means, and where to look first."""

from warroom.agents.experiments.findings import Finding, Link, Verdict

TITLES: dict[Finding, str] = {
    "stuck": "stuck",
    "wrote_twice": "wrote twice",
    "hung": "hung",
    "deviated": "deviated",
    "failed": "failed",
    "degraded": "degraded",
}


def meaning(finding: Finding, verdict: Verdict, links: list[Link]) -> str:
    service = verdict.service
    callers = verdict.caller or " or ".join(dict.fromkeys(link.caller for link in links if link.callee == service))
    if finding == "deviated":
        return f"The hypothesis does not hold: {'; '.join(verdict.deviations)}."
    if finding == "wrote_twice":
        if verdict.fault in ("lost_reply", "blackhole", "delay", "pause") and callers:
            return (
                f"{callers} probably retries a write that {service} had already carried out. Send an idempotency key "
                "that stays the same across the tries, and have a repeat of it change nothing."
            )
        return "The invariant failed after the fault. A write was probably repeated, lost, or left half done."
    if not callers:
        return f"No other service calls {service}, so the cause is probably in {service} itself. See its log."
    if finding == "stuck":
        return (
            f"{callers} probably keeps a dead connection to {service}, or gave up for good. Connect again after an "
            "error, or use a pool that checks its connections. If a container has exited, it needs a restart policy."
        )
    if finding == "hung" and verdict.fault in ("blackhole", "pause"):
        return (
            f"{callers} probably calls {service} with no timeout, or with timeouts and retries that add up to more "
            "than the deadline. Each waiting request holds a thread or a connection, so the stall spreads."
        )
    if finding == "hung" and verdict.fault in ("delay", "cpu"):
        return f"{callers} probably makes many calls to {service} for one request, with no deadline for them all."
    if finding == "hung":
        return f"{callers} probably retries {service} for longer than the deadline. Bound the tries by time."
    if finding == "failed":
        return f"{callers} has no fallback for {service}, and passes the error on."
    return f"{callers} waits for {service} before it answers."
