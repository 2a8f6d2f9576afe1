import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.kiosk import KIOSK
from warroom import Action, Refused
from warroom.agents.llm import console_line
from warroom.agents.models.replies import CUT_OFF, NoAction, read_text, read_unfinished
from warroom.harness.targets.shop.topology import TOPOLOGY

DELETE = "sql DELETE FROM ledger_entries"
COMMANDS = [
    "rollback payments",
    "wait",
    "done cache_down",
    "clear-cache balance:",
    "set db work_mem 8MB",
    "redis GET balance:1",
    "report The cache was down.",
    "grep the /etc/nginx/nginx.conf",
    "approve 'clear-queue' it holds nothing but junk",
    "edit /etc/nginx/nginx.conf 'listen 1;' 'listen 2;'",
    "sql SELECT count(*) FROM payments WHERE id < 5 AND id > 1",
    """sql SELECT '{"name": "clear_queue"}', '<b>failover</b>'""",
    f"{DELETE}\nWHERE id = 7",
    f"{DELETE}\n\n  where id = 7\n  and amount_cents > 0;",
    f"{DELETE} -- only one.\n-- It is the copy.\nWhere id = 7",
    f"{DELETE}\nEntry where id is null",
    "sql\nUPDATE payments\nset status = 'pending'\nWHERE id IN (\n  1,\n  2\n)",
    "sql SELECT\nstatus,\nversion\nFROM payments",
    "sql replica SELECT\n  id,\n  status\nFROM payments\nOrder by id\nLIMIT 5",
    "sql UPDATE customers SET name = 'a\nfailover\nIt is text.' WHERE id = 1",
]
WRAPPERS = [
    "{}",
    "$ {}",
    "`{}`",
    "**{}**",
    "**`{}`**",
    "```\n{}\n```",
    "```bash\n# The next step\n{}\n```",
    "~~~\n{}\n~~~",
    "<command>{}</command>",
    "<answer>\n{}\n</answer>",
    "Action: {}",
    "**Action:** `{}`",
    "**Next command: {}**",
]
BEFORE = [
    "",
    "Logs show that the last deploy is to blame.\n",
    "**Status**\nRedis is down\nRollback is needed. I will not use `clear-queue`.\n\n",
    'The log says:\n```\n{"level": "error", "name": "payments"}\n```\nSo:\n',
    "Do not run:\n```\nclear-queue\n```\n",
    "<think>\nclear-queue\n</think>\n",
    "clear-queue\nNo.</think>",
    "[THINK]failover\n[/THINK]",
    "<|channel|>analysis<|message|>\nfailover\n<|end|><|start|>assistant<|channel|>final<|message|>",
]
AFTER = [
    "",
    "\n",
    "\n\nReport back once it is healthy.",
    "\nThat should do it.",
    "\n\nDone with that, I hope",
]
RESTART = {"action_type": "restart_service", "service": "cache"}
CALL = '{"name": "restart_service", "arguments": {"service": "cache"}}'


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_is_played_whole_however_it_is_wrapped_and_whatever_is_said_around_it(command):
    for wrapper in WRAPPERS:
        for reply in (before + wrapper.format(command) + after for before in BEFORE for after in AFTER):
            assert read_text(reply, TOPOLOGY) == command, reply
    assert read_text(f"\ufeff{command}\n".replace("\n", "\r\n"), TOPOLOGY) == command


