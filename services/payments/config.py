from typing import Literal

from pydantic import BaseModel, Field

from warroom.services.common.stores import StoreSettings


class PaymentsConfig(StoreSettings):
    db_password: str = Field("payments-91be04", max_length=100)
    read_from: Literal["replica", "db"] = "replica"
    cache_ttl_s: int = Field(900, ge=0, le=3000)


class Order(BaseModel):
    amount_cents: int = Field(gt=0, strict=True)
