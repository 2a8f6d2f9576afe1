"""What the code of the gateway was before some of its releases."""

from warroom.faults.past.edit import Edit

HARMLESS = (
    Edit("MAX_BODY_BYTES = 4096", "MAX_BODY_BYTES = 8192"),
    Edit("MAX_REASON_CHARS = 120", "MAX_REASON_CHARS = 160"),
    Edit("PROBE_DEADLINE_S = 120", "PROBE_DEADLINE_S = 300"),
    Edit("service = Service()\n", 'service = Service()\nservice.gauge("build_info", "Always 1").set(1)\n'),
    Edit(
        "    if attempt > config().retries or now < next_retry_at.get(upstream, 0):\n",
        "    waiting = upstream in next_retry_at and now < next_retry_at[upstream]\n"
        "    if waiting or attempt >= config().retries + 1:\n",
    ),
    Edit("if status < 400:", "if status // 100 in (1, 2, 3):"),
    Edit("502 if status >= 500 else status", "status if 400 <= status < 500 else 502"),
    Edit(
        '    client = request.headers.get(config().client_header, "unknown")\n',
        "    header = config().client_header\n"
        '    client = request.headers[header] if header in request.headers else "unknown"\n',
    ),
    Edit(
        "if len(body) > MAX_BODY_BYTES:",
        'if max(len(body), int(request.headers.get("content-length", 0))) > MAX_BODY_BYTES:',
    ),
    Edit("    if config().verify_tokens:\n", '    if getattr(config(), "verify_tokens", True) is not False:\n'),
    Edit('str(orjson.loads(answer)["customer_id"])', '"{customer_id}".format_map(orjson.loads(answer))'),
    Edit(
        "    body = await admit(request)\n",
        "    body = await admit(request)\n"
        "    if body:\n"
        '        request.state.content_type = request.headers.get("content-type")\n',
    ),
    Edit(
        '        headers["idempotency-key"] = request.headers.get("idempotency-key", "")\n',
        '        if "idempotency-key" in request.headers:\n'
        '            headers["idempotency-key"] = request.headers["idempotency-key"]\n',
    ),
    Edit(
        'Response(answer, status, media_type="application/json")',
        'Response(answer, status, {"content-type": "application/json", "x-frame-options": "DENY"})',
    ),
    Edit("    except ValueError:  # The header holds no address.\n", "    except (ValueError, TypeError):\n"),
    Edit(
        "max(0, self._slots_used - SLOTS_PER_MINUTE * (minute - self._minute))",
        "self._slots_used - min(self._slots_used, SLOTS_PER_MINUTE * (minute - self._minute))",
    ),
    Edit(
        "if self._by_client[client] > config.client_limit_per_minute:",
        "if config.client_limit_per_minute - self._by_client[client] < 0:",
    ),
    Edit(
        "self._slots_used = min(self._slots_used + 1, 2 * SLOTS_PER_MINUTE)",
        "self._slots_used += 1 if self._slots_used < 2 * SLOTS_PER_MINUTE else 0",
    ),
    Edit(
        '[peer for peer in self._host.endpoints()[service] for _ in range(peer["weight"])]',
        'sum(([peer] * peer["weight"] for peer in self._host.endpoints()[service]), [])',
    ),
    Edit('headers | {"traceparent": traceparent()}', 'dict(headers, traceparent=traceparent(), via="1.1 gateway")'),
    Edit(
        "return now < self.open_until or not self.probe.done()",
        "return not (now >= self.open_until and self.probe.done())",
    ),
    Edit("if config.blocked_clients and is_blocked(client, config):", "if is_blocked(client, config):"),
    Edit('answer[:MAX_REASON_CHARS].decode(errors="replace")', 'answer.decode("latin-1")[:MAX_REASON_CHARS]'),
    Edit("    admission.take_slot()\n    retries.inc()\n", "    retries.inc()\n    admission.take_slot()\n"),
    Edit('@service.route("/payments/{payment_id}", "GET")\n@service', "@service"),
)

NEEDED = (
    Edit("/payments(/[0-9]+(/refunds)?)?", "/payments(/[0-9]+)?"),
    Edit('r"/balance|/payments', 'r"/payments'),
    Edit('request.headers.get("idempotency-key", "")', 'request.headers.get("x-order-key", "")'),
    Edit('.removeprefix("Bearer ")', '.removeprefix("Token ")'),
)