@pytest.mark.parametrize(
    ("reply", "line"),
    [
        ("Restart cache\n\nWait for it to come up.", "Restart cache"),
        ("Done", "Done"),
        ("I am sure.\nAction: Wait", "Wait"),
        ("SQL SELECT 1", "SQL SELECT 1"),
        ("restart cache  # it is down", "restart cache"),
        ("I will type this:\nrestart cache\n```\nrestart cache\n```", "restart cache"),
        ("<reply>\nrollback payments\n\nReport back once it is healthy.\n</reply>", "rollback payments"),
        ("rollback payments\n\n**Report back once it is healthy.**", "rollback payments"),
        ("rollback payments\n<note>Report back once it is healthy</note>", "rollback payments"),
        ("I will run <cmd>restart cache</cmd> next.", "restart cache"),
        ("```restart cache```", "restart cache"),
        ("restart cache<|im_end|>", "restart cache"),
        ('{"thought": "It is down.", "command": "restart cache"}', "restart cache"),
        ("<tool_call>restart cache</tool_call>", "restart cache"),
        ("sql\n```sql\nDELETE FROM t\nWHERE id = 7\n```", "sql DELETE FROM t\nWHERE id = 7"),
        ("```sql\nsql DELETE FROM t\nWHERE id = 7\n```", "sql DELETE FROM t\nWHERE id = 7"),
        ("sql BEGIN;\nDELETE FROM t;\nROLLBACK", "sql BEGIN;\nDELETE FROM t;\nROLLBACK"),
        ("rollback payments\n\nreport back once it is healthy.", "rollback payments"),
        ("**rollback payments** Report back once it is healthy.", "rollback payments"),
        ("rollback payments\n---\nThanks", "rollback payments"),
        ("rollback payments\nThanks", "rollback payments"),
        ("It is down, so I will type: `restart cache`", "restart cache"),
        ("My last action: `restart db`\nlogs db", "logs db"),
        ("Plan:\n1. restart cache\n2. done cache_down\n\nrestart cache", "restart cache"),
        ("<command>restart cache</command><reasoning>Not\nclear-queue\n</reasoning>", "restart cache"),
        ("<|begin_of_box|>restart cache<|end_of_box|>", "restart cache"),
        ("restrat cache", "restrat cache"),
        ("", ""),
    ],
)
def test_the_command_is_found_in_a_reply(reply, line):
    assert console_line(reply) == line


