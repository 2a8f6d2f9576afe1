"""Defects in the database's catalogue and in the settings, and the harmless objects among which they stand."""

from collections.abc import Iterator

from warroom.faults.generated.defect import Defect
from warroom.harness.targets.shop.layout import ServiceName as S

_REWRITING = (
    ("ledger_entries", "round_fees", "NEW.account_id = -3", "NEW.amount_cents := NEW.amount_cents / 10 * 10"),
    ("ledger_entries", "merge_accounts", "NEW.account_id = 502 AND NEW.refund_id > 0", "NEW.account_id := 501"),
    ("ledger_entries", "cap_entry", "NEW.payment_id > 0", "NEW.amount_cents := least(NEW.amount_cents, 99999)"),
    ("ledger_entries", "route_clearing", "NEW.account_id = -2 AND NEW.amount_cents > 0", "NEW.account_id := -1"),
    ("ledger_entries", "normalise_sign", "NEW.payout_id IS NOT NULL", "NEW.amount_cents := -abs(NEW.amount_cents)"),
    ("outbox", "normalise_currency", "NEW.kind <> 'payment'", "NEW.currency := 'USD'"),
    ("outbox", "mute_small", "NEW.amount_cents < 1500", "NEW.status := 'delivered'"),
    ("outbox", "sign_amount", "NEW.kind = 'refund'", "NEW.amount_cents := -NEW.amount_cents"),
    ("refunds", "net_refund", "NEW.status = 'pending'", "NEW.usd_cents := NEW.usd_cents - NEW.usd_cents / 50"),
    ("refunds", "close_refund", "NEW.usd_cents <> NEW.amount_cents", "NEW.status := 'done'"),
    ("refunds", "bound_refund", "NEW.usd_cents > 0", "NEW.usd_cents := least(NEW.usd_cents, NEW.amount_cents)"),
    ("payments", "trim_key", "NEW.merchant_id = 0", "NEW.idempotency_key := upper(NEW.idempotency_key)"),
)
_DROPPING = (
    ("ledger_entries", "skip_dust", "abs(NEW.amount_cents) < 50"),
    (
        "ledger_entries",
        "skip_replayed",
        "EXISTS (SELECT FROM ledger_entries WHERE account_id = NEW.account_id AND amount_cents = NEW.amount_cents)",
    ),
    ("outbox", "skip_internal", "NEW.kind NOT IN ('payment', 'refund')"),
    (
        "outbox",
        "skip_repeats",
        "EXISTS (SELECT FROM outbox WHERE (kind, merchant_id, created_at) "
        "= (NEW.kind, NEW.merchant_id, NEW.created_at))",
    ),
)
_POLICIES = (
    (S.WORKER, "outbox", "home_region", "currency = 'USD'"),
    (S.WORKER, "outbox", "onboarded", "merchant_id BETWEEN 1 AND 501"),
    (S.WORKER, "outbox", "below_review", "amount_cents < 100000 OR kind = 'payout'"),
    (S.WORKER, "refunds", "same_amounts", "usd_cents <= amount_cents"),
    (S.WORKER, "payments", "own_region", "currency = 'USD' OR method = 'balance'"),
    (S.WORKER, "payments", "under_review", "amount_cents < 100000"),
    (S.PAYMENTS, "ledger_entries", "no_adjustments", "refund_id IS NULL"),
    (S.PAYMENTS, "refunds", "open_or_local", "status = 'done' OR id = currval('refunds_id_seq')"),
)
_DEFAULTS = (
    ("outbox", "status", "'delivered'", "'pending'"),
    ("outbox", "next_try_at", "(extract(epoch FROM now()) * 1000)::bigint", "0"),
)
_SHADOWS = (
    (S.PAYMENTS, "merchants", "INSERT INTO {} SELECT id, name, fee_bps + 15, active FROM public.merchants"),
    (S.PAYMENTS, "outbox", ""),
    (S.WORKER, "outbox", ""),
    (S.WORKER, "refunds", ""),
)
_INDEXES = (
    ("refunds", "refunds_once", "(payment_id, amount_cents)"),
    ("payments", "payments_key_once", "(idempotency_key)"),
    ("outbox", "outbox_once", "(kind, merchant_id, created_at) WHERE created_at > 1800000600"),
)
_GUARDS = (
    ("ledger_entries", "check_entry", "NEW.amount_cents = 0 AND NEW.account_id < -4"),
    ("outbox", "check_event", "NEW.merchant_id IS NULL OR length(NEW.currency) > 8"),
    ("refunds", "check_refund", "NEW.created_at < 0"),
    ("payments", "check_order", "length(NEW.idempotency_key) > 1000"),
)


def _trigger(table: str, name: str, condition: str, action: str) -> str:
    return (
        f"CREATE FUNCTION public.{name}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = public "
        f"AS $$BEGIN IF {condition} THEN {action}; END IF; RETURN NEW; END$$; "
        f"ALTER FUNCTION public.{name} OWNER TO shop_owner; "
        f"CREATE TRIGGER {name} BEFORE INSERT ON public.{table} FOR EACH ROW EXECUTE FUNCTION public.{name}()"
    )


