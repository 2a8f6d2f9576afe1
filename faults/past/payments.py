"""What the code of payments was before some of its releases."""

from warroom.faults.past.edit import Edit

HARMLESS = (
    Edit("HISTORY_PAGE = 5", "HISTORY_PAGE = 10"),
    Edit("MAX_AMOUNT_CENTS = 500_000", "MAX_AMOUNT_CENTS = 900_000"),
    Edit('int(request.headers["x-customer-id"])', 'int(request.headers["x-customer-id"].strip() or 0)'),
    Edit("if not 0 < len(key) <= MAX_KEY_CHARS:", "if not key or len(key) > MAX_KEY_CHARS:"),
    Edit(
        "    return reply(payment, 201 if is_new else 200)\n",
        "    if not is_new:\n        return reply(payment)\n    return reply(payment, 201)\n",
    ),
    Edit(
        'WHERE id = $1 AND customer_id = $2", payment_id, customer_id',
        'WHERE customer_id = $1 AND id = $2 LIMIT 1", customer_id, payment_id',
    ),
    Edit(
        'coalesce(sum(amount_cents), 0) FROM ledger_entries WHERE account_id = $1"\n'
        "    return int(await connection.fetchval(query, customer_id))\n",
        'sum(amount_cents) FROM ledger_entries WHERE account_id = $1"\n'
        "    return int(await connection.fetchval(query, customer_id) or 0)\n",
    ),
    Edit(
        '    async with db.connection("check funds") as connection:\n'
        "        available_cents = await balance_of(connection, customer_id)\n",
        "    connection = await db.acquire()\n"
        "    try:\n"
        "        available_cents = await balance_of(connection, customer_id)\n"
        "    finally:\n"
        "        db.release(connection)\n",
    ),
    Edit("if amount_cents > available_cents:", "if available_cents - amount_cents < 0:"),
    Edit('await cache("DEL", ', 'await cache("DEL", f"funds:{customer_id}", '),
    Edit(
        'if entry is None or now >= entry["at"] + config().cache_ttl_s:',
        'if cached is None or now - entry["at"] >= config().cache_ttl_s:',
    ),
    Edit('"balance_cents": entry["cents"]}', '"balance_cents": int(entry["cents"]), "as_of": entry["at"]}'),
    Edit('"amount_cents": usd_cents,', '"amount_cents": max(1, round(usd_cents)),'),
    Edit('key=f"charge-{usd_cents}-{reference}"', 'key="-".join(("charge", str(usd_cents), reference))'),
    Edit(
        "        if error.status == 402:\n"
        '            raise Rejected(402, "the card was declined") from None\n'
        "        raise\n",
        "        if error.status is None or error.status != 402:\n"
        "            raise\n"
        '        raise Rejected(402, "the card was declined") from error\n',
    ),
    Edit(
        "WHERE customer_id = $1 AND idempotency_key = $2",
        "WHERE (customer_id, idempotency_key) = ($1::int, $2::text)",
    ),
    Edit("if earlier is not None:", 'if earlier is not None and earlier["customer_id"] == customer_id:'),
    Edit(
        "if any(earlier[name] != value for name, value in order):",
        "if {name: earlier[name] for name in order.model_dump()} != order.model_dump():",
    ),
    Edit('if not merchant["active"]:', 'if merchant["active"] is not True:'),
    Edit(
        "    fee_cents = pricing.fee(usd_cents, fee_bps)\n",
        "    fee_cents = min(usd_cents, pricing.fee(usd_cents, fee_bps)) if fee_bps else 0\n",
    ),
    Edit(
        "    return (usd_cents * fee_bps + 5_000) // 10_000\n",
        "    cents, rest = divmod(usd_cents * fee_bps, 10_000)\n    return cents + 1 if rest >= 5_000 else cents\n",
    ),
    Edit(
        "return amount_cents * rate_ppm // PAR_PPM",
        "return amount_cents + amount_cents * (rate_ppm - PAR_PPM) // PAR_PPM",
    ),
    Edit(
        "[(payer, usd_cents), (merchant_id, -usd_cents)]",
        "[(merchant_id, -abs(usd_cents)), (payer, abs(usd_cents))]",
    ),
    Edit('if quote is None or now >= quote["valid_until"]:', 'if not kept or quote["valid_until"] - now < 1:'),
    Edit(
        'pricing.to_usd(amount_cents, payment["rate_ppm"])',
        'amount_cents * payment["rate_ppm"] // pricing.PAR_PPM',
    ),
    Edit(
        'if repeated := next((each for each in so_far if each["idempotency_key"] == key), None):',
        'if repeated := {each["idempotency_key"]: each for each in so_far}.get(key):',
    ),
    Edit(
        '    if payment is None or payment["customer_id"] != customer_id:\n',
        '    owner_id = payment["customer_id"] if payment else None\n    if owner_id != customer_id:\n',
    ),
    Edit(
        'pools = {server: Pool(service, server, config) for server in ("db", "replica")}\ndb = pools["db"]\n',
        'db = Pool(service, "db", config)\npools = {"db": db, "replica": Pool(service, "replica", config)}\n',
    ),
    Edit('"idempotency-key", "").strip()', '"idempotency-key", "")'),
    Edit(
        '{1,19}", text := request.path_params["payment_id"]) or int(text) >= 2**63:',
        '{1,18}", text := request.path_params["payment_id"]):',
    ),
    Edit('    taken.inc()\n    fees.inc(payment["fee_cents"])\n', "    taken.inc()\n"),
    Edit('return int(merchant["fee_bps"])', 'return merchant["fee_bps"]'),
    Edit('if payment["status"] not in ("queued", "settled"):', 'if payment["status"] not in {"settled", "queued"}:'),
)

NEEDED = (
    Edit("MAX_KEY_CHARS = 255", "MAX_KEY_CHARS = 12"),
    Edit('@service.route("/payments/{payment_id}", "GET")', '@service.route("/receipts/{payment_id}", "GET")'),
    Edit(
        "    rate_ppm = await rates.rate_ppm(order.currency, now)\n",
        "    if order.currency != ledger.BASE_CURRENCY:\n"
        '        raise Rejected(422, "currency: only dollars are taken")\n'
        "    rate_ppm = pricing.PAR_PPM\n",
    ),
    Edit(
        "charge_id = await cards.authorize(customer_id, key, usd_cents)",
        'raise Rejected(422, "method: cards are not taken yet")',
    ),
    Edit(
        "        if amount_cents > left_cents:\n",
        "        if amount_cents < left_cents:\n"
        '            raise Rejected(422, "amount_cents: a payment can only be refunded whole")\n'
        "        if amount_cents > left_cents:\n",
    ),
)
