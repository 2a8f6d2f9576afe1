"""This instance's application, settings and connections."""

from warroom.services.auth.config import AuthConfig
from warroom.services.common.stores import Cache, Pool
from warroom.services.common.web import Service

service = Service()
config = service.host.config(AuthConfig)
db = Pool(service, "db", config)
cache = Cache(service, config)
