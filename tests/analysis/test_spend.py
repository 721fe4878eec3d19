"""Adding up model requests."""

import pytest

from skill_evals.analysis.spend import add_spends, total_spend
from skill_evals.records import Call, Tokens, now


def call(tokens: int | None, cost: float | None) -> Call:
    counted = None if tokens is None else Tokens(input=tokens, output=0, cache_read=0, cache_write=0)
    return Call(at=now(), command="run", role="agent", skill="tea", tokens=counted, cost_usd=cost)


@pytest.mark.parametrize(
    ("requests", "whole", "known"),
    [
        ([], (0, 0), (0, 0)),
        ([(10, 0.1), (20, 0.2)], (30, 0.3), (30, 0.3)),
        ([(10, 0), (20, 0)], (30, 0), (30, 0)),
        ([(10, 0.1), (20, None)], (30, None), (30, 0.1)),
        ([(10, 0.1), (None, 0.2)], (None, 0.3), (10, 0.3)),
    ],
)
def test_an_unknown_part_makes_the_total_unknown_however_it_is_added_up(requests, whole, known):
    calls = [call(*request) for request in requests]
    total = total_spend(calls)
    assert (total.tokens, total.cost_usd) == whole
    assert (total.known_tokens, total.priced_cost_usd) == known
    assert add_spends([total_spend(calls[:1]), total_spend(calls[1:])]) == total
