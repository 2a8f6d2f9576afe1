"""This instance's application, settings and connections."""

from warroom.services.common.provider import Provider
from warroom.services.common.stores import Cache, Pool
from warroom.services.common.web import Service
from warroom.services.payments.config import PaymentsConfig

service = Service()
config = service.host.config(PaymentsConfig)
pools = {server: Pool(service, server, config) for server in ("db", "replica")}
db = pools["db"]
cache = Cache(service, config)
provider = Provider(service, config)
