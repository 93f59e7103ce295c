import hashlib

from hypothesis import given, settings
from hypothesis import strategies as st

from syllabi.core import draws
from syllabi.core.draws import OpenDraws, chance


def test_chance_is_the_documented_hash():
    digest = hashlib.blake2b(b"7/42", digest_size=12).digest()
    position, seed = chance(7, 42)
    assert position == (int.from_bytes(digest[:7]) >> 3) / 2**53
    assert seed == int.from_bytes(digest[-4:])


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 12)))
def test_open_draws_behave_as_a_set(toggles):
    record, expected = OpenDraws([]), set()
    for draw_id in toggles:
        record.toggle(draw_id)
        expected ^= {draw_id}
        assert {other for other in range(-1, 14) if other in record} == expected


def test_the_record_is_two_numbers_when_no_draw_is_answered():
    record = OpenDraws([])
    for draw_id in range(1_000):
        record.toggle(draw_id)
    assert record.edges == [0, 1_000]


def test_the_record_is_bounded_and_never_closes_an_unanswered_draw(monkeypatch):
    monkeypatch.setattr(draws, "_MAX_GAPS", 5)
    record = OpenDraws([])
    for draw_id in range(100):
        record.toggle(draw_id)
        if draw_id % 2:
            record.toggle(draw_id)
    assert len(record.edges) <= 10
    assert all(draw_id in record for draw_id in range(0, 100, 2))
    assert 97 not in record