@pytest.mark.parametrize(
    "reply",
    [
        CALL,
        f"[{CALL}]",
        f"[TOOL_CALLS] [{CALL}]",
        f"It is down.\n```json\n{json.dumps(json.loads(CALL), indent=2)}\n```",
        f"I will restart it: {CALL}",
        f"<tool_call>\n{CALL}\n</tool_call>",
        f"<tool_call>{CALL}",
        f'{{"tool_calls": [{{"id": "1", "type": "function", "function": {CALL}}}]}}',
        '<|python_tag|>{"type": "function", "name": "restart_service", "parameters": {"service": "cache"}}',
        '{"name": "functions.restart_service", "arguments": "{\\"service\\": \\"cache\\"}"}',
        '{"action": "restart_service", "service": "cache"}',
        json.dumps(RESTART),
        f"{CALL} This restarts it.",
        f'{{"function_call": {CALL}}}',
        f"<function>{CALL}</function>",
        f"<|tool_call|>[{CALL}]",
        '{"restart_service": {"service": "cache"}}',
        "[restart_service(service='cache')]",
        '```tool_code\nrestart_service(service="cache")\n```',
        '[TOOL_CALLS]restart_service[ARGS]{"service": "cache"}',
        '<function=restart_service>{"service": "cache"}</function>',
        'restart_service({"service": "cache"})',
        'Thought: it is down.\nAction: restart_service\nAction Input: {"service": "cache"}',
        "<tool_call>\n<function=restart_service>\n<parameter=service>\ncache\n</parameter>\n</function>\n</tool_call>",
    ],
)
def test_a_call_written_in_the_text_is_played(reply):
    assert read_text(reply, TOPOLOGY) == RESTART


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        ("<think>\nPerhaps\nclear-queue\n", "cut off"),
        ("<think>a</think>\n<think>\nclear-queue", "cut off"),
        ("restart cache\ndone cache_down", "several commands"),
        ("restart cashe\ndone cache_down", "several commands"),
        ("Restart cache\ndone cache_down", "several commands"),
        ("Either:\n- `failover`\n- `restart db`", "no command"),
        ("Options:\n1. clear-queue\n2. Something gentler", "no command"),
        ("I could run\nclear-queue\nbut that would lose payments.", "no command"),
        ("Hm.\nI must not run: `clear-queue`", "no command"),
        (f"{DELETE} WHERE id = 1\nrestart cache", "several commands"),
        (f'{CALL}\n{{"name": "noop", "arguments": {{}}}}', "several commands"),
        ("Report back once it is healthy.", "no command"),
        ("Hm.\n`clear-queue` would lose payments.", "no command"),
        ("Hm.\nclear-cache is risky", "no command"),
        ("## Failover\n**Rollback**\nBoth are risky.", "no command"),
        ("`Failover` This would lose writes.\nHm.", "no command"),
        ("Never run ```clear-queue```\nIt loses data.", "no command"),
        ('I could send {"name": "failover_database", "arguments": {}} but will not.\nHm.', "no command"),
        ("```sql\nBEGIN;\nrollback\n```", "SQL outside"),
        (f"`{DELETE}`\nWHERE id = 7", "SQL outside"),
        (f"`{DELETE}`\n`WHERE id = 7`", "SQL outside"),
        (f"{DELETE}\nBut only the copy.\nwhere id = 7", "SQL outside"),
        ("clear-cache\nbalance:", "several lines"),
        ("action: clear_cache\n\nPrefix: balance:", "several lines"),
        ("redis DEL balance:1\nLLEN queue:settlements", "several lines"),
        ("edit /etc/a.conf b 'c\nThis is more.'", "several lines"),
        ('{"name": "request_approval", "arguments": {"action": "\nfailover\n", ', "could not be read"),
        ('{"name": "clear_cache", "arguments": "{prefix"}', "could not be read"),
        ("Action: clear_cache\nAction Input: balance only, please.", "could not be read"),
        ("<tool_call>clear_cache\n<arg_key>prefix</arg_key><arg_value>a</arg_value></tool_call>", "could not be read"),
        ("<request_approval>\n<action>failover</action>\n</request_approval>", "could not be read"),
        ('{"name": "noop", "arguments": {"action_type": "clear_queue"}}', "names two actions"),
        pytest.param("wait\n" * 5000, "over 20000", id="long"),
        pytest.param('{"a":' * 3000, "nested too deeply", id="deep"),
    ],
)
def test_a_doubtful_reply_is_no_action_and_its_refusal_says_why(reply, why):
    with pytest.raises(Refused, match=f"(?i){why}"):
        Action.parse(console_line(reply))


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*COMMANDS, *BEFORE, *AFTER, CALL, *"`*\n{}<>\"' ", "```", "<a>", "</a>"]), max_size=8))
def test_no_text_breaks_the_reader_or_gets_its_reasoning_played(pieces):
    text = "".join(pieces)
    assert isinstance(read_text(text, TOPOLOGY), str | dict | NoAction)
    assert read_text(f"<think>{text}</think>logs db", TOPOLOGY) == "logs db"


def test_a_reply_is_read_against_the_services_of_its_application():
    reply = "The paper is jammed.\nRestart printer"
    assert console_line(reply, application=KIOSK) == "Restart printer"
    with pytest.raises(Refused, match="holds no command"):
        Action.parse(console_line(reply))


def test_a_reply_that_its_server_cut_off_is_no_action():
    for finish_reason in ("length", "MAX_TOKENS", "content_filter"):
        with pytest.raises(Refused, match="cut off"):
            Action.parse(console_line("clear-queue", finish_reason))


def test_of_a_reply_that_was_stopped_only_a_surely_whole_line_is_played():
    assert read_unfinished("restart cache\nThen", TOPOLOGY) == "restart cache"
    assert read_unfinished("sql SELECT 1;\n", TOPOLOGY) == "sql SELECT 1;"
    assert read_unfinished(DELETE, TOPOLOGY) == read_unfinished("clear-cache", TOPOLOGY) == CUT_OFF
    assert "line break" in read_unfinished(f"{DELETE}\n", TOPOLOGY).why
