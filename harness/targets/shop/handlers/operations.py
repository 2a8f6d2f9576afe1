"""Operating the services: releases, restarts, scaling, settings, jobs, traffic and the database's roles."""

from typing import Any

from warroom.harness.errors import Refused, StateRefused
from warroom.harness.language.columns import table
from warroom.harness.target import ActionContext, Result
from warroom.harness.targets.shop import replication
from warroom.harness.targets.shop.changes import Change
from warroom.harness.targets.shop.jobs import Jobs
from warroom.harness.targets.shop.layout import APPS, POSTGRES, ServiceName
from warroom.harness.targets.shop.releases import Releases
from warroom.harness.targets.shop.settings import check_value
from warroom.harness.targets.shop.stack import Stack


def _outcome(stack: Stack, service: ServiceName, done: str, came_up: bool) -> Result:
    if came_up:
        return Result(done, changed=True)
    restarted = (*stack.instances[service], *stack.instances[ServiceName.EDGE])  # It restarts to reach new gateways.
    down = next((each for each in restarted if not stack.runtime.running(each.name)), None)
    error = f"{down.service} is not up:\n{stack.log_tail(down)}" if down else f"{service} is not up"
    return Result(done, changed=True, error=error)


def _releases(stack: Stack, service: ServiceName, to: str) -> Releases:
    if service not in APPS:
        raise Refused(f"{service} has no {to}; choose from: {', '.join(APPS)}")
    return stack.releases[service]


def _owner_of(stack: Stack, version: str) -> ServiceName:
    owners = [service for service in APPS if any(each.version == version for each in stack.releases[service].all)]
    if len(owners) != 1:
        raise StateRefused(f"name the service whose version is {version[:50]!r}; choose from: {', '.join(APPS)}")
    return owners[0]


def _release_diff(stack: Stack, service: ServiceName, version: str) -> Result:
    release = _releases(stack, service, "releases").find(version)
    deploy = next((each for each in stack.changes if (each.service, each.version) == (service, release.version)), None)
    if not release.parent or not deploy:
        title = f"{service} {release.version} is the oldest release kept, so it has no diff."
        return Result(title, data={"service": service, "parent": None, "title": title, "diff": ""})
    title = f"{service} {release.parent.version} -> {release.version}: {deploy.summary}"
    data = {"service": service, "version": release.version, "parent": release.parent.version, "title": title}
    data |= {"diff": release.diff(), "place": deploy.places[0]}
    return Result(f"{title}\n{data['diff']}", data=data)


def _files_of(stack: Stack, change: Change) -> list[str]:
    """Returns the files in the diff of the release that an entry deployed, if it did."""
    return stack.releases[ServiceName(change.service)].find(change.version).changed_files() if change.version else []


def _job(jobs: Jobs, name: str, *, in_full: bool) -> dict[str, Any]:
    """Describes a job. What a policy applies is told only to someone who asks about its service."""
    policy = jobs.policies.get(name) if in_full else None
    return {
        "name": name,
        "minutes": jobs.periods_s[name] // 60,
        "paused": name in jobs.paused,
        "script": jobs.path(name),
        "applies": policy.summary if policy else "",
    }


def _job_table(jobs: list[dict[str, Any]], *, in_full: bool) -> str:
    columns = ["job", "every", "state", "script", *(["applies"] if in_full else [])]
    rows = [
        [job["name"], f"{job['minutes']} min", "paused" if job["paused"] else "active", job["script"], job["applies"]]
        for job in jobs
    ]
    return table(columns, [row[: len(columns)] for row in rows])


async def list_changes(context: ActionContext[Stack], service: ServiceName | None = None, version: str = "") -> Result:
    stack = context.target
    if version:
        return _release_diff(stack, service or _owner_of(stack, version), version)
    changes = [each for each in reversed(stack.changes) if service in (None, each.service)]
    jobs = [_job(stack.jobs, name, in_full=service is not None) for name in stack.jobs.about(service)]
    columns = ["when", "kind", "service", "version", "what"]
    rows = [
        [f"{(stack.now_s - each.at_s) // 60} min ago", each.kind, each.service, each.version, each.summary]
        for each in changes
    ]
    if service in APPS:
        columns.insert(-1, "files")
        for row, change in zip(rows, changes, strict=True):
            row.insert(-1, " ".join(_files_of(stack, change)))
    output = table(columns, rows)
    if jobs:
        output += "\n\n" + _job_table(jobs, in_full=service is not None)
    data = {
        "changes": [
            {
                "at_s": each.at_s,
                "kind": each.kind,
                "service": each.service,
                "version": each.version,
                "summary": each.summary,
                "places": each.places,
            }
            for each in changes
        ],
        "jobs": jobs,
    }
    return Result(output, data=data)


