"""How each service is started: its command, and the full config that only the harness writes."""

import re
import shutil
import signal
from collections.abc import Iterator
from importlib.resources import files
from typing import TYPE_CHECKING

from warroom.harness.runtimes.base import Program
from warroom.harness.settings import NGINX, POSTGRES, REDIS
from warroom.harness.settings.nginx import BLOCKS, Directive
from warroom.services.address import for_postgres, parse
from warroom.services.layout import EDGE_PID_FILE, EDGE_STATE, LOG_FOLDER, SERVICES, ServiceName

if TYPE_CHECKING:
    from warroom.harness.stack import Instance, Stack

S = ServiceName
_BASE = {name: files(f"warroom.services.{name}").joinpath("base.conf").read_text() for name in (S.EDGE, S.CACHE, S.DB)}
_INSPECT = (
    "+@read -@dangerous -@blocking -pfcount +keys +info +ping +role +config|get +client|list +slowlog|get "
    "+memory|stats +acl|log +acl|users"
)
REDIS_USERS = {
    "admin": "+@all",
    "reader": _INSPECT,
    "operator": f"+@write {_INSPECT} -@scripting +flushdb +flushall",
}


def program_for(stack: "Stack", instance: "Instance") -> Program:
    """Raises Refused if the service's config file is not fit to use."""
    root, prefix = stack.runtime.inner_root, stack.runtime.inner_prefix
    name, log = instance.name, f"{LOG_FOLDER}/{instance.name}.log"
    env = {"TZ": "UTC"}
    if release := instance.release:
        stack.files.write(release.path, release.source)
        env |= {"STACK_ROOT": root, "SERVICE": instance.service, "INSTANCE": name}
        argv = ("-m", "warroom.services.common.serve", root + release.path, stack.runtime.address(instance.port))
        return Program(name, name, ("python", *argv), log, env, (instance.port,), version=release.version)
    stack.files.folder(stack.files.path(f"var/lib/{name}"))
    config = f"{root}/run/{name}/server.conf"
    if instance.service is S.EDGE:
        ports = _prepare_edge(stack)
        return Program(name, name, (f"{prefix}/sbin/nginx", "-e", "stderr", "-c", config), log, env, ports)
    if instance.service is S.CACHE:
        _prepare_cache(stack)
        return Program(name, name, (f"{prefix}/bin/redis-server", config), log, env, (instance.port,))
    prepare_postgres(stack, instance.service)
    return Program(
        name,
        name,
        (f"{prefix}/bin/postgres", "-D", f"{root}/var/lib/{name}", "-c", f"config_file={config}"),
        log,
        env,
        stop_signal=signal.SIGINT,
        kill_signal=signal.SIGQUIT,  # SIGKILL would leave its children and shared memory behind.
        data_limit_mb=96,
    )


def prepare_postgres(stack: "Stack", server: ServiceName) -> None:
    port, primary_port = SERVICES[server].port, SERVICES[S.DB].port
    host, _ = for_postgres(stack.runtime.address(port))
    tcp, folder = ("", host) if host.startswith("/") else (host, "")
    listen = f"listen_addresses = '{tcp}'\nunix_socket_directories = '{folder}'"
    primary = f"host=''{host}'' port={primary_port} user=replicator password={stack.passwords['replicator']}"
    stack.files.write(
        f"run/{server}/server.conf",
        f"{_BASE[S.DB]}{listen}\nport = {port}\n"
        f"primary_conninfo = '{primary} application_name=replica sslmode=disable gssencmode=disable'\n"
        f"{stack.database.recovery_target}{POSTGRES.check(stack.config(server))}",
    )


def _prepare_cache(stack: "Stack") -> None:
    match parse(stack.runtime.address(SERVICES[S.CACHE].port)):
        case host, port:
            listen = f"bind {host}\nport {port}"
        case path:
            listen = f'port 0\nunixsocket "{path}"\nunixsocketperm 777'
    users = "".join(f"user {user} on >{stack.redis_passwords[user]} ~* {may}\n" for user, may in REDIS_USERS.items())
    # The only primary that the file may name is a retired one. Port 0 is nobody's, on any machine.
    settings = REDIS.check(stack.config(S.CACHE)).replace("127.0.0.1 6380", "127.0.0.1 0")
    settings = re.sub(r"(?m)^user .*", r"\g<0> -@admin -@dangerous -@scripting", settings)
    folder = f'dir "{stack.runtime.inner_root}/var/lib/cache"'
    stack.files.write("run/cache/server.conf", f"{_BASE[S.CACHE]}{listen}\n{folder}\n{users}{settings}")


def _prepare_edge(stack: "Stack") -> tuple[int, ...]:
    """Returns the ports that nginx will listen on."""
    root, address = stack.runtime.inner_root, stack.runtime.address
    top = NGINX.check(stack.config(S.EDGE))
    # nginx brings a failed server back by the wall clock, so none is ever marked as failed.
    servers = [
        f'server "{address(each.routed_port)}" weight={each.weight} max_fails=0;' for each in stack.routed(S.GATEWAY)
    ]
    servers = servers or [f'server "{address(SERVICES[S.GATEWAY].port)}" down;']
    upstream = (
        "upstream gateway {\n"
        + "".join(f"    {line}\n" for line in (*servers, "keepalive 16;", "keepalive_timeout 1d;"))
        + "}\n"
    )
    stack.files.write("/etc/nginx/upstreams.conf", stack.files.as_seen(upstream))
    state = f"{root}/{EDGE_STATE}"
    http = [
        _BASE[S.EDGE],
        f'access_log "{root}/{LOG_FOLDER}/edge.log" ecs;',
        f'proxy_cache_path "{state}/pages" keys_zone=pages:64k inactive=1d;',
        *(f'{kind}_temp_path "{state}/tmp";' for kind in ("client_body", "proxy", "fastcgi", "scgi", "uwsgi")),
    ]

    def render(block: Directive) -> Iterator[str]:
        for each in block.children:
            if each.name in BLOCKS:
                yield from (f"{each.name} {each.arguments} {{", *(http if each.name == "http" else ()))
                yield from (*render(each), "}")
            elif each.name == "include":
                yield upstream
            elif each.name == "listen":
                yield f'listen "{address(int(each.arguments))}";'
            else:
                yield f"{each.name} {each.arguments};"

    head = ["daemon off;", "master_process off;", "error_log stderr warn;", f'pid "{root}/{EDGE_PID_FILE}";']
    stack.files.write("run/edge/server.conf", "\n".join((*head, *render(top))))
    stack.files.path(EDGE_PID_FILE).unlink(missing_ok=True)
    shutil.rmtree(stack.files.path(f"{EDGE_STATE}/pages"), ignore_errors=True)
    return tuple(int(each.arguments) for each in top.walk() if each.name == "listen")
