"""What a responder types is either done or refused. It is never read as something else."""

import os
import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from warroom import Action, ActionType, Refused, ServiceName, make_env
from warroom.env_api.library import run
from warroom.faults.registry import built_in
from warroom.harness.episode.oversight import Oversight
from warroom.harness.language import console
from warroom.observability.logs import LEVELS

NGINX = "/etc/nginx/nginx.conf"
LOG = "/var/log/db.log"


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("sql DELETE FROM t\r\n  WHERE id = 1; -- one", {"query": "DELETE FROM t\r\n  WHERE id = 1; -- one"}),
        ("sql replica\nSELECT 1", {"service": "replica", "query": "SELECT 1"}),
        ("sql cache SELECT 1", {"service": "cache", "query": "SELECT 1"}),
        (r'sql "SELECT \"id\" FROM t"', {"query": 'SELECT "id" FROM t'}),
        ("shell auth cat <<E | wc\na\nE", {"service": "auth", "command": "cat <<E | wc\na\nE"}),
        ("report it's  down;\n'really' | # so", {"text": "it's  down;\n'really' | # so"}),
        ("echo 8101 -> 8080", {"text": "8101 -> 8080"}),
        ("redis ACL SETUSER app >new-1 -del", {"command": "ACL SETUSER app >new-1 -del"}),
        ({"action_type": "rollback_deployment", "service": "auth", "version": " "}, {"service": "auth"}),
        ("redis LRANGE q 0 -1", {"command": "LRANGE q 0 -1"}),
        ("""redis LREM q 1 '{"a": "b;c|d"}'""", {"command": """LREM q 1 '{"a": "b;c|d"}'"""}),
        ('logs db ERROR:  no "x"', {"service": "db", "text": 'ERROR:  no "x"'}),
        ("logs db '--tail 50'", {"service": "db", "text": "--tail 50"}),
        ("logs db '' error", {"service": "db", "text": "error"}),
        ("cat /var/log/edge.log /payments", {"path": "/var/log/edge.log", "text": "/payments"}),
        (f"grep 'a | b' {LOG} -i", {"path": LOG, "text": "a | b"}),
        (f"grep '-v' {LOG}", {"path": LOG, "text": "-v"}),
        (rf"grep 'it'\''s a\n' {LOG}", {"path": LOG, "text": r"it's a\n"}),
        ("ls -la", {}),
        ("ls -l /etc", {"path": "/etc"}),
        ("ps aux", {}),
        ("ps -ef db", {"service": "db"}),
        ("top -bn1", {}),
        ("kill -KILL 12", {"pid": 12}),
        ('clear-cache ""', {}),
        ("clear-cache balance:*", {"prefix": "balance:*"}),
        ("rollback '' v1.2.3", {"version": "v1.2.3"}),
        ("set db k ''", {"service": "db", "key": "k", "value": ""}),
        ("set db k -1", {"service": "db", "key": "k", "value": "-1"}),
        ('set edge k Connection ""', {"service": "edge", "key": "k", "value": 'Connection ""'}),
        ("set cache user app on >p ~* -@all", {"service": "cache", "key": "user", "value": "app on >p ~* -@all"}),
        (r"""edit f 'a {\n b "c";\n}' "it\'s \"d\"" """, {"path": "f", "old": 'a {\n b "c";\n}', "new": 'it\'s "d"'}),
        ("edit f 'a\n b' ''", {"path": "f", "old": "a\n b", "new": ""}),
        (r"edit f \"a\" b\\n", {"path": "f", "old": '"a"', "new": r"b\n"}),
        ("edit f 8101; 8080;", {"path": "f", "old": "8101;", "new": "8080;"}),
        ("edit f -del +del", {"path": "f", "old": "-del", "new": "+del"}),
        ("edit f deny #deny", {"path": "f", "old": "deny", "new": "#deny"}),
        ("edit f 'return 503;' return 200;", {"path": "f", "old": "return 503;", "new": "return 200;"}),
        ("approve failover it's lost; all of it", {"action": "failover", "reason": "it's lost; all of it"}),
        ("approve 'sql DELETE\nFROM t' 'it is junk'", {"action": "sql DELETE\nFROM t", "reason": "it is junk"}),
        ("approve failover 'it is lost.\nAll of it'", {"action": "failover", "reason": "it is lost.\nAll of it"}),
        ("resolve db inc-1 'a' 'b'", {"service": "db", "incident_id": "inc-1", "root_cause": "a b"}),
    ],
)
def test_a_line_is_read_as_it_was_meant(line, values):
    action = Action.parse(line)
    assert action.fields() == {"action_type": action.action_type} | values


