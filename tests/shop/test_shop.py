"""The services under many clients at once, and under bad input, with no fault injected."""

import asyncio
import signal
from collections import Counter, defaultdict
from random import Random

import orjson
import pytest

from tests.support.episodes import healthy_shop
from warroom.env_api.library import run
from warroom.harness.errors import Refused
from warroom.harness.targets.shop.audit import books, reconciliation
from warroom.harness.targets.shop.audit.snapshot import read_database
from warroom.harness.targets.shop.customers import Customer
from warroom.harness.targets.shop.layout import SERVICES
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.waiting import until
from warroom.services.common.leases import Leases
from warroom.services.conventions import QUEUE_KEY

CLIENTS = 50
THROUGH_THE_EDGE = 20
"""A gateway admits 24 requests a minute, so the other clients go straight to payments."""
ROUNDS = 20
EDGE = SERVICES[S.EDGE].port


class Shop:
    """A stack with two instances of payments and two workers."""

    def __init__(self, stack):
        self.stack = stack
        self.payments = [each.port for each in stack.instances[S.PAYMENTS]]
        self.workers = [each.port for each in stack.instances[S.WORKER]]

    async def send(self, port, method, path, headers=None, body=None):
        data = b"" if body is None else body if isinstance(body, bytes) else orjson.dumps(body)
        status, answer = await self.stack.http(port).request(method, path, headers, data)
        return status, orjson.loads(answer) if answer.startswith(b"{") else answer.decode()

    async def log_in(self, customer):
        form = {"name": f"customer-{customer}", "password": f"password-{customer}"}
        _, answer = await self.send(SERVICES[S.AUTH].port, "POST", "/login", body=form)
        return {"authorization": f"Bearer {answer['token']}"}

    async def pay(self, customer, key, cents, port=None, headers=None):
        headers = (headers or {"x-customer-id": str(customer)}) | {"idempotency-key": key}
        return await self.send(port or self.payments[0], "POST", "/payments", headers, {"amount_cents": cents})

    async def balance(self, customer, port=None):
        status, answer = await self.send(port or self.payments[0], "GET", "/balance", {"x-customer-id": str(customer)})
        return answer["balance_cents"] if status == 200 else None

    async def work(self, worker=0):
        return await self.send(self.workers[worker], "POST", "/work")

    async def rows(self, query, *arguments):
        return [tuple(row) for row in await (await self.stack.database.admin()).fetch(query, *arguments)]

    async def ledger(self, account):
        query = "SELECT sum(amount_cents) FROM public.ledger_entries WHERE account_id = $1"
        return await self.stack.database.ask(query, account)

    async def status(self, payment):
        return (await self.rows("SELECT status FROM public.payments WHERE id = $1", payment["id"]))[0][0]

    async def waits_for(self, role, event):
        query = "SELECT count(*) FROM pg_stat_activity WHERE usename = $1 AND wait_event = $2"
        assert await until(lambda: self.stack.database.ask(query, role, event), 30)

    async def hold_commits(self, held):
        await self.stack.configure(S.DB, {"synchronous_standby_names": "nobody" if held else "''"}, None)
        await self.stack.database.ask("CHECKPOINT")  # It is the checkpointer that tells the backends.

    async def run_job(self, body):
        """Runs the lines as a scheduled job, inside a worker. Returns the value that they leave in ``result``."""
        lines = "".join(
            f"    {line}\n" for line in (*body.strip().splitlines(), "await cache('SET', 'result', result)")
        )
        self.stack.jobs.add("trial", f"import asyncio\nasync def run(service, db, cache):\n{lines}", 60)
        await self.work()
        return await self.stack.redis("GET", "result")


@pytest.fixture
def shop():
    stack = run(healthy_shop("local")).stack
    try:
        assert run(stack.scale(S.PAYMENTS, 2))
        assert run(stack.scale(S.WORKER, 2))
        stack.advance(120)
        yield Shop(stack)
    finally:
        run(stack.close())


