"""The Python services' TOML files. A service reads a change at its next request."""

import tomllib
from typing import Any

import tomlkit
from pydantic import ValidationError

from warroom.harness.errors import Refused
from warroom.services.auth.config import AuthConfig
from warroom.services.common.host import Settings
from warroom.services.gateway.config import GatewayConfig
from warroom.services.layout import ServiceName
from warroom.services.payments.config import PaymentsConfig
from warroom.services.worker.config import WorkerConfig

MODELS: dict[ServiceName, type[Settings]] = {
    ServiceName.GATEWAY: GatewayConfig,
    ServiceName.AUTH: AuthConfig,
    ServiceName.PAYMENTS: PaymentsConfig,
    ServiceName.WORKER: WorkerConfig,
}


class AppSettings:
    def __init__(self, service: ServiceName) -> None:
        self._model = MODELS[service]
        self.default = tomlkit.dumps(self._model().model_dump())

    def _validate(self, values: dict[str, Any]) -> Settings:
        if unknown := sorted(values.keys() - self._model.model_fields.keys()):
            raise Refused(f"unknown setting {unknown[0]!r}; choose from: {', '.join(self._model.model_fields)}")
        try:
            return self._model.model_validate(values)
        except ValidationError as error:
            raise Refused.from_validation(error) from None

    def check(self, text: str) -> Settings:
        try:
            return self._validate(tomllib.loads(text))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise Refused(f"not valid TOML: {error}") from None

    def check_value(self, key: str, value: str) -> None:
        self._validate({key: value})

    def with_value(self, text: str, key: str, value: str) -> str:
        values = tomllib.loads(text)
        values[key] = getattr(self._validate(values | {key: value}), key)
        return tomlkit.dumps(values)