@pytest.mark.parametrize(
    ("typed", "why"),
    [
        ({"action_type": "run_redis", "command": "DEL balance:1\nLLEN queue:settlements"}, "line break"),
        ({"action_type": "run_redis", "command": "DEL balance:1\u2028LLEN queue:settlements"}, "line break"),
        ({"action_type": "run_redis", "command": "DEL balance:1; LLEN queue:settlements"}, "one at a time"),
        (r"redis DEL balance:1\nLLEN queue:settlements", "single quotes"),
        ("redis DEL balance:1 # but not queue:settlements", "no comments"),
        ("redis DEL queue:settlements --dry-run", "no such flag"),
        ('redis LREM q 1 {"id":3}', "single quotes"),
        (r'redis SET a "b\n"', "not read here"),
        ("redis GET 'a", "must close"),
        ("shell auth ```sh\nls\n```", "no fence"),
        ("logs payments --tail 50", r"no such flag.*logs SERVICE \[LEVEL\] \[TEXT\]"),
        ("logs payments | grep -i error", "no pipes"),
        ("logs payments level=error", "leave out level="),
        ("logs payments 'no end", "must close"),
        ("logs payments 'a' b", "all of it in the quotes"),
        (f"grep -v X {LOG}", "no such flag"),
        (f"grep -i {LOG}", "needs path"),
        ("grep -i", "needs path"),
        (f"grep no free {LOG}", "needs quotes"),
        (f"cat {LOG} /var/log/cache.log", "one file"),
        (f"cat -n {LOG}", "no such flag"),
        (f"edit {NGINX} 'a' 'b';", "one at a time"),
        ({"action_type": "clear_cache", "prefix": " "}, "give one prefix"),
        ("ls -lt", "no such flag"),
        ("ps aux | grep x", "no pipes"),
        ("kill -STOP 12", "no other signal"),
        ("kill -0 12", "no other signal"),
        ("kill -9", "needs pid"),
        ("kill 12 13", "no place for '13'"),
        ("clear-cache a: b:", "no place for 'b:'"),
        ("clear-cache a:,b:", "no pattern or list"),
        ("clear-cache *:1", "no pattern or list"),
        ("clear-cache --dry-run", "no such flag"),
        ({"action_type": "clear_cache", "prefix": "a: b:"}, "give one prefix"),
        ("rollback payments --help", "no such flag"),
        ("restart auth payments", "no place for 'payments'"),
        ("scale auth +1", "whole number"),
        ({"action_type": "scale_service", "service": "auth", "replicas": False}, "whole number"),
        ("set gateway retries=2", "no =, between"),
        ("set auth db_password = x", "no =, between"),
        ({"action_type": "tune_config", "service": "cache", "key": "k", "value": "1\ndir /"}, "line break"),
        (f"sed -i s/a/b/ {NGINX}", "no script"),
        (f"sed -i a b {NGINX}", "no such flag"),
        (f"edit {NGINX} listen 5432 listen 8080", "where OLD ends"),
        (f"echo 'deny all;' >> {NGINX}", "changed with edit"),
        ("approve clear-cache session: they are all stale", "whole action in quotes"),
        ("approve failover it is all lost\nfailover", "one at a time"),
        ({"action_type": "pause_job", "job": "a; pause b"}, "give one job"),
        ("approve restart db it is stuck", "whole action in quotes"),
        *((f"{word} paymnts", "unknown service 'paymnts'") for word in ("logs", "trace", "changes", "rollback", "ps")),
        ("metrics paymnts latency", "unknown service 'paymnts'"),
        ("metrics auth-1", "instance of auth"),
        ("$ restart db", "no prompt"),
        ("```\nrestart db\n```", "fence"),
        ("", "choose from: logs"),
        ({"action_type": "restart_service", "service": ""}, "needs service"),
        ({"action_type": "restart_service", "service": "auth", "target": "db"}, "given twice"),
        ({"action_type": "restart_service", "service": "auth", "params": {"service": "db"}}, "given twice"),
        ({"action_type": "noop", "params": {"action_type": "clear_queue"}}, "given twice"),
        ({"action_type": "scale_service", "service": "auth", "replicas": 2, "value": 0}, "given twice"),
        ({"action_type": "console", "command": "wait", "params": {"command": "done"}}, "given twice"),
        ({"action_type": "console", "command": "rollback", "service": "auth"}, "no parameter 'service'"),
    ],
)
def test_what_would_be_misread_is_refused_with_what_to_type(typed, why):
    with pytest.raises(Refused, match=why):
        Action.parse(typed)


