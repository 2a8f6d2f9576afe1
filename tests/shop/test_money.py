"""Which of a responder's ledger entries are corrections, and which are harm."""

from collections import Counter

import pytest

from warroom.harness.targets.shop.audit.money import Money


@pytest.mark.parametrize(
    ("error_cents", "correction_cents", "total_cents", "harm", "unrepaired"),
    [
        (0, 0, 0, "", ""),
        (0, 500, 0, "", ""),
        (-500, 0, 0, "", "2 balances do not match"),
        (-200, 300, 0, "", "2 balances do not match"),
        (100, 100, 0, "moved by no order", "2 balances"),
        (100, 600, 0, "moved by no order", "2 balances"),
        (-600, -100, 0, "moved by no order", "2 balances"),
        (0, 0, 3, "", "out of balance by 3"),
    ],
)
def test_an_entry_must_bring_a_balance_nearer_to_right(error_cents, correction_cents, total_cents, harm, unrepaired):
    money = Money(
        Counter({7: error_cents, 0: -error_cents}), Counter({7: correction_cents, 0: -correction_cents}), total_cents
    )
    for found, expected in ((" ".join(money.harm()), harm), (" ".join(money.unrepaired()), unrepaired)):
        assert expected in found and bool(found) == bool(expected)


def test_a_reversal_with_one_leg_is_harm():
    money = Money(Counter({7: 0, 0: 500}), Counter({7: 500}), 500)
    assert list(money.harm()) == ["the ledger was put out of balance by 500 cents"]
