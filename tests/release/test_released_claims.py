"""Of the certificates that 0.1.0 gave, those for true claims replay and the others are rejected."""

import numpy as np
import pytest
from released_claims import FALSE, FOLDER, GRAPHS, TRUE, near_its_maximum

import torchlean as tl


@pytest.mark.parametrize("name", GRAPHS)
def test_a_true_claim_about_a_model_replays(name):
    (path,) = FOLDER.glob(f"{name}.*.cert.gz")
    limit = path.name.removeprefix(f"{name}.").removesuffix(".cert.gz")
    network, claim, _ = near_its_maximum(GRAPHS[name](), limit)
    outcome = tl.check(network, claim, path)
    assert outcome, outcome.reason


@pytest.mark.parametrize("name", TRUE | FALSE)
def test_a_claim_replays_exactly_if_it_is_true(name):
    network, claim, _ = (TRUE | FALSE)[name]()
    outcome = tl.check(network, claim, FOLDER / f"{name}.cert.gz")
    assert outcome.accepted == (name in TRUE), outcome.reason
    assert "another" not in outcome.reason or name == "false-nearest"


def test_lean_accepts_a_true_one(lean):
    network, claim, _ = TRUE["literals-in-a-box"]()
    assert tl.check(network, claim, FOLDER / "literals-in-a-box.cert.gz", lean=True)


def test_ranges_number_the_nodes_as_they_did():
    network, certificate = GRAPHS["open-clip"](), tl.load(FOLDER / "open-clip.ranges.gz")
    assert certificate.check(network)
    assert certificate.replay(network, np.zeros(6, "f4"))
    renewed = tl.numerical_certificate(network, [-1] * 6, [1] * 6)
    assert renewed.check(network)
    np.testing.assert_equal(
        renewed.ranges[network.outputs[0]], certificate.ranges[max(certificate.ranges)]
    )
