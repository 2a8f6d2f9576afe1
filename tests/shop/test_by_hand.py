"""How changes by hand are read. tests/runtimes/test_compose.py makes them on real containers."""

import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.episodes import healthy_shop
from warroom.env_api.library import run
from warroom.harness.targets.shop.by_hand.configs import ConfigWatch, replacement
from warroom.harness.targets.shop.by_hand.psql import PsqlLog
from warroom.harness.targets.shop.database import ONCALL
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.services.host.tail import Tail

WRITE = "UPDATE payments SET status = status WHERE id = 1"
CONFIG = S.PAYMENTS.declared.config_path


@pytest.fixture(scope="module")
def stack():
    shop = run(healthy_shop("local"))
    yield shop.stack
    run(shop.close())


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (
            "\\d+ payments\n\\dp\n\\du\nSELECT 'delete; it' AS \"update\"; -- insert\nSHOW all;\nSET work_mem = '2MB';",
            [],
        ),
        (f"EXPLAIN {WRITE};\nSELECT 1 FROM payments FOR UPDATE;\n\\copy (SELECT 1) TO STDOUT\nSELECT nosuch;", []),
        (
            "UPDATE payments\n\tSET status = 'a;b'\nWHERE false;",
            [("UPDATE payments\n\tSET status = 'a;b'\nWHERE false", "change")],
        ),
        (f"SELECT 1 \\; {WRITE} \\; ANALYZE payments;", [(WRITE, "change"), ("ANALYZE payments", "change")]),
        (f"{WRITE} AND id = $1 \\bind 1 \\g", [(f"{WRITE} AND id = $1", "change")]),
        (f"BEGIN; {WRITE}; COMMIT;", [(WRITE, "change")]),
        (f"BEGIN; {WRITE}; ROLLBACK; BEGIN; {WRITE};", []),
        (f"BEGIN; {WRITE}; SELECT 1/0; COMMIT;", []),
        (f"BEGIN; {WRITE}; SAVEPOINT a; SELECT 1/0; ROLLBACK TO a; END;", [(WRITE, "change")]),
        ("BEGIN; SELECT pg_cancel_backend(1); ROLLBACK;", [("SELECT pg_cancel_backend(1)", "change")]),
        ("DROP INDEX nosuch;", [("DROP INDEX nosuch;", "try")]),
        ("DELETE FORM payments;", [("DELETE FORM payments;", "refused")]),
        ("DELETE FROM admin.audit_trail;", [("DELETE FROM admin.audit_trail;", "refused")]),
    ],
)
def test_psql_is_read_as_the_same_statements_would_be_as_actions(stack, typed, expected):
    log = PsqlLog(S.DB, stack.files.path("var/log/db.log"))
    folder, password = stack.runtime.socket(S.DB.declared.port).parent, stack.database.passwords[ONCALL]
    command = [f"{stack.runtime.inner_prefix}/bin/psql", "-X", f"host={folder} user={ONCALL} dbname=shop port=5432"]
    subprocess.run(command, input=typed, text=True, env={"PGPASSWORD": password}, capture_output=True, check=True)
    logged = log.read()
    assert f"{ONCALL}@psql" in logged

    def kind(result):
        return "change" if result.changed else "try" if result.tried else "refused"

    assert [(each.action.query, kind(each.result)) for each in log.changes(logged)] == expected


@pytest.mark.parametrize(
    ("save", "kept"),
    [
        (lambda text: text.encode(), True),
        (lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"), True),
        (lambda text: text.encode("utf-16"), False),
        (lambda text: f"{text}root = 1\n".encode(), False),
        (lambda text: text.encode() + b"#" * 10**6, False),
        (lambda text: b"", False),
    ],
    ids=["plain", "from Windows", "UTF-16", "unknown key", "huge", "emptied"],
)
def test_an_edit_is_kept_only_if_the_action_would_be(stack, save, kept):
    found, before, path = [], stack.config(S.PAYMENTS), stack.files.path(CONFIG)
    after = before.replace("size = 10", "size = 11")
    watch = ConfigWatch(stack, found.append)
    path.write_bytes(save(after))
    for each in (path, path.parent):
        os.utime(each, (0, 0))
    assert watch.scan() and watch.scan()
    assert [each.result.changed for each in found] == [kept]
    assert stack.config(S.PAYMENTS) == (after if kept else before)
    stack.write_config(S.PAYMENTS, before, None)


LINES = st.lists(st.sampled_from(["a\n", "b\n", "ab\n", "\n"]), max_size=6).map("".join)


@given(LINES, LINES)
def test_an_edit_is_worded_so_that_the_action_would_make_it(before, after):
    old, new = replacement(f"{before}end", f"{after}end")
    assert f"{before}end".replace(old, new) == f"{after}end"


def test_a_tail_gives_each_whole_line_once_through_a_rotation(tmp_path):
    log, lines = tmp_path / "a.log", [b"line %d\n" % number for number in range(300)]
    log.write_bytes(b"".join(lines[:100]))
    tail, read = Tail(str(log)), b""
    for kept in ([*lines[:150], b"line 1"], [], lines[80:200], lines[200:]):
        log.write_bytes(b"".join(kept))
        read += tail.read()
    assert read == b"".join(lines[100:])


def test_an_instance_that_is_added_while_a_tick_is_measured_does_not_break_the_tick(monkeypatch):
    shop = run(healthy_shop("local"))
    stack, health = shop.stack, shop.stack.health

    async def health_while_scaling(instance):
        if len(stack.instances[instance.service]) == 1:
            stack.add_instance(instance.service, 2)
        return await health(instance)

    monkeypatch.setattr(stack, "health", health_while_scaling)
    try:
        assert run(shop.tick()).clean
    finally:
        run(shop.close())
