"""Actions, console lines and config files: what is accepted, and that nothing else gets through."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from warroom import Action, ActionType, Refused, ServiceName
from warroom.harness.episode.perform import COMMON_HANDLERS
from warroom.harness.language.console import WORDS
from warroom.harness.targets.shop.settings import FORMATS
from warroom.harness.targets.shop.shop import Shop


def test_every_action_has_a_row_and_a_handler():
    assert sorted([*COMMON_HANDLERS, *Shop.handlers]) == sorted(ActionType)


@pytest.mark.parametrize(
    ("given_as", "line"),
    [
        ({"action_type": "INSPECT_LOGS", "target": "Postgres", "level": "WARN", "text": None}, "logs db warning"),
        ({"action_type": "restart_database"}, "restart db"),
        ({"action_type": "scale_workers", "params": {"service_id": "api_workers", "value": 3}}, "scale gateway 3"),
        ({"action_type": "tune_config", "service": "gateway", "key": "k", "value": False}, "set gateway k false"),
        ({"action_type": "declare_healthy", "root_cause": ["a", "b"]}, "done a,b"),
        ({"action_type": "console", "command": " Status  redis\r\n"}, "metrics cache"),
        ("logs auth can't connect", "logs auth 'can'\"'\"'t connect'"),
        ("sql replica select 'a  b' -- $HOME", "sql replica select 'a  b' -- $HOME"),
        ("grep -i 'no free' /var/log/db.log", "cat /var/log/db.log 'no free'"),
        ("sed 'listen 1' '' /etc/nginx/nginx.conf", "edit /etc/nginx/nginx.conf 'listen 1' ''"),
        ("kill -9 42", "kill 42"),
        ("rollback 1.2.3", "rollback 1.2.3"),
        ("restart_database", "restart db"),
        ("echo $(reboot); ls", "report '$(reboot); ls'"),
    ],
)
def test_spellings_mean_the_same_action(given_as, line):
    action = Action.parse(given_as)
    assert action.line() == line and Action.parse(line) == action


@pytest.mark.parametrize(
    ("given_as", "why"),
    [
        ({}, "action_type is missing"),
        (3, "an action is an object"),
        ({"action_type": "query_logs"}, "needs service"),
        ({"action_type": "noop", "service": "db"}, "no parameter 'service'"),
        ("scale auth 9", "replicas: Input should be less than or equal to 8"),
        ("restart auth-1", "instance of auth"),
        ("dance", "choose from: logs"),
        ("sql " + "x" * 80_000, "at most 8000"),
    ],
)
def test_a_wrong_action_names_its_cause(given_as, why):
    with pytest.raises(Refused, match=why):
        Action.parse(given_as)


json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=8)
    | st.sampled_from([*ActionType, "db"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


@given(
    st.sampled_from([*ActionType, "console"]),
    st.dictionaries(st.sampled_from([*Action.model_fields, "params"]), json_values, max_size=3),
)
def test_any_object_is_an_action_or_is_refused(name, fields):
    with contextlib.suppress(Refused):
        assert Action.parse({"action_type": name} | fields).action_type in set(ActionType)


@given(st.sampled_from(list(WORDS)), st.text("ab1 '\"\\$;\t", max_size=15))
def test_a_console_line_survives_being_written_out_again(word, rest):
    try:
        action = Action.parse(f"{word} {'db ' * (word in ('logs', 'set'))}{rest}")
    except Refused:
        return
    if not (action.query or action.command or "").startswith('"'):
        assert Action.parse(action.line()) == action


@pytest.mark.parametrize(
    ("service", "old", "new"),
    [
        ("edge", "listen 8080;", "listen 8080; access_log /tmp/x;"),
        ("edge", "listen 8080;", "listen 8080; root /;"),
        ("edge", "listen 8080;", "listen 0.0.0.0:80;"),
        ("edge", "listen 8080;", ""),
        ("edge", "http://gateway", "http://127.0.0.1:9"),
        ("edge", "include upstreams.conf;", "include /etc/passwd;"),
        ("edge", "include upstreams.conf;", ""),
        ("edge", "events", "load_module x.so; events"),
        ("edge", '""', '"a; access_log /tmp/x; b"'),
        ("cache", "maxmemory 24mb", "dir /tmp"),
        ("cache", "maxmemory 24mb", "maxmemory 0"),
        ("cache", "maxmemory 24mb", "replicaof 127.0.0.1 9"),
        ("cache", "user app", "user default"),
        ("db", "work_mem = 1MB", "archive_command = 'true'"),
        ("db", "work_mem = 1MB", "include '/etc/passwd'"),
        ("db", "1MB", "'1MB' data_directory = '/'"),
        ("payments", '"replica"', '"127.0.0.1:9"'),
        ("gateway", "retries = 1", "retries = "),
    ],
)
def test_a_config_cannot_name_a_path_a_program_or_an_address(service, old, new):
    settings = FORMATS[ServiceName(service)]
    settings.check(settings.default)
    assert old in settings.default
    with pytest.raises(Refused):
        settings.check(settings.default.replace(old, new))


@given(st.sampled_from(list(ServiceName)), st.integers(0, 400), st.text("{};#'\"\n\\ =a/", max_size=6))
def test_a_mangled_config_is_refused_or_smuggles_nothing_in(service, place, noise):
    settings = FORMATS[service]
    with contextlib.suppress(Refused):
        checked = settings.check(f"{settings.default[:place]}{noise}\ninclude /outside;\n{settings.default[place:]}")
        assert "/outside" not in str(checked)
