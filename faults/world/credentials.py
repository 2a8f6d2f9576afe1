"""The passwords and keys of a stack. Every stack keeps its issued ones in the same files."""

from random import Random

from warroom.harness.targets.shop.changes import Change
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.settings import REDIS
from warroom.harness.targets.shop.stack import Stack

PROVIDER_FILE = "/etc/secrets/provider.env"
WEBHOOKS_FILE = "/etc/secrets/webhooks.env"
STORE_CLIENTS = (S.AUTH, S.PAYMENTS, S.WORKER)
LOGGED_SHARE = 0.25
"""This share of the rotations is recent enough to be in the change log."""


def draw_secret(rng: Random, prefix: str) -> str:
    return f"{prefix}{rng.getrandbits(40):010x}"


def role_file(service: S) -> str:
    return f"/etc/secrets/{service}_app.env"


async def issue_db_passwords(stack: Stack, passwords: dict[S, str]) -> None:
    """Gives roles new passwords, and keeps them in their files. The services' configs stay as they are."""
    changes = (f"ALTER ROLE {service}_app PASSWORD '{password}'" for service, password in passwords.items())
    await (await stack.database.admin()).execute(f"SET LOCAL scram_iterations = 1; {'; '.join(changes)}")
    for service, password in passwords.items():
        stack.files.write(role_file(service), f"PGUSER={service}_app\nPGPASSWORD={password}\n")


def log_db_rotation(stack: Stack, service: S) -> None:
    summary = f"Quarterly credential rotation: wrote {role_file(service)}"
    stack.changes.append(Change(stack.now_s, "operation", S.DB, summary))


def log_cache_rotation(stack: Stack, note: str) -> None:
    stack.changes.append(Change(stack.now_s, "config", S.CACHE, f"{note}: new credentials for app", keys=("user",)))


async def issue_provider_key(stack: Stack, secret: str, webhook_secret: str = "") -> None:
    await stack.provider.roll_key(secret, webhook_secret)
    stack.files.write(PROVIDER_FILE, f"PROVIDER_SECRET={secret}\n")


async def issue_all(stack: Stack, rng: Random) -> dict[S, dict[str, object]]:
    """Issues every password and key anew. Returns the settings that each service needs from now on."""
    passwords = {service: draw_secret(rng, f"{service}-") for service in STORE_CLIENTS}
    cache, provider, live, staging = (draw_secret(rng, each) for each in ("app-", "sk_live_", "whsec_", "whsec_"))
    await issue_db_passwords(stack, passwords)
    await issue_provider_key(stack, provider, live)
    stack.files.write(WEBHOOKS_FILE, f"STAGING_SECRET={staging}\nLIVE_SECRET={live}\n")

    settings: dict[S, dict[str, object]] = {
        service: {"db_password": password, "cache_password": cache} for service, password in passwords.items()
    }
    key = f"k{rng.randint(1000, 9999)}"
    settings[S.AUTH] |= {"token_secret": draw_secret(rng, ""), "active_key": key, "trusted_keys": key}
    settings[S.PAYMENTS] |= {"provider_secret": provider}
    settings[S.WORKER] |= {"provider_secret": provider, "webhook_secret": live}
    rules = REDIS.values(stack.config(S.CACHE))["user"].partition("~* ")[2]
    return settings | {S.CACHE: {"user": f"app on >{cache} ~* {rules}"}}
