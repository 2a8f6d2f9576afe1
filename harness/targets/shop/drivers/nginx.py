"""The driver of nginx, the edge."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from warroom.harness.records.topology import DOWN
from warroom.harness.runtimes.base import LOG_FOLDER, Placement, Program
from warroom.harness.targets.shop.drivers.base import Driver, Figures, TickFacts, ratio
from warroom.harness.targets.shop.layout import EDGE_PID_FILE, EDGE_STATE, SERVICES
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.machine import Instance
from warroom.harness.targets.shop.settings import NGINX
from warroom.harness.targets.shop.settings.nginx import BLOCKS, Directive
from warroom.services.conventions import DIRECT_HEADER

_BASE_CONFIG = files("warroom.services.edge").joinpath("base.conf").read_text()


class NginxDriver(Driver):
    _upstream = ""

    @classmethod
    def placement(cls, service: S) -> Placement:
        return replace(super().placement(service), state_folder=EDGE_STATE)

    def program(self, instance: Instance) -> Program:
        return self.server_program("sbin/nginx", "-e", "stderr", "-c", self.full_config, ports=self.write_full_config())

    async def is_ready(self, instance: Instance) -> bool:
        return self.machine.files.path(EDGE_PID_FILE).exists()

    def has_failed(self, log: Path, since_bytes: int) -> bool:
        """Looks for a fatal line in the log, since nginx would spend seconds trying a taken port again."""
        return b"[emerg]" in log.read_bytes()[since_bytes:]

    async def measure(self, tick: TickFacts) -> Figures:
        requests = tick.requests
        statuses = [request.status for request in requests] + tick.bot_statuses
        return {
            DOWN: 0 if tick.can_answer(self.machine.instances[self.service][0]) else 1,
            "requests": len(statuses),
            "error_rate": ratio(sum(request.outcome == "failed" for request in requests), len(requests)),
            "latency_ms": ratio(sum(request.latency_ms for request in requests), len(requests)),
            "rejections": sum(400 <= status < 500 for status in statuses),
        }

    def is_outdated(self) -> bool:
        """Says whether a gateway's container has come, gone or moved since nginx started."""
        return self._upstream != self._upstream_block(self.machine.runtime.numeric_address)

    def _upstream_block(self, address_of: Callable[[int], str | None]) -> str:
        """Lists the gateways. nginx gets them by number, since a name that does not resolve would keep it down."""
        machine = self.machine
        # nginx brings a failed server back by the wall clock, so none is ever marked as failed.
        servers = [
            f'server "{address}" weight={each.weight} max_fails=0;'
            for each in machine.routed(S.GATEWAY)
            if (address := address_of(machine.routed_port(each)))
        ]
        servers = servers or [f'server "127.0.0.1:{SERVICES[S.GATEWAY].port}" down;']
        lines = (*servers, "keepalive 16;", "keepalive_timeout 1d;")
        return "upstream gateway {\n" + "".join(f"    {line}\n" for line in lines) + "}\n"

    def write_full_config(self) -> tuple[int, ...]:
        """Writes the full config, and returns the ports that nginx will listen on."""
        runtime = self.machine.runtime
        root = runtime.inner_root
        top = NGINX.check(self.machine.config(S.EDGE))
        self._upstream = self._upstream_block(runtime.numeric_address)
        shown = self._upstream_block(runtime.address)
        self.machine.files.write("/etc/nginx/upstreams.conf", self.machine.files.as_seen(shown))
        state = f"{root}/{EDGE_STATE}"
        http = [
            _BASE_CONFIG,
            f'access_log "{root}/{LOG_FOLDER}/edge.log" ecs;',
            f'proxy_cache_path "{state}/pages" keys_zone=pages:64k inactive=1d;',
            *(f'{kind}_temp_path "{state}/tmp";' for kind in ("client_body", "proxy", "fastcgi", "scgi", "uwsgi")),
        ]

        def render(block: Directive) -> Iterator[str]:
            # A block that sets any header inherits none.
            if block.name == "http" or any(each.name == "proxy_set_header" for each in block.children):
                yield f"proxy_set_header {DIRECT_HEADER} $direct;"
            if block.name == "server":
                yield "location = /.edge-health { access_log off; return 204; }"
            for each in block.children:
                if each.name in BLOCKS:
                    yield from (f"{each.name} {each.arguments} {{", *(http if each.name == "http" else ()))
                    yield from (*render(each), "}")
                elif each.name == "include":
                    yield self._upstream
                elif each.name == "listen":
                    yield f'listen "{runtime.listen_address(int(each.arguments), S.EDGE)}";'
                else:
                    yield f"{each.name} {each.arguments};"

        head = ["daemon off;", "master_process off;", "error_log stderr warn;", f'pid "{root}/{EDGE_PID_FILE}";']
        self.machine.files.write("run/edge/server.conf", "\n".join((*head, *render(top))))
        self.machine.files.path(EDGE_PID_FILE).unlink(missing_ok=True)
        shutil.rmtree(self.machine.files.path(f"{EDGE_STATE}/pages"), ignore_errors=True)
        return tuple(int(each.arguments) for each in top.walk() if each.name == "listen")
