"""PPO on three environments, and the parts of DQN."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import torchlean as tl
from torchlean import nn, optim, rl
from torchlean._extras import optional
from torchlean.examples._run import Run
from torchlean.examples._training import finish
from torchlean.nn import models
from torchlean.rl._artifacts import GridArtifact
from torchlean.rl._environment import Checked


class _Bytes(nn.Module):
    def forward(self, input: tl.Tensor) -> Any:
        return input / 255


def _agent(run: Run, make: Callable[[], Any], *ahead: nn.Module) -> tuple[rl.PPO, nn.Module, int]:
    """With its actor, and the size of an observation."""
    run.outputs("log", "export")
    environment = make()
    (size,), actions = environment.observation_space.shape, int(environment.action_space.n)
    actor = nn.Sequential(*ahead, models.Actor(size, actions, hidden_features=run.hidden))
    critic = nn.Sequential(*ahead, models.Critic(size, hidden_features=run.hidden))
    options = {name: vars(run)[name] for name in ("horizon", "epochs", "seed", "execution")}
    return rl.PPO(actor, critic, make, optim.Adam(run.lr), **options), actor, size


def _practise(run: Run, agent: rl.PPO, actor: nn.Module, size: int, goal: float = math.inf) -> None:
    log = tl.TrainLog()
    for update in range(run.updates + 1):
        if update:
            agent.update()
        if update % run.eval_every == 0 or update == run.updates:
            average = agent.evaluate(run.eval_episodes, run.eval_max_steps)
            log.record(update, avg_return=average)
            print(f"update {update}: avg_return={average:.6f}", flush=True)
            if average >= goal:
                break
    finish(run, log, actor, np.zeros((1, size), np.float32))


def ppo_cartpole(run: Run) -> None:
    _practise(run, *_agent(run, lambda: optional("gymnasium").make("CartPole-v1")), goal=475)


def ppo_pong_ram(run: Run) -> None:
    ale, gymnasium = optional("ale_py", "atari"), optional("gymnasium", "atari")
    ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)

    def make() -> Any:
        return gymnasium.make("ALE/Pong-v5", obs_type="ram")

    if not run.check_env_only:
        return _practise(run, *_agent(run, make, _Bytes()))
    environment = Checked(make())
    environment.reset(run.seed)
    memory, reward, *_ = environment.step(0)
    return print(f"environment: {len(memory)} bytes, reward={reward:.6f}")


def ppo_gridworld(run: Run) -> None:
    run.outputs("policy", "path")
    agent, actor, size = _agent(run, rl.GridWorld)
    world = rl.GridWorld()

    def behaviour() -> tuple[list[int], list[list[int]]]:
        state, _ = world.reset()
        path, arrived = [list(world.position)], False
        while not arrived and len(path) <= run.eval_max_steps:
            state, _, arrived, *_ = world.step(agent.act(state))
            path.append(list(world.position))
        print(f"greedy walk: {len(path) - 1} moves, {'at' if arrived else 'short of'} the goal")
        return [agent.act(cell) for cell in np.eye(size)], path

    policy, path = behaviour()
    _practise(run, agent, actor, size)
    new_policy, new_path = behaviour()
    notes = ["actions: 0 up, 1 down, 2 left, 3 right", f"seed={run.seed}"]
    GridArtifact("policy", world.width, world.height, policy, new_policy, notes).save(run.policy)
    GridArtifact("path", world.width, world.height, path, new_path, notes).save(run.path)
    print(f"wrote {run.policy}\nwrote {run.path}")


def dqn_replay(run: Run) -> None:
    buffer = rl.ReplayBuffer(8)
    buffer.add([0, 1], 1, 1.0, [1, 0], done=False)
    buffer.add([1, 0], 0, 0.5, [0, 1], done=True)
    states, actions, rewards, following, done = buffer.sample(4)
    print(f"stored={len(buffer)} sampled={len(states)}")

    online = tl.tensor(states) @ [[1.0, 0, 0], [0, 1, 0]] + [0.2, 1, 0.5]
    target = tl.tensor(following) @ [[0.0, 1, 0], [1, 0, 0]] + [0.1, 1.4, 0.3]
    for name, delta in (("mse", None), ("huber", 1.0)):
        loss = nn.dqn_loss(online, actions, rewards, target, done, gamma=0.9, huber_delta=delta)
        print(f"{name}={loss:.6f}")
    slow, fast, tau = tl.tensor(0.0), tl.tensor(10.0), 0.1
    print(f"soft_update={slow + tau * (fast - slow):.6f}")
