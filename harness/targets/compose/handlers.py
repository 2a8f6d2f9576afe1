"""The actions on a user's application. Each is a real operation on its containers."""

from warroom.harness.errors import Refused
from warroom.harness.language.columns import searched_for, table
from warroom.harness.target import ActionContext, Result
from warroom.harness.targets.compose.deployment import Deployment
from warroom.harness.targets.compose.topology import config_path

Context = ActionContext[Deployment]


async def list_processes(context: Context, service: str | None = None) -> Result:
    copy = context.target.copy
    await copy.refresh()
    rows = [
        (each.name, each.service, each.account, each.facts["RestartCount"], each.facts["State"]["Error"])
        for each in copy.containers
        if service in (None, each.service)
    ]
    return Result(table(("container", "service", "state", "restarts", "error"), rows))


async def read_file(context: Context, path: str, text: str = "") -> Result:
    deployment = context.target
    services = {config_path(name): name for name in deployment.steady.running}
    if path not in services:
        raise Refused(f"there is no file {path[:80]}; choose from: {', '.join(services)}")
    settings = deployment.settings(services[path])
    lines = [f"{key} = {deployment.copy.mask.setting(key, value)}" for key, value in settings.items()]
    found = "\n".join(line for line in lines if text.lower() in line.lower())
    return Result(found or f"No line of {path} holds {searched_for(text)}.")


async def list_changes(context: Context, service: str | None = None, version: str = "") -> Result:
    if version:
        raise Refused("this application has no versions; give only a service")
    deployment = context.target
    changes = [each for each in reversed(deployment.changes) if service in (None, each.service)]
    rows = [(f"{(deployment.now_s - each.at_s) // 60} min ago", each.service, each.summary) for each in changes]
    listed = [vars(each) | {"kind": "config", "version": "", "places": [each.place]} for each in changes]
    return Result(table(("when", "service", "what"), rows), data={"changes": listed, "jobs": []})


async def restart_service(context: Context, service: str) -> Result:
    try:
        await context.target.restart(service)
    except Refused as failure:
        return Result("", changed=True, error=str(failure))
    return _outcome(context.target, service, f"Restarted {service}.")


async def tune_config(context: Context, service: str, key: str, value: str) -> Result:
    await context.target.set(service, key, value)
    return _outcome(context.target, service, f"Made {service} anew with {context.target.changes[-1].summary}")


async def rollback_deployment(context: Context, service: str | None = None, version: str = "") -> Result:
    deployment = context.target
    if version or not service:
        raise Refused("give a service and no version: rollback undoes that service's newest change")
    await deployment.roll_back(service)
    return _outcome(deployment, service, f"Made {service} anew with {deployment.changes[-1].summary}")


def _outcome(deployment: Deployment, service: str, done: str) -> Result:
    if deployment.down(service):
        states = ", ".join(each.account for each in deployment.copy.instances(service))
        return Result(done, changed=True, error=f"{service} did not come up: it is {states}")
    return Result(done, changed=True)
