"""The Python services' TOML files. A service reads a change at its next request."""

import tomllib
from functools import lru_cache
from importlib import import_module
from typing import Any

import tomlkit
from pydantic import ValidationError

from warroom.harness.errors import Refused
from warroom.harness.targets.shop.layout import APPS, ServiceName
from warroom.services.common.host import Settings

MODELS: dict[ServiceName, type[Settings]] = {
    service: getattr(import_module(f"warroom.services.{service}.config"), f"{service.title()}Config")
    for service in APPS
}


@lru_cache(maxsize=1024, typed=True)
def _line(key: str, value: object) -> str:
    return tomlkit.dumps({key: value})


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
        return "".join(_line(name, each) for name, each in values.items())
