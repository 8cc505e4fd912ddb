import pytest

from replayer.proof.order import reordered


@pytest.mark.parametrize("sizes", [[2], [3], [5], [1, 1, 1], [1, 3, 1], [3, 3], [2, 1, 2], [4, 1, 7, 2]])
def test_no_test_keeps_its_place(sizes):
    tests = [(file, number) for file, size in enumerate(sizes) for number in range(size)]
    order = reordered(tests, lambda test: [test[0]], {test: place for place, test in enumerate(tests)})
    assert sorted(order) == tests
    assert all(new != old for new, old in zip(order, tests, strict=True))


def test_nor_the_place_that_it_had_among_tests_that_are_left_out():
    assert reordered(["b", "c"], lambda test: [], {"a": 0, "b": 1, "c": 2}) == ["b", "c"]
