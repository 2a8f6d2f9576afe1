from typing import Literal

from pydantic import BaseModel, Field

from warroom.services.common.provider import ProviderSettings


class PaymentsConfig(ProviderSettings):
    db_password: str = Field("payments-91be04", max_length=100)
    read_from: Literal["replica", "db"] = "replica"
    cache_ttl_s: int = Field(900, ge=0, le=3000)
    capture_at_once: bool = False


class Order(BaseModel):
    amount_cents: int = Field(gt=0, strict=True)
    currency: Literal["USD", "EUR"] = "USD"
    method: Literal["balance", "card"] = "balance"
    merchant_id: int = Field(0, ge=0, lt=2**31, strict=True)


class RefundOrder(BaseModel):
    amount_cents: int = Field(gt=0, strict=True)
