"""How the ``llm`` agents reach their model: the settings, which key goes to which host, and the client."""

import json
from typing import Annotated, Any, Literal

import openai
from pydantic import Field, HttpUrl, SecretStr, ValidationError, field_validator
from pydantic_core import from_json
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from warroom.harness.errors import Refused

HUGGING_FACE = HttpUrl("https://router.huggingface.co/v1")
OPENAI = HttpUrl("https://api.openai.com/v1")
_HUGGING_FACE_DOMAINS = ("huggingface.co", "endpoints.huggingface.cloud")
"""These are the domains of the router and of Inference Endpoints. A Space, under hf.space, runs a stranger's code."""
_OWN_FIELDS = ("model", "messages", "input", "tools", "stream")
_FAILED = ("error", "failed", "abort", "cancelled", "insufficient_system_resource")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_ignore_empty=True, str_strip_whitespace=True, frozen=True)

    model_name: str
    api_base_url: HttpUrl | None = None
    hf_token: SecretStr | None = None
    llm_api_key: SecretStr | None = None
    openai_api_key: SecretStr | None = None
    llm_api: Literal["chat", "responses"] | None = None
    llm_context_chars: int = Field(48_000, ge=2_000)
    llm_retries: int = Field(6, ge=0, le=20)
    llm_timeout_s: float = Field(300, gt=0)
    llm_temperature: float | None = Field(None, ge=0, le=2)
    llm_max_tokens: int | None = Field(None, ge=1)
    llm_reasoning_effort: str | None = None
    llm_extra_body: Annotated[dict[str, Any], NoDecode] = {}

    @field_validator("llm_api", "llm_reasoning_effort", mode="before")
    @classmethod
    def _lower_case(cls, given: object) -> object:
        return given.strip().lower() if isinstance(given, str) else given

    @field_validator("hf_token", "llm_api_key", "openai_api_key", mode="before")
    @classmethod
    def _fits_a_header(cls, given: object) -> object:
        """Refuses a key that cannot go in a header, since an HTTP library's own complaint would quote the key."""
        if not isinstance(given, str):
            return given
        key = given.strip()
        if not (key.isascii() and key.isprintable()):
            raise ValueError("a key holds only printable ASCII")
        return key or None

    @field_validator("llm_extra_body", mode="before")
    @classmethod
    def _json_object(cls, given: object) -> object:
        body = from_json(given, allow_inf_nan=False) if isinstance(given, str) else given
        if not isinstance(body, dict):
            raise ValueError("it must be a JSON object")
        if taken := [name for name in _OWN_FIELDS if name in body]:
            raise ValueError(f"the agent sets {taken[0]} itself")
        return body

    @classmethod
    def read(cls, model: str | None = None) -> "Settings":
        """Returns the settings in the environment. ``model`` takes the place of MODEL_NAME."""
        try:
            settings = cls(model_name=model) if model else cls()
        except ValidationError as error:
            problem = error.errors()[0]
            cause = "is not set" if problem["type"] == "missing" else f"is wrong: {problem['msg']}"
            raise Refused(f"the llm agent's {str(problem['loc'][0]).upper()} {cause}") from None
        if not (settings.api_base_url or settings.hf_token or settings.openai_api_key):
            raise Refused("the llm agent needs API_BASE_URL, or a key in HF_TOKEN or OPENAI_API_KEY")
        return settings

    @property
    def url(self) -> HttpUrl:
        return self.api_base_url or (HUGGING_FACE if self.hf_token else OPENAI)

    def _is_within(self, domain: str) -> bool:
        return f".{self.url.host}".removesuffix(".").endswith(f".{domain}")

    @property
    def at_openai(self) -> bool:
        return self._is_within("api.openai.com")

    @property
    def key(self) -> SecretStr | None:
        """Returns the key to send. ``HF_TOKEN`` goes only to Hugging Face, over HTTPS, and no other key goes there."""
        if any(self._is_within(domain) for domain in _HUGGING_FACE_DOMAINS):
            return self.hf_token if self.url.scheme == "https" else None
        return self.llm_api_key or self.openai_api_key

    @property
    def api(self) -> str:
        return self.llm_api or ("responses" if self.at_openai else "chat")

    def recorded(self) -> dict[str, object]:
        """Returns the settings that bear on the play, to be saved with results.

        The API, the reasoning effort and the extra body are there only if they are set.
        """
        always = self.model_dump(include={"model_name", "llm_context_chars", "llm_temperature", "llm_max_tokens"})
        if_set = self.model_dump(include={"llm_api", "llm_reasoning_effort", "llm_extra_body"}, exclude_defaults=True)
        return always | if_set

    def client(self) -> openai.OpenAI:
        """Returns a client of the model's server.

        It leaves the key out when it follows a redirect to another origin.
        """
        return openai.OpenAI(
            base_url=str(self.url),
            api_key=self.key.get_secret_value() if self.key else "none",  # The client needs one, if no server does.
            max_retries=self.llm_retries,
            timeout=self.llm_timeout_s,
            http_client=openai.DefaultHttpxClient(event_hooks={"response": [_expose_failure]}),
        )


def _expose_failure(response: Any) -> None:
    """Turns a 200 whose body reports a failure into a 502, which the client retries.

    A router sends its status before it knows the outcome.
    """
    if response.status_code != 200:
        return
    try:
        body = json.loads(response.read())
        parts = [body, *(body.get("choices") or ())]
        failed = any(part.get("error") or part.get("finish_reason", part.get("status")) in _FAILED for part in parts)
    except (ValueError, TypeError, AttributeError, RecursionError):
        failed = True
    if failed:
        response.status_code = 502