async def rush(shop, number):
    """One round. Returns each payment's answer, by customer and key, and the statuses of all."""
    rng, stack = Random(number), shop.stack
    poor, *others = customers = range(5 * number + 1, 5 * number + 6)
    left_cents = await shop.ledger(poor) - 1000
    await stack.sql(
        f"INSERT INTO ledger_entries (account_id, amount_cents) VALUES ({poor}, -{left_cents}), (-1, {left_cents})"
    )
    await stack.redis("DEL", f"balance:{poor}")
    tokens = {customer: await shop.log_in(customer) for customer in customers}
    orders = [(poor, f"rush-{number}-{n}", 300) for n in range(10)]
    orders += [(rng.choice(others), f"rush-{number}-{n}", rng.randint(1, 999)) for n in range(10, 20)]
    stack.advance(120)
    answers, paying = defaultdict(list), True

    async def client(index):
        for turn in range(2):
            customer, key, cents = order = rng.choice(orders)
            port, headers = rng.choice(shop.payments), None
            if index < THROUGH_THE_EDGE and turn == 0:
                port, headers = EDGE, tokens[customer] | {"x-forwarded-for": f"192.0.2.{index + 1}"}
            answers[order].append(await shop.pay(customer, key, cents, port, headers))
            await shop.balance(rng.choice(customers), rng.choice(shop.payments))

    async def worker(index):
        while paying:
            await shop.work(index)

    workers = asyncio.gather(worker(0), worker(1))
    try:
        await asyncio.gather(*map(client, range(CLIENTS)))
    finally:
        paying = False
        await workers
    await shop.work()
    return customers, answers


def test_fifty_clients_at_once_leave_the_books_exact_twenty_times_in_a_row(shop):
    async def story():
        statuses = Counter()
        for number in range(ROUNDS):
            customers, answers = await rush(shop, number)
            recorded = await shop.rows(
                "SELECT customer_id, idempotency_key, -e.amount_cents, p.id, status FROM public.payments p "
                "JOIN public.ledger_entries e ON payment_id = p.id AND account_id = customer_id "
                "WHERE idempotency_key LIKE $1",
                f"rush-{number}-%",
            )
            books = {row[:3]: row[3:] for row in recorded}
            assert len(books) == len(recorded), "a key was charged twice"
            assert books.keys() <= answers.keys()
            for order, replies in answers.items():
                statuses.update(status for status, _ in replies)
                for status, payment in replies:
                    assert status >= 300 or books[order] == (payment["id"], "settled")
            assert await shop.ledger(customers[0]) == 100, "three payments of 300 fit in 1,000"
            for customer in customers:
                assert await shop.balance(customer) == await shop.ledger(customer)
            assert await shop.rows("SELECT sum(amount_cents) FROM public.ledger_entries") == [(0,)]
            assert await shop.stack.redis("LLEN", QUEUE_KEY) == 0
        return statuses

    statuses = run(story())
    assert statuses[200] + statuses[201] + statuses[402] >= 0.9 * statuses.total(), statuses


def test_a_balance_read_before_a_commit_is_not_cached_and_the_job_waits_for_the_commit(shop):
    async def story():
        before = await shop.ledger(7)
        await shop.hold_commits(True)
        paying = asyncio.create_task(shop.pay(7, "slow", 500))
        await shop.waits_for("payments_app", "SyncRep")
        assert await shop.balance(7, shop.payments[1]) == before
        await shop.work()
        await shop.hold_commits(False)
        status, payment = await paying
        await shop.work()
        assert (status, await shop.status(payment), await shop.balance(7)) == (201, "settled", before - 500)

    run(story())


def test_the_job_of_a_payment_that_rolled_back_does_not_block_the_queue(shop):
    async def story():
        await shop.stack.redis("RPUSH", QUEUE_KEY, orjson.dumps({"kind": "settle", "payment_id": 99_999}))
        _, payment = await shop.pay(7, "next", 500)
        await shop.work()
        assert (await shop.status(payment), await shop.stack.redis("LLEN", QUEUE_KEY)) == ("settled", 0)

    run(story())