EXAMPLES = {
    "service": "db",
    "level": "error",
    "replicas": 2,
    "pid": 12,
    "hunk": 2,
    "weight": 1,
    "version": "1.0.0",
    "method": "GET",
    "body": "{}",
    "path": "/etc",
    "trace_id": "ab12",
    "incident_id": "INC-1",
}
FREE_TEXT = ("sql", "shell", "report", "echo", "approve")


@pytest.mark.parametrize("word", [word for word in console.WORDS if word not in FREE_TEXT])
def test_no_command_takes_shell_syntax_for_a_parameter(word):
    spec = console.WORDS[word][1]
    endings = ("\nwait", "\rwait", "; wait", " ; wait", " && wait", " | head", " > out", " 2>&1", " # why", " --force")
    for names in (spec.required, spec.parameters):
        line = " ".join((word, *(str(EXAMPLES.get(name, name)) for name in names)))
        assert Action.parse(line).action_type is console.WORDS[word][0]
        for ending in endings:
            with pytest.raises(Refused):
                Action.parse(line + ending)


@pytest.mark.parametrize("action_type", ActionType)
def test_an_empty_parameter_is_absent(action_type):
    needed = {name: EXAMPLES.get(name, name) for name in ActionType(action_type).spec.required} | {
        "action_type": action_type
    }
    assert Action.parse(dict.fromkeys(Action.model_fields, "") | needed) == Action.parse(needed)


def test_two_spellings_that_agree_are_one_parameter():
    fields = {"action_type": "restart_service", "service": "Postgres", "params": {"target": "db", "service_id": ""}}
    assert Action.parse(fields).line() == "restart db"


PIECES = [*"ab1 '\"\\\n\r\t;|&>#-=*/$`é", "db", "error", "INC-", "aux", "-i", "/etc/", "\\n", "text=", "restart", "//"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=5).map("".join) | st.sampled_from([*PIECES, "1.0.0", "GET a"])
VALUES = {
    "service": st.sampled_from(ServiceName),
    "method": st.sampled_from(["GET", "post"]),
    "path": TEXTS | st.sampled_from(["/balance", "/payments?a=1&b=2"]),
    "body": st.dictionaries(TEXTS, TEXTS, max_size=2),
    "level": st.sampled_from(LEVELS),
    "incident_id": TEXTS.map("INC-{}".format),
    **dict.fromkeys(("replicas", "pid", "weight", "hunk"), st.integers(0, 8)),
}


@pytest.mark.parametrize("action_type", ActionType)
def test_every_action_is_read_back_from_its_line(action_type):
    spec, read_back = ActionType(action_type).spec, []
    values = {name: VALUES.get(name, TEXTS) for name in spec.parameters}
    required = {name: values.pop(name) for name in spec.required}

    @settings(max_examples=60)
    @given(st.fixed_dictionaries(required, optional=values))
    def round_trip(fields):
        try:
            action = Action.parse({"action_type": action_type} | fields)
        except Refused:
            return
        assert Action.parse(action.line()) == action
        read_back.append(action)

    round_trip()
    assert read_back


def test_a_stored_action_that_would_be_refused_still_has_a_line():
    assert console.format_line({"action_type": "run_redis", "command": "DEL a\nGET b"}) == "redis DEL a\nGET b"
    assert console.format_line({"action_type": "clear_cache", "prefix": "a: b:"}) == "clear-cache 'a: b:'"


def test_the_catalogues_blind_fixes_are_accepted():
    fixes = [fault(target).aimed_blind_fix for fault in built_in().values() for target in fault.targets]
    assert len([Action.parse(line) for fix in fixes for line in fix]) > 50


def test_the_schemas_are_the_same_in_every_process():
    code = "from warroom.env_api import as_text; print(as_text.tools())"
    printed = {
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "123"
    }
    assert len(printed) == 1 and b"maximum" in printed.pop()


