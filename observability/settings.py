"""Where the outside stores are, and how to reach them. All of it comes from the environment."""

import base64
import ssl
from pathlib import Path
from typing import Annotated, Self

import httpx
import platformdirs
from pydantic import AnyHttpUrl, Field, FilePath, SecretStr, StringConstraints, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

DEFAULT_INDEX = "warroom-logs-*"
FieldName = Annotated[str, StringConstraints(pattern=r"^[\w@-]+(\.[\w@-]+)*$")]


class DataSettings(BaseSettings):
    model_config = SettingsConfigDict(env_ignore_empty=True, frozen=True, str_strip_whitespace=True)

    warroom_data: Path = Field(default_factory=lambda: platformdirs.user_data_path("warroom"))


class Settings(DataSettings):
    prometheus_url: AnyHttpUrl | None = None
    kibana_url: AnyHttpUrl | None = None

    elasticsearch_url: AnyHttpUrl | None = None
    elasticsearch_api_key: SecretStr | None = None
    elasticsearch_username: str | None = None
    elasticsearch_password: SecretStr | None = None
    elasticsearch_verify_tls: bool = True
    elasticsearch_ca_certs: FilePath | None = None
    elasticsearch_log_index: str = Field(DEFAULT_INDEX, pattern=r"^[a-z0-9*][a-z0-9*._,-]*$")
    elasticsearch_timestamp_field: FieldName = "@timestamp"
    elasticsearch_service_field: FieldName = "service.name"
    elasticsearch_message_field: FieldName = "message"
    elasticsearch_level_field: FieldName = "log.level"
    elasticsearch_retention_hours: int = Field(24, gt=0, le=24 * 3650)
    elasticsearch_retention_mb: int = Field(1024, gt=0)

    dd_api_key: SecretStr | None = None
    dd_app_key: SecretStr | None = None
    dd_site: str = Field("datadoghq.com", pattern=r"^(https?://)?[A-Za-z0-9.-]+(:\d{1,5})?(/[\w./-]*)?$")
    dd_log_indexes: str = "*"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.elasticsearch_username) != bool(self.elasticsearch_password) and not self.elasticsearch_api_key:
            raise ValueError("set both ELASTICSEARCH_USERNAME and ELASTICSEARCH_PASSWORD, or neither")
        for key in ("elasticsearch_api_key", "dd_api_key", "dd_app_key"):
            # An HTTP library's complaint about a bad header would quote the key.
            if (secret := getattr(self, key)) and not all("!" <= each <= "~" for each in secret.get_secret_value()):
                raise ValueError(f"{key.upper()} holds a space, or a character that no key has")
        try:
            self.elastic_tls()
        except ssl.SSLError:
            raise ValueError("ELASTICSEARCH_CA_CERTS is not a file of PEM certificates") from None
        return self

    @property
    def field_names(self) -> dict[str, str]:
        """Returns the log store's name for each ECS field that may have another."""
        return {
            "@timestamp": self.elasticsearch_timestamp_field,
            "service.name": self.elasticsearch_service_field,
            "message": self.elasticsearch_message_field,
            "log.level": self.elasticsearch_level_field,
        }

    @property
    def index_prefix(self) -> str:
        """Returns how the names of the indices that Warroom writes begin. They can never be those of a user's own."""
        stem = self.elasticsearch_log_index.split(",")[0].split("*")[0].rstrip("-._")
        return "warroom-logs-" if stem in ("", "warroom-logs") else f"{stem}-warroom-"

    @property
    def searched_indices(self) -> str:
        return ",".join(dict.fromkeys((*self.elasticsearch_log_index.split(","), f"{self.index_prefix}*")))

    def elastic_headers(self) -> dict[str, str]:
        """Returns the credentials, which Elasticsearch and Kibana take alike."""
        if self.elasticsearch_api_key:
            return {"Authorization": f"ApiKey {self.elasticsearch_api_key.get_secret_value()}"}
        if self.elasticsearch_username and self.elasticsearch_password:
            pair = f"{self.elasticsearch_username}:{self.elasticsearch_password.get_secret_value()}"
            return {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}
        return {}

    def elastic_tls(self) -> ssl.SSLContext:
        if self.elasticsearch_ca_certs and self.elasticsearch_verify_tls:
            return ssl.create_default_context(cafile=self.elasticsearch_ca_certs)
        return httpx.create_ssl_context(verify=self.elasticsearch_verify_tls)
