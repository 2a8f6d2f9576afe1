"""How each kind of server is started, configured and measured."""

from warroom.harness.runtimes.base import Blueprint
from warroom.harness.targets.shop.drivers.base import Driver
from warroom.harness.targets.shop.drivers.nginx import NginxDriver
from warroom.harness.targets.shop.drivers.postgres import PostgresDriver
from warroom.harness.targets.shop.drivers.python import PythonDriver
from warroom.harness.targets.shop.drivers.redis import RedisDriver
from warroom.harness.targets.shop.layout import Kind, ServiceName

DRIVERS: dict[Kind, type[Driver]] = {
    Kind.NGINX: NginxDriver,
    Kind.PYTHON: PythonDriver,
    Kind.REDIS: RedisDriver,
    Kind.POSTGRES: PostgresDriver,
}
BLUEPRINT = Blueprint({service.value: DRIVERS[service.declared.kind].placement(service) for service in ServiceName})
