"""Operating the services: releases, restarts, scaling, settings, jobs, traffic and the database's roles."""

from warroom.harness.actions.columns import table
from warroom.harness.actions.scene import Result, Scene, action
from warroom.harness.errors import Refused, StateRefused
from warroom.harness.releases import Releases
from warroom.harness.settings import check_value
from warroom.harness.stack import Stack
from warroom.services.layout import APPS, POSTGRES, ServiceName


def _outcome(stack: Stack, service: ServiceName, done: str, came_up: bool) -> Result:
    if came_up:
        return Result(done, changed=True)
    restarted = (*stack.instances[service], *stack.instances[ServiceName.EDGE])  # It restarts to reach new gateways.
    down = next((each for each in restarted if not stack.runtime.running(each.name)), None)
    error = f"{down.service} is not up:\n{stack.last_words(down)}" if down else f"{service} is not up"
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


@action
async def list_changes(scene: Scene, service: ServiceName | None = None, version: str = "") -> Result:
    stack = scene.stack
    if version:
        service = service or _owner_of(stack, version)
        release = _releases(stack, service, "releases").find(version)
        deploys = [each for each in stack.changes if (each.service, each.version) == (service, release.version)]
        if not release.parent or not deploys:
            return Result(f"{service} {release.version} is the oldest release kept, so it has no diff.")
        return Result(
            f"{service} {release.parent.version} -> {release.version}: {deploys[0].summary}\n{deploys[0].diff}"
        )
    rows = [
        (f"{(stack.now_s - each.at_s) // 60} min ago", each.kind, each.service, each.version, each.summary)
        for each in reversed(stack.changes)
        if service in (None, each.service)
    ]
    output = table(("when", "kind", "service", "version", "what"), rows)
    if service in (None, ServiceName.WORKER) and stack.jobs.periods_s:
        jobs = [
            (name, f"{period_s // 60} min", "paused" if name in stack.jobs.paused else "active", f"/opt/jobs/{name}.py")
            for name, period_s in sorted(stack.jobs.periods_s.items())
        ]
        output += "\n\n" + table(("job", "every", "state", "script"), jobs)
    return Result(output)


@action
async def restart_service(scene: Scene, service: ServiceName) -> Result:
    if not scene.stack.instances[service]:
        raise StateRefused(f"{service} has no instance to restart; scale it up")
    if service is ServiceName.REPLICA and not (scene.stack.database.folder(service) / "PG_VERSION").exists():
        raise StateRefused("the replica has no data since the failover; use rebuild_replica")
    return _outcome(scene.stack, service, f"Restarted {service}.", await scene.stack.restart(service))


async def _deploy(stack: Stack, service: ServiceName, version: str, verb: str) -> Result:
    releases = _releases(stack, service, "releases")
    release = releases.find(version)
    if release is releases.current and all(each.release is release for each in stack.instances[service]):
        raise StateRefused(f"every instance of {service} runs {release.version} already")
    came_up = await stack.deploy(release, f"{verb} by the responder")
    return _outcome(stack, service, f"{service} now runs {release.version}.", came_up)


@action
async def rollback_deployment(scene: Scene, service: ServiceName | None = None, version: str = "") -> Result:
    stack = scene.stack
    if service is None and version:
        service = _owner_of(stack, version)
    elif service is None:
        deploys = [each for each in stack.changes if each.kind == "deploy" and "the responder" not in each.summary]
        live = [each for each in deploys if stack.releases[ServiceName(each.service)].current.version == each.version]
        if not live:
            raise StateRefused("no deploy is left to undo; name a service and a version")
        service = ServiceName(live[-1].service)
    if not version:
        parent = _releases(stack, service, "releases").current.parent
        if parent is None:
            raise StateRefused(f"{service} runs its oldest release already")
        version = parent.version
    return await _deploy(stack, service, version, "rolled back")


@action
async def deploy_release(scene: Scene, service: ServiceName, version: str) -> Result:
    return await _deploy(scene.stack, service, version, "deployed")


@action
async def scale_service(scene: Scene, service: ServiceName, replicas: int) -> Result:
    stack = scene.stack
    _releases(stack, service, "replicas to scale")
    if replicas == len(stack.instances[service]):
        raise StateRefused(f"{service} has {replicas} already")
    return _outcome(stack, service, f"{service} now has {replicas} instances.", await stack.scale(service, replicas))


@action
async def tune_config(scene: Scene, service: ServiceName, key: str, value: str) -> Result:
    check_value(service, key.lower(), value)
    in_effect = await scene.stack.configure(service, {key.lower(): value}, "set by the responder")
    if service in POSTGRES and not in_effect:
        return Result(f"Saved {key}. It takes effect when {service} restarts.", changed=True)
    return _outcome(scene.stack, service, f"Set {key} of {service} to {value}.", in_effect)


@action
async def pause_job(scene: Scene, job: str) -> Result:
    scene.stack.jobs.pause(job, True)
    return Result(f"Paused {job}.", changed=True)


@action
async def resume_job(scene: Scene, job: str) -> Result:
    scene.stack.jobs.pause(job, False)
    return Result(f"Resumed {job}.", changed=True)


@action
async def rebalance_traffic(scene: Scene, service: ServiceName, instance: str, weight: int) -> Result:
    stack = scene.stack
    _releases(stack, service, "instances to balance")
    for each in stack.instances[service]:
        if instance.lower() in (each.name, str(each.number)):
            each.weight = weight
            rerouted = await stack.reroute(service)
            weights = ", ".join(f"{peer.name}={peer.weight}" for peer in stack.instances[service])
            return _outcome(stack, service, f"Weights: {weights}.", rerouted)
    known = ", ".join(each.name for each in stack.instances[service])
    raise StateRefused(f"{service} has no instance {instance[:50]!r}; choose from: {known}")


@action
async def failover_database(scene: Scene) -> Result:
    await scene.stack.database.fail_over()
    done = "The replica is now the primary, with what it had replayed. No replica runs until one is rebuilt."
    return _outcome(scene.stack, ServiceName.DB, done, scene.stack.runtime.running(ServiceName.DB))


@action
async def rebuild_replica(scene: Scene) -> Result:
    came_up = await scene.stack.database.rebuild_replica()
    return _outcome(scene.stack, ServiceName.REPLICA, "Cloned the replica from the primary.", came_up)
