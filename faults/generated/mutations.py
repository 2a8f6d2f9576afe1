"""The slips that a programmer makes in a rewrite. Each function yields the wrong texts that could stand for a node.

A slip of a name or a number is made once in each place, so no two differ by that alone.
"""

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

_ALIKE = (
    ("usd_cents", "amount_cents", "fee_cents", "balance_cents", "refunded_usd_cents", "net_cents"),
    ("id", "payment_id", "subject_id", "customer_id", "merchant_id"),
    ("issued_at", "expires_at"),
)
_OTHER_ACCOUNT = {"FEES": "HOUSE", "CARDS": "HOUSE", "PAYOUTS": "FEES", "HOUSE": "FEES"}
_OTHER_WORD = {
    "card": "balance",
    "balance": "card",
    "USD": "EUR",
    "pending": "done",
    "done": "pending",
    "POST": "PUT",
    "queued": "settled",
    "settled": "queued",
    "payment": "refund",
    "refund": "payment",
    "payout": "payment",
    "captured": "authorized",
    "authorized": "captured",
    "failed": "done",
    "delivered": "pending",
}
_NEGATED = {"==": "!=", "!=": "==", "is": "is not", "is not": "is", "in": "not in", "not in": "in"}
_OTHER_FUNCTION = {"min": "max", "max": "min", "any": "all", "all": "any", "sum": "max"}


@dataclass(frozen=True)
class Site:
    """A node of a file, with what a slip needs to know of its surroundings."""

    node: ast.expr | ast.stmt
    lines: list[str]
    names: frozenset[str]
    """These names have been given a value in its function, before it."""

    def of(self, first: ast.expr | ast.stmt, last: ast.expr | ast.stmt | None = None) -> str:
        """Returns the source from the start of one node to the end of another."""
        return "".join(self.lines)[self.start(first) : self.end(last or first)]

    def start(self, node: ast.expr | ast.stmt) -> int:
        return sum(map(len, self.lines[: node.lineno - 1])) + node.col_offset

    def end(self, node: ast.expr | ast.stmt) -> int:
        return sum(map(len, self.lines[: (node.end_lineno or 1) - 1])) + (node.end_col_offset or 0)

    def with_text(self, start: int, end: int, text: str) -> str:
        """Returns the node's source, with other text between two offsets of the file."""
        source = "".join(self.lines)
        return source[self.start(self.node) : start] + text + source[end : self.end(self.node)]

    def with_operator(self, left: ast.expr, right: ast.expr, others: dict[str, str]) -> Iterator[str]:
        between = "".join(self.lines)[self.end(left) : self.start(right)]
        if (operator := between.strip(" ()")) in others:
            yield self.with_text(self.end(left), self.start(right), between.replace(operator, others[operator]))

    def swapping(self, first: ast.expr | ast.stmt, second: ast.expr | ast.stmt) -> str:
        between = "".join(self.lines)[self.end(first) : self.start(second)]
        return self.with_text(self.start(first), self.end(second), self.of(second) + between + self.of(first))

    def in_sql(self, pattern: str, replacement: str | Callable[[re.Match[str]], str]) -> Iterator[str]:
        text = self.of(self.node)
        if isinstance(self.node, ast.Constant | ast.JoinedStr) and re.search("SELECT|INSERT|UPDATE", text):
            for match in re.finditer(pattern, text):
                new = replacement(match) if callable(replacement) else match.expand(replacement)
                yield text[: match.start()] + new + text[match.end() :]


Slip = Callable[[Site], Iterator[str]]
SLIPS: dict[str, Slip] = {}
"""Each is a mechanism, and its docstring says what went wrong."""


def _slip(function: Slip) -> Slip:
    SLIPS[function.__name__] = function
    return function


def _compared(site: Site, others: dict[str, str]) -> Iterator[str]:
    if isinstance(node := site.node, ast.Compare):
        for left, right in pairwise([node.left, *node.comparators]):
            yield from site.with_operator(left, right, others)


def _alike(name: str) -> list[str]:
    return [other for group in _ALIKE if name in group for other in group if other != name]


def _number(site: Site) -> int | None:
    return site.node.value if isinstance(site.node, ast.Constant) and type(site.node.value) is int else None


