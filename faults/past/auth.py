"""What the code of auth was before some of its releases."""

from warroom.faults.past.edit import Edit

HARMLESS = (
    Edit("CLOCK_LEEWAY_S = 30", "CLOCK_LEEWAY_S = 60"),
    Edit("MAX_TOKEN_CHARS = 256", "MAX_TOKEN_CHARS = 512"),
    Edit('{"customer_id": customer_id, "name": name}', '{"v": 1, "customer_id": int(customer_id), "name": name[:64]}'),
    Edit(
        "    form = await read_body(request, Login)\n",
        '    form = await read_body(request, Login)\n    request.state.agent = request.headers.get("user-agent", "")\n',
    ),
    Edit(
        '"SELECT id, salt, password_hash FROM customers WHERE name = $1"',
        '"SELECT * FROM customers WHERE name = $1::text LIMIT 1"',
    ),
    Edit(
        'hashlib.sha256((row["salt"] + form.password).encode()).hexdigest()',
        'hashlib.new("sha256", row["salt"].encode() + form.password.encode()).hexdigest()',
    ),
    Edit('open_session(row["id"], form.name)', 'open_session(int(row["id"]), form.name.strip())'),
    Edit(
        '"token": credentials.issue(row["id"], form.ttl_s)}',
        '"token": credentials.issue(row["id"], form.ttl_s or None), "type": "Bearer"}',
    ),
    Edit('credentials.check(request.headers["x-token"])', 'credentials.check(request.headers["x-token"].strip())'),
    Edit(
        'reply({"customer_id": orjson.loads(session)["customer_id"]})',
        'reply({"customer_id": int(orjson.loads(session)["customer_id"]), "cached": True})',
    ),
    Edit(
        '    async with db.connection("restore session") as connection:\n'
        '        name = await connection.fetchval("SELECT name FROM customers WHERE id = $1", claims.customer_id)\n',
        "    connection = await db.acquire()\n"
        "    try:\n"
        '        name = await connection.fetchval("SELECT name FROM customers WHERE id = $1", claims.customer_id)\n'
        "    finally:\n"
        "        db.release(connection)\n",
    ),
    Edit(
        'return reply({"customer_id": claims.customer_id})',
        'return reply({"customer_id": claims.customer_id, "cached": False})',
    ),
    Edit(
        "    ttl_s = min(ttl_s or config().token_ttl_s, config().token_ttl_s)\n",
        "    if ttl_s is None or ttl_s > config().token_ttl_s:\n        ttl_s = config().token_ttl_s\n",
    ),
    Edit("    except ValueError:\n", "    except (ValueError, IndexError, TypeError):\n"),
    Edit(
        'config().trusted_keys.replace(",", " ").split():',
        '{key for part in config().trusted_keys.split(",") for key in part.split()}:',
    ),
    Edit(
        "hmac.compare_digest(tokens.sign(claims, config().token_secret), token)",
        "hmac.compare_digest(token.encode(), tokens.sign(claims, config().token_secret).encode())",
    ),
    Edit("if claims.issued_at > now + CLOCK_LEEWAY_S:", "if now - claims.issued_at < -CLOCK_LEEWAY_S:"),
    Edit("if claims.expires_at < now:", "if not claims.expires_at or now - claims.expires_at >= 1:"),
    Edit("service = Service()\n", 'service = Service()\nservice.gauge("build_info", "Always 1").set(1)\n'),
    Edit(
        'db = Pool(service, "db", config)\n', 'SERVERS = {"read": "db"}\ndb = Pool(service, SERVERS["read"], config)\n'
    ),
    Edit("tokens.read(token[:MAX_TOKEN_CHARS])", "tokens.read(token)"),
    Edit("    if name is None:\n", "    if not name:\n"),
    Edit('"malformed token") from None', '"malformed token")'),
)

NEEDED = (
    Edit(
        "    form = await read_body(request, Login)\n",
        "    form = await read_body(request, Login)\n"
        "    if not form.name.isalnum():\n"
        '        raise Rejected(422, "name: only letters and digits are allowed")\n',
    ),
    Edit(
        "def check(token: str) -> tokens.Claims:\n",
        "def check(token: str) -> tokens.Claims:\n"
        "    if len(token) > 48:\n"
        '        raise Rejected(401, "a token has 48 characters at most")\n',
    ),
    Edit('(row["salt"] + form.password).encode()', '(row["salt"] + form.password[:8]).encode()'),
    Edit('@service.route("/login", "POST")', '@service.route("/sessions", "POST")'),
)
