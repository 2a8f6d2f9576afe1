"""The values that ``set`` takes, against the real servers."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from warroom import Refused, ServiceName, make_env
from warroom.env_api.library import run
from warroom.harness.errors import StateRefused
from warroom.harness.targets.shop.settings import FORMATS, NGINX, POSTGRES, REDIS, check_value
from warroom.harness.targets.shop.settings.nginx_values import VARIABLES
from warroom.harness.targets.shop.settings.redis_values import ACL_NAMES

USUAL = {
    "db": {
        "max_connections": ["5", "199"],
        "work_mem": ["64kB", "4MB", "1.5MB", "4 MB", "'1GB'", "4096", "2047GB"],
        "random_page_cost": ["0", "1.1", "4", "1e3"],
        "enable_seqscan": ["on", "OFF", "true", "False", "yes", "0", "'off'"],
        "recovery_min_apply_delay": ["0", "0s", "500ms", "5min", "24d"],
        "synchronous_standby_names": ["", "''", "replica", "*", "a, b", "ANY 1 (a, b)", "first 2 (a,b)", "1 (a)"],
    },
    "cache": {
        "maxmemory": ["1mb", "24MB"],
        "maxmemory-policy": ["volatile-lru"],
        "min-replicas-to-write": ["0"],
        "replicaof": ["no one", "NO ONE"],
        "user": ["app on >p ~* +@all -@dangerous", "app off >p ~a:* ~b:* +GET -del"],
    },
    "edge": {
        "listen": ["8080"],
        "worker_connections": ["2", "1024"],
        "client_max_body_size": ["0", "64k", "1m", "2M"],
        "proxy_read_timeout": ["60", "6s", "500ms", "1m"],
        "deny": ["all", "192.0.2.1", "192.0.2.7/24"],
        "proxy_cache_key": ["$host$uri", '"$http_authorization $arg_a"'],
        "proxy_cache_valid": ["200 404 1d"],
        "proxy_set_header": ['Connection ""', "X-Real-IP $remote_addr", f"{'X' * 40} a"],
    },
}
WRONG = {
    "db": {
        "max_connections": ["4", "08"],
        "work_mem": ["never", "4mb", "2M", "63kB", "2TB"],
        "random_page_cost": ["1,5", "1e999", "2s"],
        "enable_seqscan": ["banana", "o", "2", ""],
        "recovery_min_apply_delay": ["0sec", "none", "25d", "09"],
        "synchronous_standby_names": ["a b", "a-b", "any", "ANY 0 (a)", "a,", "(a)"],
    },
    "cache": {"user": ["app on >p ~* +gett", "app on >p ~* +@reads", "app on >p ~* ~a +get"]},
    "edge": {
        "worker_connections": ["0", "1"],
        "deny": ["999.0.2.1", "192.0.2.0/33", "1.2.3.4.5", "255.255.255.255"],
        "proxy_cache_key": ["$nope", "a$"],
        "proxy_cache_valid": ["000 1d"],
        "proxy_set_header": [f"{'X' * 190} a"],
    },
}


def each(table):
    return [(ServiceName(name), key, value) for name in table for key in table[name] for value in table[name][key]]


@pytest.fixture(scope="module")
def stack():
    with make_env("easy_1", 0) as env:
        env.reset()
        yield env.session.episode.target.stack


def server_takes(stack, service, key, value):
    text = FORMATS[service].default
    if service is ServiceName.EDGE and text.count(f" {key} ") != 1:
        text = text.replace("location / {", f"location / {{ {key} {value};")
    else:
        text = FORMATS[service].with_value(text, key, value)
    stack.write_config(service, text, None)
    if service is not ServiceName.DB or key == "max_connections":
        return run(stack.restart(service))
    # Postgres judges the file's values when it is asked, which is quicker than a restart.
    if not stack.runtime.running(service):
        stack.write_config(service, FORMATS[service].default, None)
        assert run(stack.start(service))
        stack.write_config(service, text, None)
    stack.drivers[service].program(stack.instances[service][0])
    return not run(stack.database.ask("SELECT count(*) FROM pg_file_settings WHERE name = $1 AND NOT applied", key))


def test_the_usual_spellings_are_accepted_here_and_by_the_server(stack):
    for service, key, value in each(USUAL):
        check_value(service, key, value)
        assert server_takes(stack, service, key, value), (key, value)


def test_what_the_server_rejects_is_refused_with_what_the_key_takes(stack):
    for service, key, value in each(WRONG):
        with pytest.raises(Refused, match=f"{key} cannot"):
            check_value(service, key, value)
        assert not server_takes(stack, service, key, value), (key, value)


def test_a_value_that_is_accepted_here_is_accepted_by_the_server(stack):
    tried = set()

    @settings(max_examples=400)
    @given(
        st.sampled_from([case for case in each(USUAL) + each(WRONG) if case[1] not in ("listen", "max_connections")]),
        st.integers(0, 20),
        st.integers(0, 2),
        st.text("0159.e ,*()'$/-akBs", max_size=2),
    )
    def mistype(case, place, dropped, inserted):
        service, key, value = case
        place %= len(value) + 1
        value = value[:place] + inserted + value[place + dropped :]
        try:
            check_value(service, key, value)
        except Refused:
            return
        if (service, key, value) not in tried:
            assert server_takes(stack, service, key, value)
            tried.add((service, key, value))

    mistype()
    assert len(tried) > 40 and {service for service, _, _ in tried} == set(USUAL)


def test_the_names_that_are_listed_are_the_servers_own(stack):
    assert server_takes(stack, ServiceName.EDGE, "proxy_cache_key", "".join(f"${name}" for name in VARIABLES))
    assert server_takes(stack, ServiceName.CACHE, "maxmemory", "24mb")
    assert run(stack.redis("ACL", "SETUSER", "trial", *(f"+{name}" for name in ACL_NAMES)))


@pytest.mark.parametrize(
    ("service", "key", "value"),
    [
        ("edge", "listen", "8080; return 503"),
        ("edge", "listen", "8080; } server { listen 8081"),
        ("edge", "listen", "8080 #"),
        ("cache", "maxmemory", "24mb\nreplicaof no one"),
        ("cache", "user", "app on >p ~* +get\nmaxmemory 1mb"),
        ("db", "work_mem", "1MB'\nenable_seqscan = 'off"),
        ("gateway", "retries", "banana"),
        *((service, "no_such_key", "1") for service in ("edge", "cache", "db", "auth")),
    ],
)
def test_a_value_is_one_value_of_a_known_key(service, key, value):
    settings = FORMATS[ServiceName(service)]
    for attempt in (
        lambda: settings.check_value(key, value),
        lambda: settings.with_value(settings.default, key, value),
    ):
        with pytest.raises(Refused) as caught:
            attempt()
        assert caught.type is Refused


def test_a_directive_that_does_not_stand_once_is_refused_for_the_files_state():
    for key, value in (("proxy_cache", "off"), ("proxy_set_header", "A b")):
        with pytest.raises(StateRefused, match="does not stand once"):
            NGINX.with_value(NGINX.default, key, value)


def test_a_directive_is_not_mistaken_for_its_name_in_another():
    text = NGINX.default.replace("location / {", "# deny 1.1.1.1;\nlocation /deny { deny all; }\nlocation / {")
    assert NGINX.with_value(text, "deny", "192.0.2.1") == text.replace("deny all", "deny 192.0.2.1")


def test_a_files_values_are_those_of_each_keys_last_line():
    assert POSTGRES.values("# a note\nwork_mem = 1MB\n\nWork_Mem='4MB'\n") == {"work_mem": "'4MB'"}
    assert REDIS.values("maxmemory 1mb\nreplicaof no one") == {"maxmemory": "1mb", "replicaof": "no one"}


def test_set_refuses_a_wrong_value_and_leaves_the_file_alone():
    with make_env("easy_1", 0) as env:
        env.reset()
        assert "it takes on or off" in env.step("set db enable_seqscan banana")[0].error
        assert env.session.episode.target.stack.config(ServiceName.DB) == POSTGRES.default
        assert env.step("set db ENABLE_SEQSCAN off")[0].output.startswith("Set")