@_slip
def inverted_condition(site: Site) -> Iterator[str]:
    """A condition says the opposite of what was meant."""
    yield from _compared(site, _NEGATED)
    if isinstance(site.node, ast.UnaryOp) and isinstance(site.node.op, ast.Not):
        yield site.of(site.node.operand)


@_slip
def wrong_bound(site: Site) -> Iterator[str]:
    """A comparison is wrong when both sides are equal."""
    yield from _compared(site, {"<": "<=", "<=": "<", ">": ">=", ">=": ">"})


@_slip
def reversed_comparison(site: Site) -> Iterator[str]:
    """A comparison points the wrong way."""
    yield from _compared(site, {"<": ">", "<=": ">=", ">": "<", ">=": "<="})


@_slip
def one_sided_test(site: Site) -> Iterator[str]:
    """A test for equality has become a test of one side."""
    yield from _compared(site, {"!=": ">", "==": ">="})


@_slip
def wrong_connective(site: Site) -> Iterator[str]:
    """Two conditions are joined by the wrong one of and and or."""
    if isinstance(site.node, ast.BoolOp):
        for left, right in pairwise(site.node.values):
            yield from site.with_operator(left, right, {"and": "or", "or": "and"})


@_slip
def dropped_clause(site: Site) -> Iterator[str]:
    """A condition has lost one of its parts."""
    if isinstance(site.node, ast.BoolOp):
        yield site.of(site.node.values[0], site.node.values[-2])
        yield site.of(site.node.values[1], site.node.values[-1])


@_slip
def wrong_operator(site: Site) -> Iterator[str]:
    """A sum is a difference, or the other way round."""
    if isinstance(node := site.node, ast.BinOp):
        yield from site.with_operator(node.left, node.right, {"+": "-", "-": "+", "//": "%"})
    if isinstance(node, ast.AugAssign):
        yield from site.with_operator(node.target, node.value, {"+=": "-=", "-=": "+="})


@_slip
def lost_accumulation(site: Site) -> Iterator[str]:
    """A running total is overwritten where it should grow."""
    if isinstance(node := site.node, ast.AugAssign):
        yield from site.with_operator(node.target, node.value, {"+=": "=", "-=": "="})


@_slip
def dropped_term(site: Site) -> Iterator[str]:
    """A formula has lost a term or a factor."""
    if isinstance(site.node, ast.BinOp):
        yield site.of(site.node.left)


@_slip
def dropped_sign(site: Site) -> Iterator[str]:
    """An amount has lost its minus sign."""
    if isinstance(site.node, ast.UnaryOp) and isinstance(site.node.op, ast.USub):
        yield site.of(site.node.operand)


@_slip
def wrong_rounding(site: Site) -> Iterator[str]:
    """A division rounds the wrong way."""
    if isinstance(node := site.node, ast.BinOp) and isinstance(node.op, ast.FloorDiv):
        for divided in site.with_operator(node.left, node.right, {"//": "/"}):
            yield f"round({divided})"


@_slip
def wrong_scale(site: Site) -> Iterator[str]:
    """A constant is out by a power of ten, as when two units are mixed up."""
    if (number := _number(site)) and number % 10 == 0 and not 200 <= number < 600:
        yield f"{number // 10:_}"


@_slip
def off_by_one(site: Site) -> Iterator[str]:
    """A small constant is out by one."""
    if (number := _number(site)) is not None and number < 3:
        yield str(number + 1)


@_slip
def wrong_status(site: Site) -> Iterator[str]:
    """An HTTP status is not the one that the other side expects."""
    if (number := _number(site)) and 200 <= number < 600:
        yield str({400: 201, 402: 400, 404: 403, 409: 422, 422: 409, 500: 400, 401: 403}.get(number, number + 1))


@_slip
def swapped_arguments(site: Site) -> Iterator[str]:
    """Two arguments, or two members of a tuple, have changed places."""
    node = site.node
    members = node.args if isinstance(node, ast.Call) else node.elts if isinstance(node, ast.Tuple) else []
    for first, second in pairwise(members):
        if all(re.search(r'_cents|_id\b|_bps|_ppm|payer|"id"|FEES', site.of(each)) for each in (first, second)):
            yield site.swapping(first, second)


