"""What the provider's API accepts."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

MAX_PAGE = 5000
MAX_BATCH = 500
Cents = Annotated[int, Field(gt=0, lt=2**53, strict=True)]
Reference = Annotated[str, Field(max_length=300)]


class Form(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class NewCharge(Form):
    reference: Reference
    amount_cents: Cents
    capture: bool = False


class Voids(Form):
    charges: list[Reference] = Field(min_length=1, max_length=MAX_BATCH)


class Refund(Form):
    charge: Reference
    amount_cents: Cents
    reference: Reference = ""


class Refunds(Form):
    refunds: list[Refund] = Field(min_length=1, max_length=MAX_BATCH)


class NewPayout(Form):
    reference: Reference
    merchant_id: int
    amount_cents: Cents


class Event(Form):
    id: int
    kind: Reference
    subject_id: int
    merchant_id: int
    amount_cents: int
    currency: Reference


class NewKeys(Form):
    secret: Reference
    webhook_secret: Reference = ""


class RatesQuery(Form):
    at: int | None = Field(None, ge=0, lt=2**40)


class Page(Form):
    """Asks for the newest rows, or for the oldest after a line's number."""

    after: int | None = Field(None, ge=0)
    limit: int = Field(40, ge=1, le=MAX_PAGE)


class StatementQuery(Page):
    kind: Literal["authorization", "capture", "void", "refund", "payout"] | None = None
    charge: str | None = None
    reference: str | None = None


class ChargesQuery(Page):
    status: Literal["authorized", "captured", "voided"] | None = None
    reference: str | None = None


class DeliveriesQuery(Page):
    kind: str | None = None
    merchant_id: int | None = None
    subject_id: int | None = None
