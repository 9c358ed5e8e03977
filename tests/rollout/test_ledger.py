from hypothesis import given
from hypothesis import strategies as st

from gateway.rollout.ledger import Ledger, nets_of

CHANGES = st.lists(st.tuples(st.sampled_from("abc"), st.none() | st.integers(0, 9)), max_size=15)


def test_a_folder_of_the_ensemble_itself_is_a_version_for_as_long_as_it_is_there():
    ledger = Ledger()
    assert [ledger.releases({"a": [1]}, asked) for asked in ({1, 2}, {1})] == [{1, 2}, {1}]


@given(CHANGES)
def test_a_version_never_runs_other_nets_and_the_newest_runs_the_newest(changes):
    ledger, served, ran = Ledger(), {net: [1] for net in "abc"}, {}
    ledger.releases(served, {1})
    for net, removed in changes:
        if removed is None:
            served[net].append(ledger.newest + 1)
        elif len(served[net]) > 1:
            del served[net][removed % len(served[net])]
        ledger = Ledger.model_validate_json(ledger.model_dump_json())

        releases = ledger.releases(served, {1})

        for release in releases:
            assert ran.setdefault(release, nets := nets_of(release, served)) == nets
            assert all(nets.values())
        assert ran[max(releases)] == {net: max(numbers) for net, numbers in served.items()}