def test_two_workers_handle_each_message_once(shop):
    async def story():
        messages = [orjson.dumps({"kind": "statement", "statement_id": n, "body": ""}) for n in range(300)]
        await shop.stack.redis("RPUSH", QUEUE_KEY, *messages)
        for _ in range(3):
            await asyncio.gather(shop.work(0), shop.work(1))

    run(story())
    logs = shop.stack.files.read("/var/log/worker-1.log") + shop.stack.files.read("/var/log/worker-2.log")
    assert [logs.count(f"rendered statement {n} ") for n in range(300)] == [1] * 300


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_the_batch_of_a_worker_that_dies_or_freezes_goes_to_the_other(shop, fate):
    async def story():
        payments = [(await shop.pay(7, f"key-{n}", 500))[1] for n in range(3)]
        await shop.hold_commits(True)
        working = asyncio.create_task(shop.work(0))
        await shop.waits_for("worker_app", "SyncRep")
        await shop.stack.runtime.signal("worker-1", fate)
        working.cancel()
        await asyncio.gather(working, return_exceptions=True)
        # On a busy machine the first commit can go through before Postgres starts to hold them.
        unsettled = [await shop.status(payment) for payment in payments].count("queued")
        assert await shop.stack.redis("LLEN", QUEUE_KEY) == unsettled > 0
        await shop.hold_commits(False)

        async def drained():
            await shop.work(1)
            await asyncio.sleep(0.1)
            return not await shop.stack.redis("LLEN", QUEUE_KEY)

        assert await until(drained, 30)
        assert [await shop.status(payment) for payment in payments] == ["settled"] * 3

    run(story())


def test_a_worker_removes_only_the_messages_that_it_handled(shop):
    async def story():
        await shop.pay(7, "first", 500)
        _, second = await shop.pay(7, "second", 500)
        await shop.stack.configure(S.WORKER, {"batch_size": 1}, None)
        await shop.hold_commits(True)
        working = asyncio.create_task(shop.work())
        await shop.waits_for("worker_app", "SyncRep")
        await shop.stack.redis("LPOP", QUEUE_KEY)
        await shop.hold_commits(False)
        await working
        await shop.work()
        assert await shop.status(second) == "settled"

    run(story())


def test_a_burst_shares_the_pool_and_opens_no_more_than_its_size(shop):
    async def story():
        await shop.stack.configure(S.PAYMENTS, {"db_pool_size": 3}, None)
        answers = await asyncio.gather(*(shop.pay(n, "burst", 1, shop.payments[1]) for n in range(1, 31)))
        assert [status for status, _ in answers] == [201] * 30
        [(opened,)] = await shop.rows("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'payments-2'")
        assert opened <= 3

    run(story())


LEFT_IN_A_TRANSACTION = """
async with db.connection("first") as connection:
    await connection.execute("BEGIN")
"""
CANCELLED = """
async def slow():
    async with db.connection("first") as connection:
        await connection.execute("BEGIN; SELECT pg_sleep(1)")
task = asyncio.create_task(slow())
await asyncio.sleep(0.05)
task.cancel()
await asyncio.wait([task])
"""
NEXT_CALLER = """
async with db.connection("second") as connection:
    await connection.fetchval("SELECT 1")
    result = str(connection.is_in_transaction())
"""


@pytest.mark.parametrize("first_caller", [LEFT_IN_A_TRANSACTION, CANCELLED], ids=["left open", "cancelled"])
def test_no_caller_inherits_a_transaction_from_the_pool(shop, first_caller):
    assert run(shop.run_job(first_caller + NEXT_CALLER)) == b"False"


def test_a_pool_that_leaks_have_drained_refuses_without_waiting():
    async def story():
        leases = Leases()
        for _ in range(3):
            assert await asyncio.create_task(leases.take(3))
        taking = asyncio.create_task(leases.take(3))
        await asyncio.sleep(0)
        assert taking.result() is None

    run(story())


def test_bad_input_is_refused_with_its_cause_and_charges_nothing(shop):
    async def story():
        token, before = await shop.log_in(7), await shop.ledger(7)
        order, keyed = {"amount_cents": 500}, token | {"idempotency-key": "new"}
        assert (await shop.pay(7, "used", 100))[0] == 201
        key_id, _, *rest = token["authorization"].split(".")
        cases = [
            ("/payments", token, order, 400, "Idempotency-Key"),
            ("/payments", token | {"idempotency-key": ""}, order, 400, "Idempotency-Key"),
            ("/payments", token | {"idempotency-key": "k" * 3000}, order, 400, "Idempotency-Key"),
            ("/payments", token | {"idempotency-key": "used"}, order, 422, "another amount"),
            *(("/payments", keyed, {"amount_cents": n}, 422, "amount_cents") for n in (0, -5, 1.5, True, "5", None)),
            ("/payments", keyed, {"amount_cents": 2**62}, 402, "funds"),
            *(("/payments", keyed, body, 422, "body") for body in (b"", b"{", b"[]", b"\xff")),
            *((f"/payments/{name}", token, None, 404, "no such") for name in ("abc", "-1", 2**63, "9" * 5000, "%20")),
            ("/login", {}, b"", 422, "body"),
            ("/login", {}, {"name": "customer-7"}, 422, "password"),
            ("/login", {}, {"name": "a\0b", "password": ""}, 422, "name"),
            ("/login", {}, {"name": "customer-7", "password": "password-7", "ttl_s": -1}, 422, "ttl_s"),
            ("/balance", {"authorization": token["authorization"] + "é"}, None, 401, "malformed"),
            ("/balance", {"authorization": ".".join((key_id, str(2**31), *rest))}, None, 401, "malformed"),
        ]
        for path, headers, body, expected, cause in cases:
            shop.stack.advance(60)
            status, answer = await shop.send(EDGE, "GET" if body is None else "POST", path, headers, body)
            assert (status, cause in str(answer)) == (expected, True), (path[:30], body, answer)
        assert await shop.ledger(7) == before - 100

    run(story())


