"""The handbook's arithmetic: conversion, fees, and who gains what."""

from warroom.services.common.ledger import CARDS, FEES, Entries

PAR_PPM = 1_000_000


def to_usd(amount_cents: int, rate_ppm: int) -> int:
    """Rounds down, so that the refunds of a payment never add up to more than it cost."""
    return amount_cents * rate_ppm // PAR_PPM


def fee(usd_cents: int, fee_bps: int) -> int:
    """Rounds half a cent up."""
    return (usd_cents * fee_bps + 5_000) // 10_000


def paying_account(method: str, customer_id: int) -> int:
    return CARDS if method == "card" else customer_id


def payment_entries(payer: int, merchant_id: int, usd_cents: int, fee_cents: int) -> Entries:
    return [(payer, -usd_cents), (merchant_id, usd_cents - fee_cents), (FEES, fee_cents)]


def refund_entries(payer: int, merchant_id: int, usd_cents: int) -> Entries:
    """Returns the entries of a refund. The merchant bears all of it, and the fee stays paid."""
    return [(payer, usd_cents), (merchant_id, -usd_cents)]
