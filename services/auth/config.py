from pydantic import BaseModel, Field

from warroom.services.common.stores import StoreSettings


class AuthConfig(StoreSettings):
    db_password: str = Field("auth-7f3a52", max_length=100)
    token_secret: str = Field("b6e1c07d94f2", min_length=8, max_length=100)
    active_key: str = Field("k1", pattern=r"^[\w-]{1,40}$")
    trusted_keys: str = Field("k1", max_length=500)
    token_ttl_s: int = Field(30 * 86_400, ge=1, le=90 * 86_400)


class Login(BaseModel):
    name: str = Field(pattern=r"^[^\x00]*$")
    password: str
    ttl_s: int | None = Field(None, ge=1)