async def restart_service(context: ActionContext[Stack], service: ServiceName) -> Result:
    if not context.target.instances[service]:
        raise StateRefused(f"{service} has no instance to restart; scale it up")
    if service is ServiceName.REPLICA and not (context.target.database.folder(service) / "PG_VERSION").exists():
        raise StateRefused("the replica has no data since the failover; use rebuild_replica")
    came_up = await context.target.restart(service, context.outage)
    return _outcome(context.target, service, f"Restarted {service}.", came_up)


async def _deploy(context: ActionContext[Stack], service: ServiceName, version: str, verb: str) -> Result:
    stack = context.target
    releases = _releases(stack, service, "releases")
    release = releases.find(version)
    if release is releases.current and all(each.release is release for each in stack.instances[service]):
        raise StateRefused(f"every instance of {service} runs {release.version} already")
    came_up = await stack.deploy(release, f"{verb} by the responder", outage=context.outage)
    return _outcome(stack, service, f"{service} now runs {release.version}.", came_up)


async def rollback_deployment(
    context: ActionContext[Stack], service: ServiceName | None = None, version: str = ""
) -> Result:
    stack = context.target
    if service is None and version:
        service = _owner_of(stack, version)
    elif service is None:
        deploys = [each for each in stack.changes if each.kind == "deploy" and not each.by_responder]
        live = [each for each in deploys if stack.releases[ServiceName(each.service)].current.version == each.version]
        if not live:
            raise StateRefused("no deploy is left to undo; name a service and a version")
        service = ServiceName(live[-1].service)
    if not version:
        parent = _releases(stack, service, "releases").current.parent
        if parent is None:
            raise StateRefused(f"{service} runs its oldest release already")
        version = parent.version
    return await _deploy(context, service, version, "rolled back")


async def deploy_release(context: ActionContext[Stack], service: ServiceName, version: str) -> Result:
    return await _deploy(context, service, version, "deployed")


async def revert_change(context: ActionContext[Stack], service: ServiceName, version: str, hunk: int) -> Result:
    stack = context.target
    releases = _releases(stack, service, "releases")
    undone = releases.find(version)
    release = releases.cut_without(undone, hunk)
    note = f"hunk {hunk} of {undone.version} reverted by the responder"
    came_up = await stack.deploy(release, note, outage=context.outage)
    done = f"{service} now runs {release.version}, which undoes hunk {hunk} of {undone.version}."
    return _outcome(stack, service, done, came_up)


async def scale_service(context: ActionContext[Stack], service: ServiceName, replicas: int) -> Result:
    stack = context.target
    _releases(stack, service, "replicas to scale")
    if replicas == len(stack.instances[service]):
        raise StateRefused(f"{service} has {replicas} already")
    came_up = await stack.scale(service, replicas, power_off=True)
    return _outcome(stack, service, f"{service} now has {replicas} instances.", came_up)


async def tune_config(context: ActionContext[Stack], service: ServiceName, key: str, value: str) -> Result:
    check_value(service, key.lower(), value)
    in_effect = await context.target.configure(service, {key.lower(): value}, "set by the responder", context.outage)
    if service in POSTGRES and not in_effect:
        return Result(f"Saved {key}. It takes effect when {service} restarts.", changed=True)
    return _outcome(context.target, service, f"Set {key} of {service} to {value}.", in_effect)


async def pause_job(context: ActionContext[Stack], job: str) -> Result:
    context.target.jobs.pause(job, True)
    return Result(f"Paused {job}.", changed=True)


async def resume_job(context: ActionContext[Stack], job: str) -> Result:
    context.target.jobs.pause(job, False)
    return Result(f"Resumed {job}.", changed=True)


async def rebalance_traffic(context: ActionContext[Stack], service: ServiceName, instance: str, weight: int) -> Result:
    stack = context.target
    _releases(stack, service, "instances to balance")
    for each in stack.instances[service]:
        if instance.lower() in (each.name, str(each.number)):
            each.weight = weight
            rerouted = await stack.reroute(service)
            weights = ", ".join(f"{peer.name}={peer.weight}" for peer in stack.instances[service])
            return _outcome(stack, service, f"Weights: {weights}.", rerouted)
    known = ", ".join(each.name for each in stack.instances[service])
    raise StateRefused(f"{service} has no instance {instance[:50]!r}; choose from: {known}")


async def failover_database(context: ActionContext[Stack]) -> Result:
    await replication.fail_over(context.target, context.outage)
    done = "The replica is now the primary, with what it had replayed. No replica runs until one is rebuilt."
    return _outcome(context.target, ServiceName.DB, done, context.target.runtime.running(ServiceName.DB))


async def rebuild_replica(context: ActionContext[Stack]) -> Result:
    came_up = await replication.rebuild_replica(context.target, context.outage)
    return _outcome(context.target, ServiceName.REPLICA, "Cloned the replica from the primary.", came_up)