def policy(service: S, table: str, name: str, condition: str) -> str:
    return (
        f"ALTER TABLE public.{table} ENABLE ROW LEVEL SECURITY; DROP POLICY IF EXISTS everyone ON public.{table}; "
        f"CREATE POLICY everyone ON public.{table} USING (true); "
        f"CREATE POLICY {name} ON public.{table} AS RESTRICTIVE FOR SELECT TO {service}_app USING ({condition})"
    )


HARMLESS = (
    *(_trigger(table, name, condition, "RAISE check_violation") for table, name, condition in _GUARDS),
    policy(S.WORKER, "payouts", "known_merchants", "merchant_id > 0"),
    policy(S.WORKER, "outbox", "no_tests", "kind <> 'ping'"),
    policy(S.AUTH, "customers", "not_erased", "password_hash <> ''"),
    "ALTER TABLE public.refunds ALTER status SET DEFAULT 'pending'",
    "ALTER ROLE worker_app SET search_path = public, admin",
    "ALTER ROLE payments_app SET idle_in_transaction_session_timeout = '5min'",
)
"""Each world has a few of these, so that a trigger, a policy or a role's setting proves nothing by being there."""


def _in_database() -> Iterator[Defect]:
    def defect(mechanism: str, table: str, sql: str, undo: tuple[str, ...], *places: str) -> Defect:
        at = (*places, f"table:{table}")
        return Defect(mechanism=mechanism, service=S.DB, module=table, sql=sql, undo=undo, places=at)

    for mechanism, triggers in (("rewriting", _REWRITING), ("dropping", [(*t, "RETURN NULL") for t in _DROPPING])):
        for table, name, *rule in triggers:
            sql, drop = _trigger(table, name, *rule), f"sql DROP TRIGGER {name} ON {table}"
            yield defect(f"{mechanism}_trigger", table, sql, (drop,), f"trigger:{name}", f"function:{name}")
    for service, table, name, condition in _POLICIES:
        sql, drop = policy(service, table, name, condition), f"sql DROP POLICY {name} ON {table}"
        yield defect("row_policy", table, sql, (drop,), f"policy:{name}", f"role:{service}_app")
    for table, column, wrong, right in _DEFAULTS:
        alter = f"ALTER TABLE public.{table} ALTER {column} SET DEFAULT"
        yield defect("column_default", table, f"{alter} {wrong}", (f"sql {alter} {right}",))
    for service, table, fill in _SHADOWS:
        copy, role = f"rehearsal_{service}.{table}", f"{service}_app"
        sql = (
            f"CREATE SCHEMA rehearsal_{service} AUTHORIZATION shop_owner; "
            f"CREATE TABLE {copy} (LIKE public.{table} INCLUDING ALL); ALTER TABLE {copy} OWNER TO shop_owner; "
            f"GRANT USAGE ON SCHEMA rehearsal_{service} TO PUBLIC; GRANT SELECT ON {copy} TO reader; "
            f"GRANT SELECT, INSERT, UPDATE ON {copy} TO {role}; "
            f"ALTER ROLE {role} SET search_path = rehearsal_{service}, public; {fill.format(copy)}"
        )
        undo = (f"sql ALTER ROLE {role} RESET search_path", f"restart {service}")
        yield defect("shadow_table", table, sql, undo, f"role:{role}", f"table:{copy}", "config:db/search_path")
    edit = "UPDATE public.merchants SET fee_bps = {} WHERE id = 502"
    yield defect("edited_terms", "merchants", edit.format(195), (f"sql {edit.format(175)}",))
    for table, name, columns in _INDEXES:
        sql = f"CREATE UNIQUE INDEX {name} ON public.{table} {columns}"
        yield defect("strict_index", table, sql, (f"sql DROP INDEX {name}",), f"index:{name}")


def _in_settings() -> Iterator[Defect]:
    def defect(mechanism: str, service: S, settings: dict[str, int], undo: str, sql: str = "", *more: str) -> Defect:
        places = (*more, *(f"config:{service}/{key}" for key in settings))
        return Defect(
            mechanism=mechanism,
            service=service,
            module=service,
            settings=settings,
            sql=sql,
            undo=(undo,),
            places=places,
        )

    limit = "client_limit_per_minute"
    yield defect("limit_below_demand", S.GATEWAY, {limit: 4}, f"set gateway {limit} 20")
    yield defect("limit_below_demand", S.WORKER, {"batch_size": 5}, "set worker batch_size 150")
    retries = {"retry_from_status": 400, "retry_backoff_s": 0, "retries": 5}
    yield defect("retried_refusals", S.GATEWAY, retries, "set gateway retry_from_status 500")
    alter = "ALTER ROLE payments_app CONNECTION LIMIT"
    yield defect(
        "pools_over_limit", S.PAYMENTS, {"db_pool_size": 16}, f"sql {alter} -1", f"{alter} 2", "role:payments_app"
    )
    for table, check in (("payments", "fee_cents = 0 OR amount_cents >= 100"), ("outbox", "currency = 'USD'")):
        sql = f"ALTER TABLE public.{table} ADD CONSTRAINT {table}_sane CHECK ({check}) NOT VALID"
        drop = f"sql ALTER TABLE {table} DROP CONSTRAINT {table}_sane"
        places = (f"constraint:{table}_sane", f"table:{table}")
        yield defect("early_capture", S.PAYMENTS, {"capture_at_once": True}, drop, sql, *places)


def defects() -> list[Defect]:
    return [*_in_database(), *_in_settings()]
