"""A damaged file is read, or refused with an InputError. `make fuzz` looks harder."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from readers import READERS

TOKEN = re.compile(rb'-?[\d.]+(?:e-?\d+)?|[A-Za-z_]\w*|"[^"\\]*"|.', re.DOTALL)
AWKWARD = (
    *(b"", b"0", b"-1", b"1", b"2147483647", b"9" * 400, b"1e999", b"1e-999", b"NaN", b"null"),
    *(b"true", b"[]", b"{}", b'""', b"[[1]]", b"()", b"\x00", b"\xff\xff\xff\xff\x07", b"\x7f"),
)


@pytest.mark.parametrize("name", READERS)
def test_the_undamaged_samples_are_accepted(name, tmp_path):
    assert all(READERS[name].try_on(sample, tmp_path) for sample in READERS[name].samples)


@pytest.mark.parametrize("name", READERS)
def test_nothing_but_an_input_error_comes_out(name, tmp_path):
    reader, accepted = READERS[name], set()

    @given(st.sampled_from(reader.samples), st.randoms(use_true_random=True))
    def damage(sample, random):
        tokens = TOKEN.findall(sample)
        for _ in range(random.randint(1, 2)):
            tokens[random.randrange(len(tokens))] = random.choice(random.choice([AWKWARD, tokens]))
        accepted.add(reader.try_on(b"".join(tokens), tmp_path))

    damage()
    assert False in accepted
