"""What the code of the worker was before some of its releases."""

from warroom.faults.past.edit import Edit

HARMLESS = (
    Edit("RECENT_MESSAGES = 500", "RECENT_MESSAGES = 1_000"),
    Edit("MAX_PREVIEW_BYTES = 200", "MAX_PREVIEW_BYTES = 300"),
    Edit("TRANSFERS_A_TURN = 200", "TRANSFERS_A_TURN = 500"),
    Edit("return sum(map(len, recent))", "return sum(len(message) for message in list(recent) if message)"),
    Edit(
        'if payment is None or payment["status"] != "queued":',
        'if not payment or payment["status"] not in ("queued",):',
    ),
    Edit(
        "SET status = 'settled' WHERE id = $1 AND status = 'queued'",
        "SET status = 'settled' WHERE status IN ('queued') AND id = $1::bigint",
    ),
    Edit("if error.status != 409:", "if error.status is None or error.status not in (409,):"),
    Edit('settle(connection, job["payment_id"])', 'settle(connection, int(job["payment_id"]))'),
    Edit("0, config().batch_size - 1):", "0, max(1, config().batch_size) - 1) or []:"),
    Edit('"LREM", QUEUE_KEY, 1, message)', '"LREM", QUEUE_KEY.encode(), "1", bytes(message))'),
    Edit('"amount_cents": row["usd_cents"]', '"amount_cents": round(abs(row["usd_cents"]))'),
    Edit('"charge": row["charge_id"]', '"charge": str(row["charge_id"]).strip()'),
    Edit('{"refunds": [refund]}', "dict(refunds=[dict(refund)])"),
    Edit('key=f"{kind}-{row_id}"', 'key="-".join((kind, str(row_id)))'),
    Edit(
        "FROM payouts WHERE status = 'pending' ORDER BY id\"",
        "FROM payouts WHERE status = 'pending' AND amount_cents >= 0 ORDER BY id LIMIT 1000\"",
    ),
    Edit(
        "    amount_cents = min(max(0, balance_cents), ledger.MAX_PAYOUT_CENTS)\n",
        "    amount_cents = balance_cents if balance_cents > 0 else 0\n"
        "    amount_cents -= max(0, amount_cents - ledger.MAX_PAYOUT_CENTS)\n",
    ),
    Edit(
        "carried_cents, through_entry = last or (0, 0)",
        'carried_cents, through_entry = (last["balance_cents"], last["through_entry"]) if last else (0, 0)',
    ),
    Edit("AND next_try_at <= $1 ORDER BY id LIMIT $2", "AND NOT next_try_at > $1 ORDER BY id ASC LIMIT $2"),
    Edit(
        "{name: row[name] for name in EVENT_FIELDS}",
        '{name: value for name, value in row.items() if name != "attempts"}',
    ),
    Edit('FIRST_PAUSE_S * 2 ** min(row["attempts"], 10)', 'FIRST_PAUSE_S << min(row["attempts"], 16)'),
    Edit('str(service.host.now() // job["every_s"]).encode()', 'b"%d" % (service.host.now() // job["every_s"])'),
    Edit("except DATABASE_ERRORS as error:", "except (*DATABASE_ERRORS, RuntimeError) as error:"),
    Edit("gauge.set(late)", "gauge.set(max(0, late or 0))"),
    Edit("    if message not in recent:\n", "    if recent.count(message) == 0:\n"),
    Edit('    sent.inc()\n    service.log.info(f"sent {kind} {row_id}")\n', "    sent.inc()\n"),
    Edit("return carried_cents + int(gained_cents), newest", "return int(carried_cents + gained_cents), newest"),
)

NEEDED = (
    Edit('f"/charges/{charge_id}/capture"', 'f"/v0/captures/{charge_id}"'),
    Edit("event, signed_with=config().webhook_secret)", "event)"),
    Edit('"merchant_id", "amount_cents", "currency")', '"merchant_id", "amount_cents")'),
)
