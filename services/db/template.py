"""Builds the data directory that every stack's Postgres starts from: ``template.py BIN_FOLDER TARGET``.

TARGET gets ``data`` and ``passwords.json``, the passwords of the roles that no service logs in as.
"""

import json
import os
import secrets
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from warroom.services.auth.config import AuthConfig
from warroom.services.conventions import DATABASE, NOBODY, TEST_CUSTOMERS, TEST_PASSWORD
from warroom.services.payments.config import PaymentsConfig
from warroom.services.worker.config import WorkerConfig


class Merchant(NamedTuple):
    name: str
    fee_bps: int


MERCHANTS = {501: Merchant("Harbour Books", 290), 502: Merchant("Alpine Outfitters", 175)}
CUSTOMERS = 200
DEPOSIT_CENTS = 500_000_000
FIRST_PAYMENT_CENTS = 1200
SCHEMA = Path(__file__).with_name("schema.sql")
SOURCES = (("local", ""), ("host", "all"))


def build(bin_folder: Path, target: Path) -> None:
    user = NOBODY if os.geteuid() == 0 else None  # Postgres refuses to run as root.
    data = target / "data"
    data.mkdir(mode=0o700, parents=True)
    if user:
        os.chown(data, user, user)

    def run(program: str, *arguments: str, sql: str = "") -> None:
        command = [str(bin_folder / program), *arguments]
        done = subprocess.run(
            command, input=sql, text=True, capture_output=True, user=user, group=user, cwd="/", env={}
        )
        if done.returncode:
            raise RuntimeError(f"{program} failed: {done.stderr[-2000:]}")

    roles = ("postgres", "batch", "replicator", "auditor", "reader", "operator", "oncall", "migrator")
    passwords = {role: secrets.token_hex(12) for role in roles}
    schema = SCHEMA.read_text().format(
        **passwords,
        auth=AuthConfig().db_password,
        payments=PaymentsConfig().db_password,
        worker=WorkerConfig().db_password,
        merchants=", ".join(f"({number}, '{name}', {fee_bps})" for number, (name, fee_bps) in MERCHANTS.items()),
        customers=CUSTOMERS,
        test_customers=TEST_CUSTOMERS,
        test_password=TEST_PASSWORD,
        deposit_cents=DEPOSIT_CENTS,
        first_payment_cents=FIRST_PAYMENT_CENTS,
    )
    run("initdb", "-D", str(data), "-U", "postgres", "-A", "reject", "--no-sync",
        "--wal-segsize=1", "--locale=C", "-E", "UTF8", "--no-data-checksums")  # fmt: skip
    single = ["--single", "-j", "-D", str(data), "-c", "exit_on_error=on", "-c", "scram_iterations=1", "-F"]
    run("postgres", *single, "postgres", sql=f"CREATE DATABASE {DATABASE} STRATEGY file_copy;\n\n")
    # Postgres takes a table with a lower id for one of its own, and would apply no row policy to it.
    run("pg_resetwal", "-D", str(data), "--next-oid=16384")
    run("postgres", *single, DATABASE, sql=f"ALTER ROLE postgres PASSWORD '{passwords['postgres']}';\n\n{schema}")
    # A replica refuses to start with lower limits than those last recorded here.
    limits = [
        "--max_connections=10",
        "--max_worker_processes=0",
        "--max_wal_senders=3",
        "--max_locks_per_transaction=16",
    ]
    run("pg_resetwal", "-D", str(data))  # Leaves one WAL segment to copy, not dozens.
    run("postgres", *single, *limits, DATABASE, sql="SELECT pg_create_physical_replication_slot('replica');\n\n")
    (data / "postgresql.conf").unlink()
    rules = (
        f"{kind} {database} all {source} scram-sha-256\n"
        for kind, source in SOURCES
        for database in ("all", "replication")
    )
    (data / "pg_hba.conf").write_text("".join(rules))
    (target / "passwords.json").touch(mode=0o600)
    (target / "passwords.json").write_text(json.dumps(passwords))


if __name__ == "__main__":
    build(*map(Path, sys.argv[1:]))
