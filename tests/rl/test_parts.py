import numpy as np
import pytest

import torchlean as tl
from torchlean import rl
from torchlean.rl._environment import Checked
from torchlean.rl._ppo import advantages


def test_advantages_stop_at_an_episodes_end():
    found = advantages(np.array([1.0, 2, 4, 8]), np.array([False, True, False, False]), 0.5)
    assert found.tolist() == [2, 2, 8, 8]


def test_the_grids_rewards():
    world = Checked(rl.GridWorld(2, 2))
    assert world.reset().tolist() == [1, 0, 0, 0]
    steps = [world.step(action) for action in (0, 3, 2, 1, 3)]
    assert [reward for _, reward, _, _ in steps] == pytest.approx([-0.05, 0.95, -1.05, 0.95, 1])
    assert [ended for _, _, ended, _ in steps] == [False] * 4 + [True]


@pytest.mark.parametrize(
    ("observation", "reward"),
    [([2, 0], 0), ([np.nan, 0], 0), ([0], 0), ([0, 0], 1.5), ([0, 0], np.nan)],
)
def test_a_broken_contract_is_an_error(observation, reward):
    world = rl.GridWorld(1, 2)
    world.step = lambda _: (observation, reward, False, False, {})
    with pytest.raises(tl.InputError):
        Checked(world).step(0)


def test_the_buffer_keeps_the_latest():
    buffer = rl.ReplayBuffer(2)
    with pytest.raises(tl.InputError, match="empty"):
        buffer.sample(1)
    for action in range(3):
        buffer.add([action], action, 0, [0], False)
    assert buffer.sample(3)[1].tolist() == [1, 2, 1]
    assert set(buffer.sample(50, np.random.default_rng(0))[1]) == {1, 2}
