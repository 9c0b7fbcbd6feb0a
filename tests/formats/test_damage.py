"""A damaged file is read, or refused with an InputError. `make fuzz` looks harder."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from readers import READERS, damaged


@pytest.mark.parametrize("name", READERS)
def test_the_undamaged_samples_are_accepted(name, tmp_path):
    assert all(READERS[name].try_on(sample, tmp_path) for sample in READERS[name].samples)


@pytest.mark.parametrize("name", READERS)
def test_nothing_but_an_input_error_comes_out(name, tmp_path):
    reader, accepted = READERS[name], set()

    @given(st.sampled_from(reader.samples), st.randoms(use_true_random=True))
    def damage(sample, random):
        accepted.add(reader.try_on(damaged(sample, random), tmp_path))

    damage()
    assert False in accepted
