"""This instance's application, settings and connections."""

from warroom.services.common.provider import Provider
from warroom.services.common.stores import Cache, Pool
from warroom.services.common.web import Service
from warroom.services.worker.config import WorkerConfig

service = Service()
config = service.host.config(WorkerConfig)
db = Pool(service, "db", config)
cache = Cache(service, config)
provider = Provider(service, config)