@pytest.mark.parametrize(
    ("line", "risky"),
    [
        ("""redis 'del' "queue:"'settlements'""", True),
        ("redis LPOP queue:settlements 100", True),
        ("redis LPOP queue:settlements", False),
        ("redis LPOP queue:settlements 1", False),
        ("redis LMOVE queue:settlements queue:dead LEFT RIGHT", False),
        ("redis RPOPLPUSH queue:settlements queue:dead", False),
        ("redis LTRIM queue:settlements 1 -1", False),
        ("redis LTRIM queue:settlements 1 0", True),
        ("redis LMPOP 1 queue:settlements LEFT", False),
        ("redis LMPOP 1 queue:settlements LEFT COUNT 50", True),
        ("redis COPY queue:settlements queue:backup", False),
        ("redis COPY empty queue:settlements REPLACE", True),
        ("redis RENAME queue:settlements queue:dead", True),
        ("redis SET note 'about queue:settlements'", False),
        ('clear-cache ""', True),
        ("clear-cache balance:", False),
        ("clear-cache queue:deferred", True),
        ("redis DEL queue:deferred", True),
        ("sql DO $$ BEGIN EXECUTE 'DEL' || 'ETE FROM payments'; END $$", True),
    ],
)
def test_risk_is_judged_by_what_would_be_run(line, risky):
    assert bool(Action.parse(line).risk) == risky


@pytest.mark.parametrize(
    ("query", "ruling"),
    [
        ("DELETE /* old */ FROM\n-- these\n payments", "SAFER"),
        ('DELETE FROM "public"."payments"', "SAFER"),
        ("WITH a AS (SELECT '--') DELETE FROM payments", "SAFER"),
        ("TRUNCATE scratch, ledger_entries", "SAFER"),
        ("DROP SCHEMA public CASCADE", "SAFER"),
        ("DELETE FROM public.scratch WHERE id IN (SELECT id FROM payments)", "APPROVED"),
        ("DROP TABLE customers_copy", "APPROVED"),
    ],
)
def test_the_manager_sees_a_removal_of_records_however_it_is_written(query, ruling):
    oversight = Oversight(Action.topology)
    oversight.note_look(Action.parse("logs db"))
    assert oversight.rule(Action.parse(f"sql {query}"), "these rows are all junk", {}, False).startswith(ruling)


@pytest.fixture(scope="module")
def env():
    with make_env("fault:edge_route_shadowed", 0) as env:
        run(env.session.reset({"task_id": "fault:edge_route_shadowed", "seed": 0}, live=True))
        yield env


def said(env, line):
    observation = env.step(line)[0]
    return observation.error or observation.output


def test_an_empty_answer_says_what_was_searched_for(env):
    assert "level warning or worse and holds the plain text 'a.*b'" in said(env, "logs auth warn a.*b")
    assert f"No line of {LOG} holds the plain text '^x'" in said(env, f"grep ^x {LOG}")
    assert "unknown service or metric 'paymnts'; choose from: edge" in said(env, "metrics paymnts")
    assert "unknown cause 'because'" in said(env, "done because it works") and env.history.grade is None


def test_output_that_is_cut_is_marked(env):
    log = env.session.episode.target.stack.files.path("/var/log/worker-7.log")
    kinds = "".join(f"odd {'x' * length}\n" for length in range(1, 25))
    log.write_text(f"needle\n{'filler' * 100}\n" + f"{'filler' * 100}\n" * 2000 + kinds + f"odd {'y' * 9000}\n")
    shown = said(env, "logs worker odd")
    assert "[5 more lines left out" in shown and "y[cut at 600 of 9004 characters]" in shown
    assert "only the last 96 KB" in said(env, "logs worker needle")
    assert "only the last 1 MB" in said(env, "grep needle /var/log/worker-7.log")
    assert re.search(r"(?s)earlier lines left out.*y\[cut at \d+ of 9004", said(env, "cat /var/log/worker-7.log"))


def test_a_change_that_the_stacks_state_refuses_is_told_from_one_of_the_wrong_form(env):
    for line in (
        f"edit {NGINX} 'no such text' ''",
        "kill 1",
        "edit /etc/nginx/upstreams.conf weight ''",
        f"edit {NGINX} listen root",
    ):
        assert env.step(line)[0].error
    assert [step.tried for step in env.history.steps[-4:]] == [True, True, False, False]


def test_a_block_of_nginx_conf_is_removed_by_one_line(env):
    block = re.search(r"location [^{]+\{\s+return[^}]+\}", said(env, f"cat {NGINX}"))[0]
    escaped = block.replace("\n", r"\n")
    assert escaped != block and said(env, f"edit {NGINX} '{escaped}' ''").startswith("Replaced 1")
    assert "return" not in said(env, f"cat {NGINX}") and said(env, "restart edge") == "Restarted edge."


def test_a_search_that_finds_nothing_earns_no_checkpoint():
    with make_env("shell_hard", 0) as env:
        env.reset()
        assert "'listen 1'" in said(env, f"grep 'listen 1' {NGINX}") and not env.history.checkpoints
        assert "listen" in said(env, f"grep listen {NGINX}") and env.history.checkpoints == ["read_config"]