@_slip
def wrong_variable(site: Site) -> Iterator[str]:
    """A variable stands where another of the same kind was meant."""
    if isinstance(node := site.node, ast.Name) and isinstance(node.ctx, ast.Load) and "_" in node.id:
        suffix = node.id[node.id.rindex("_") :]
        others = sorted(name for name in site.names if name != node.id and name.endswith(suffix))
        yield from ([name for name in _alike(node.id) if name in others] or others)[:1]


@_slip
def wrong_field(site: Site) -> Iterator[str]:
    """A field is read where another of the same kind was meant."""
    if isinstance(node := site.node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        for other in _alike(str(node.slice.value))[:1]:
            yield site.of(node).replace(str(node.slice.value), other)
    if isinstance(node, ast.Attribute):
        yield from [name for name in _alike(node.attr) if name in site.names][:1]


@_slip
def wrong_account(site: Site) -> Iterator[str]:
    """Money is booked to the wrong one of the shop's own accounts."""
    if isinstance(node := site.node, ast.Attribute) and node.attr in _OTHER_ACCOUNT:
        yield f"ledger.{_OTHER_ACCOUNT[node.attr]}"
    if isinstance(node, ast.Name) and node.id in ("FEES", "CARDS"):
        yield "CARDS" if node.id == "FEES" else "FEES"


@_slip
def wrong_word(site: Site) -> Iterator[str]:
    """A state, a kind or a currency is spelt as another."""
    if isinstance(node := site.node, ast.Constant) and isinstance(node.value, str) and node.value in _OTHER_WORD:
        yield f'"{_OTHER_WORD[node.value]}"'


@_slip
def flipped_flag(site: Site) -> Iterator[str]:
    """True stands for false, or false for true."""
    if isinstance(site.node, ast.Constant) and isinstance(site.node.value, bool):
        yield str(not site.node.value)


@_slip
def swapped_branches(site: Site) -> Iterator[str]:
    """The two outcomes of a choice have changed places."""
    if isinstance(site.node, ast.IfExp):
        yield site.swapping(site.node.body, site.node.orelse)


@_slip
def forgotten_case(site: Site) -> Iterator[str]:
    """Of two cases, only one is provided for."""
    if isinstance(node := site.node, ast.IfExp):
        yield from (site.of(node.body), site.of(node.orelse))
    if isinstance(node, ast.Tuple) and len(node.elts) > 1 and all(isinstance(n, ast.Constant) for n in node.elts):
        yield f"({site.of(node.elts[1], node.elts[-1])},)"


@_slip
def wrong_function(site: Site) -> Iterator[str]:
    """The least is taken for the most, or some for all."""
    if isinstance(site.node, ast.Name) and site.node.id in _OTHER_FUNCTION:
        yield _OTHER_FUNCTION[site.node.id]


@_slip
def skipped_conversion(site: Site) -> Iterator[str]:
    """A value is used as it came, where it had to be converted first."""
    if isinstance(node := site.node, ast.Call) and re.search(r"to_usd|\bkey$|^str$", site.of(node.func)):
        yield site.of(node.args[0])


@_slip
def incomplete_key(site: Site) -> Iterator[str]:
    """A key or a reference has lost a part, so different things share it."""
    if isinstance(site.node, ast.JoinedStr) and not re.search(r"[a-zA-Z] [a-zA-Z{]", text := site.of(site.node)):
        parts = list(re.finditer(r"[-: ]?\{[^{}]+\}", text))
        yield from (text[: each.start()] + text[each.end() :] for each in parts)
        if len(parts) > 2:
            yield text[: parts[0].start()] + text[parts[-1].start() :]


@_slip
def dropped_field(site: Site) -> Iterator[str]:
    """A form or a call has lost one of its fields, so a default stands in."""
    node = site.node
    values = node.values if isinstance(node, ast.Dict) else []
    if isinstance(node, ast.Call) and len(node.keywords) == 1 and node.args:
        values = [node.args[-1], node.keywords[0].value]
    for earlier, value in pairwise(values):
        yield site.with_text(site.end(earlier), site.end(value), "")


@_slip
def dropped_step(site: Site) -> Iterator[str]:
    """A step that had to be taken is missing."""
    if isinstance(site.node, ast.Expr) and not re.search(r'log\.|inc\(|^"', site.of(site.node)):
        yield ""


@_slip
def missing_await(site: Site) -> Iterator[str]:
    """A coroutine is called and never awaited, so it does nothing."""
    if isinstance(site.node, ast.Await):
        yield site.of(site.node.value)


@_slip
def dropped_guard(site: Site) -> Iterator[str]:
    """A check that turned something away is missing."""
    if isinstance(node := site.node, ast.If) and isinstance(node.body[-1], ast.Raise | ast.Continue | ast.Return):
        yield ""


@_slip
def wrong_exit(site: Site) -> Iterator[str]:
    """A loop ends where it should go on, or goes on where it should end."""
    if isinstance(site.node, ast.Continue):
        yield "break"
    if isinstance(site.node, ast.Break):
        yield "continue"


@_slip
def wrong_indentation(site: Site) -> Iterator[str]:
    """A statement has slipped out of the block that it belongs in."""
    node = site.node
    if isinstance(node, ast.If | ast.For | ast.AsyncWith) and len(node.body) > 1 and not getattr(node, "orelse", None):
        last = node.body[-1]
        yield site.with_text(site.start(last) - 4, site.end(last), site.of(last).replace("\n    ", "\n"))


@_slip
def query_lost_a_filter(site: Site) -> Iterator[str]:
    """A query has lost one of its conditions."""
    yield from site.in_sql(r"(?<=WHERE )\w+ [=>] ('\w+'|0) AND | AND \w+ [=>] ('\w+'|0)", "")
    yield from site.in_sql(r" AND (\w+ = \$\d)", r" OR \1")


@_slip
def query_wrong_comparison(site: Site) -> Iterator[str]:
    """A query compares more loosely or more strictly than was meant."""
    others = {"=": ">=", ">": ">=", "<": "<=", "<=": ">"}
    yield from site.in_sql(r"(?<= )(=|>|<|<=)(?= \$\d)", lambda match: others[match[0]])


@_slip
def query_wrong_order(site: Site) -> Iterator[str]:
    """A query takes its rows from the wrong end."""
    yield from site.in_sql(r"ORDER BY (\w+)( DESC)?", lambda match: f"ORDER BY {match[1]}{'' if match[2] else ' DESC'}")


@_slip
def query_wrong_state(site: Site) -> Iterator[str]:
    """A query names the wrong state or kind."""
    yield from site.in_sql(r"'(\w+)'", lambda match: f"'{_OTHER_WORD.get(match[1], match[1])}'")


@_slip
def query_swapped_columns(site: Site) -> Iterator[str]:
    """Two columns of a query have changed places."""
    yield from site.in_sql(r"\b(\w+_cents), (\w+_cents)\b", r"\2, \1")
    yield from site.in_sql(r"\b(\w+_id), (\w+_id)\b", r"\2, \1")


@_slip
def query_wrong_total(site: Site) -> Iterator[str]:
    """A query adds up the wrong thing."""
    yield from site.in_sql(r"sum\(-", "sum(")
    yield from site.in_sql(r"sum\(", "max(")


def _sites(tree: ast.AST, lines: list[str]) -> Iterator[Site]:
    for function in ast.walk(tree):
        if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
            nodes = list(ast.walk(function))
            inside = {id(part) for n in nodes if isinstance(n, ast.JoinedStr) for part in list(ast.walk(n))[1:]}
            given = [(n.arg, 0) for n in function.args.args]
            given += [(n.id, n.lineno) for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
            for node in nodes:
                if isinstance(node, ast.expr | ast.stmt) and id(node) not in inside:
                    yield Site(node, lines, frozenset(name for name, line in given if line < node.lineno))


def mutants(source: str, within: range) -> Iterator[tuple[str, str]]:
    """Yields each mechanism with a text of the file that has one slip in these lines, counted from 0, and compiles."""
    seen = {source}
    for site in _sites(ast.parse(source), source.splitlines(True)):
        if site.node.lineno - 1 in within and (site.node.end_lineno or 0) - 1 in within:
            head, tail = source[: site.start(site.node)], source[site.end(site.node) :]
            for mechanism, slip in SLIPS.items():
                for text in slip(site):
                    mutant = head + text + tail if text else head.rstrip(" ") + tail.partition("\n")[2]
                    if mutant not in seen and _compiles(mutant):
                        seen.add(mutant)
                        yield mechanism, mutant


def _compiles(source: str) -> bool:
    try:
        compile(source, "mutant", "exec")
    except SyntaxError:
        return False
    return True
