"""SQL and Redis commands as people and models type them: each works, or its error says what to type."""

import pytest

from tests.support.episodes import play, said, stack_of
from warroom import make_env


@pytest.fixture(scope="module")
def send():
    with make_env("shell_easy", 0) as env:
        env.reset()

        def send(action):
            if env.state.step_count == env.state.max_steps - 1:
                env.reset()
            observation = env.step(action)[0]
            assert not env.history.steps[-1].changed
            return observation

        yield send


def sql(query):
    return {"action_type": "run_sql", "query": query}


@pytest.mark.parametrize(
    "query",
    ["```sql\nSELECT 41 + 1;\n```", "```\nSELECT 42\n```", "```SELECT 42```", "`SELECT 42`", "-- why\n(SELECT 42);"],
)
def test_a_statement_may_stand_in_a_fence(send, query):
    assert "42\n(1 rows)" in send(sql(query)).output


@pytest.mark.parametrize(
    ("action", "advice"),
    [
        (sql("\\dt"), "information_schema.columns"),
        (sql("\\d payments"), "information_schema.columns"),
        (sql("SHOW TABLES"), "information_schema.columns"),
        (sql("psql -c 'SELECT 1'"), "only PostgreSQL's own SQL"),
        (sql("SELECT 1; SELECT 2"), "one in each action"),
        (sql("BEGIN; DELETE FROM payments; COMMIT"), "commits by itself"),
        (sql("/* first */ set role shop_owner"), "no effect"),
        (sql("CREATE TEMP TABLE t (id int)"), "no effect"),
        (sql("/* /* */ */ PREPARE TRANSACTION 'x'"), "no effect"),
        (sql("-- nothing"), "no statement"),
        (sql("```sql\nSELECT 1\n```\nThat shows it."), "outside its fence"),
        ("redis CONFIG SET maxmemory 100mb", "set cache KEY VALUE"),
        ("redis REPLICAOF NO ONE", "set cache KEY VALUE"),
    ],
)
def test_what_cannot_be_done_says_what_to_type(send, action, advice):
    assert advice in send(action).error


def test_the_information_schema_shows_the_services_privileges(send):
    query = "SELECT privilege_type FROM information_schema.table_privileges WHERE grantee = 'payments_app'"
    assert "INSERT" in send(sql(query)).output


def test_a_long_cell_is_marked_as_cut(send):
    assert "[cut at 300 of 400 characters]" in send("sql SELECT repeat('x', 400)").output


@pytest.mark.parametrize("line", ["scale gateway 2", "weight gateway 1 2"])
def test_a_change_that_stops_the_edge_says_so(line):
    assert said(play("shell_easy", "edit /etc/nginx/nginx.conf 8080 5432", line))[1].startswith("edge is not up")


@pytest.mark.parametrize(
    "name",
    ["index_dropped", "sequence_exhausted", "cache_full", "secrets_blanked", "payment_row_locked", "split_brain"],
)
def test_the_harnesss_own_statements_are_no_evidence(name):
    with make_env(f"fault:{name}", 0) as env:
        env.reset()
        env.step("sql CREATE TABLE mine (id int)")
        roles = env.step("sql SELECT DISTINCT userid::regrole FROM pg_stat_statements")[0].output
        log = stack_of(env).files.read("/var/log/db.log")
    for role in ("reader", "auditor", "migrator", "postgres", "operator", "shop_owner"):
        assert f" {role}@" not in log and role not in roles.split(), (role, roles)