def test_direct_requests_have_no_quota_and_a_client_of_the_cdn_cannot_pass_for_one(shop):
    async def story():
        _, answer = await shop.send(EDGE, "POST", "/login", body={"name": "test-20", "password": "test-password"})
        token = {"authorization": f"Bearer {answer['token']}"}
        posing = token | {"x-forwarded-for": "192.0.2.9", "x-direct": "1"}
        shop.stack.advance(120)
        assert {(await shop.send(EDGE, "GET", "/balance", token))[0] for _ in range(40)} == {200}
        assert Counter([(await shop.send(EDGE, "GET", "/balance", posing))[0] for _ in range(14)]) == {200: 12, 429: 2}
        shop.stack.advance(120)

    run(story())
    with pytest.raises(Refused, match="x-direct is locked"):
        shop.stack.write_config(S.EDGE, shop.stack.config(S.EDGE).replace("X-Real-IP", "X-Direct"), None)


def test_http_metrics_are_labelled_by_the_route_and_not_by_the_path(shop):
    async def story():
        token = await shop.log_in(9)
        for path in ("/payments/9", "/wp-admin"):
            await shop.send(EDGE, "GET", path, token)
        return (await shop.send(SERVICES[S.GATEWAY].port, "GET", "/metrics"))[1]

    gateway = run(story())
    assert 'http_requests_total{method="GET",route="/payments/{payment_id}",status="200"}' in gateway
    assert 'http_rejections_total{method="GET",route="/{path:path}"}' in gateway
    assert 'http_request_duration_seconds_count{method="GET",route="/payments/{payment_id}"}' in gateway
    assert "wp-admin" not in gateway


def test_a_balance_may_miss_anothers_later_order_but_never_the_customers_own():
    customer = Customer(1, in_doubt={"own"})
    opening = customer.balance_cents
    assert customer.catch_up({"a": 1, "own": 100, "b": 10}) == [opening - 100, opening - 101, opening - 111]
    assert customer.catch_up({"a": 1, "own": 100, "b": 10}) == [opening - 111]


async def order(shop, customer, key, path="/payments", turn=0, **body):
    headers = {"x-customer-id": str(customer), "idempotency-key": key}
    return await shop.send(shop.payments[turn % 2], "POST", path, headers, body)


def test_a_payment_in_euros_to_a_merchant_and_its_refund_follow_the_handbook(shop):
    async def story():
        [quote] = await shop.stack.provider.get("/rates")
        before = {account: await shop.ledger(account) for account in (7, 501, -3)}
        _, payment = await order(shop, 7, "a", amount_cents=10_000, currency="EUR", merchant_id=501)
        path = f"/payments/{payment['id']}/refunds"
        _, refund = await order(shop, 7, "a", path, amount_cents=2500)
        usd, back = quote["rate_ppm"] // 100, quote["rate_ppm"] // 400
        fee = int(usd * 0.029 + 0.5)
        gains = {account: await shop.ledger(account) - cents for account, cents in before.items()}
        assert gains == {7: back - usd, 501: usd - fee - back, -3: fee}
        assert await shop.balance(7) == before[7] + back - usd
        await shop.stack.database.await_replica()
        assert (await shop.send(EDGE, "GET", path, await shop.log_in(7)))[1]["refunds"] == [refund]
        assert (await shop.stack.database.orders_of(7)) == {"a": usd, f"refund a of {payment['id']}": -back}

    run(story())


