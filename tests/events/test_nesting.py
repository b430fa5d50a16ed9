"""The limit on nesting is the same for every reader, whatever else the data holds."""

import msgpack
from hypothesis import given
from hypothesis import strategies as st

from tephra_events.encoding.nesting import deeper_than

SCALARS = st.one_of(
    st.none(),
    st.floats(),
    st.integers(-(2**63), 2**64 - 1),
    st.text(),
    st.integers(0, 70_000).map(lambda size: b"\x91" * size),
    st.builds(msgpack.ExtType, st.just(1), st.binary(max_size=20)),
)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=20) | st.dictionaries(st.text(), inner))


def depth(value):
    if type(value) not in (list, dict):
        return 0
    return 1 + max(map(depth, value.values() if isinstance(value, dict) else value), default=0)


@given(VALUES, st.integers(0, 4))
def test_the_depth_is_that_of_the_decoded_value(value, most):
    assert deeper_than(msgpack.packb(value), most) == (depth(value) > most)
