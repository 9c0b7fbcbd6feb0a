"""Reinforcement learning with discrete actions, on environments with Gymnasium's interface."""

from torchlean.rl._gridworld import GridWorld
from torchlean.rl._ppo import PPO
from torchlean.rl._replay import ReplayBuffer

__all__ = ["PPO", "GridWorld", "ReplayBuffer"]