def test_cards_refunds_payouts_and_webhooks_all_at_once_agree_with_the_provider(shop):
    async def client(number, rng):
        """Pays and asks for refunds, and sends each request twice at once."""
        terms = {"currency": rng.choice(("USD", "EUR")), "method": rng.choice(("card", "balance"))}
        terms |= {"amount_cents": 1000, "merchant_id": rng.choice((0, 501, 502))}
        customer = number % 10 + 1
        paid = await asyncio.gather(*(order(shop, customer, f"k{number}", turn=n, **terms) for n in range(2)))
        for path in {f"/payments/{payment['id']}/refunds" for status, payment in paid if status < 300}:
            asks = (order(shop, customer, f"r{n // 2}", path, n, amount_cents=400) for n in range(6))
            await asyncio.gather(*asks)

    async def story():
        stack, rng = shop.stack, Random(0)
        healthy = (await read_database(stack, None)).books
        clients = asyncio.gather(*(client(number, rng) for number in range(40)))
        while not clients.done():
            stack.advance(3600)
            await asyncio.gather(shop.work(0), shop.work(1))
        await clients
        for _ in range(2):
            stack.advance(3600)
            await shop.work()
        now, statement = (await read_database(stack, None)).books, await stack.provider.statement()
        assert not any(books.balance_errors(healthy, now, {}).values()) and now.balances.total() == 0
        assert not any(reconciliation.cards(now, statement, {}).errors.values())
        assert [*reconciliation.unmatched_payouts(now, statement), *reconciliation.unpaid(now, stack.now_s)] == []
        assert list(reconciliation.untold(now, await stack.provider.deliveries(), stack.now_s + 1)) == []
        refunds = await shop.rows("SELECT count(*), min(status), max(status) FROM public.refunds GROUP BY payment_id")
        assert max(refunds) == (2, "done", "done") and refunds.count((2, "done", "done")) >= 30
        assert {line["kind"] for line in statement} == {"authorization", "capture", "refund", "payout"}
        assert now.balances[501] <= 0 and now.balances[502] <= 0

    run(story())


def test_a_transfer_that_is_sent_again_after_a_crash_moves_no_more_money(shop):
    async def story():
        _, payment = await order(shop, 7, "a", amount_cents=900, method="card", merchant_id=501)
        await order(shop, 7, "b", f"/payments/{payment['id']}/refunds", amount_cents=300)
        shop.stack.advance(3600)
        await shop.work()
        once = await shop.stack.provider.statement()
        await shop.stack.sql(
            "UPDATE payouts SET status = 'pending' WHERE amount_cents > 0;"
            f"UPDATE refunds SET status = 'pending' WHERE payment_id = {payment['id']}"
        )
        await shop.work()
        assert await shop.stack.provider.statement() == once and once[-1]["kind"] == "payout"
        assert await shop.rows("SELECT status FROM public.payouts UNION SELECT status FROM public.refunds") == [
            ("done",)
        ]

    run(story())


def test_bad_orders_and_refunds_are_refused_with_their_cause(shop):
    async def story():
        _, payment = await order(shop, 7, "used", amount_cents=100)
        path, before = f"/payments/{payment['id']}/refunds", await shop.ledger(7)
        assert (await order(shop, 7, "used", path, amount_cents=60))[0] == 201
        cases = [
            (7, "used", "/payments", {"amount_cents": 100, "method": "card"}, 422, "method"),
            (7, "new", "/payments", {"amount_cents": 1, "currency": "GBP"}, 422, "currency"),
            (7, "new", "/payments", {"amount_cents": 1, "merchant_id": 8}, 422, "no such merchant"),
            (7, "new", "/payments", {"amount_cents": 1, "merchant_id": 2**31}, 422, "merchant_id"),
            (7, "new", "/payments", {"amount_cents": 400_000, "method": "card"}, 402, "declined"),
            (7, "used", path, {"amount_cents": 10}, 422, "another amount"),
            (7, "new", path, {"amount_cents": 41}, 409, "40 cents left"),
            (7, "new", path, {"amount_cents": 2**63}, 409, "40 cents left"),
            (7, "new", path, {"amount_cents": -1}, 422, "amount_cents"),
            (7, "", path, {"amount_cents": 1}, 400, "Idempotency-Key"),
            (8, "new", path, {"amount_cents": 1}, 404, "no such payment"),
        ]
        for customer, key, route, body, expected, cause in cases:
            status, answer = await order(shop, customer, key, route, **body)
            assert (status, cause in answer["error"]) == (expected, True), (body, answer)
        assert await shop.ledger(7) == before + 60

    run(story())
