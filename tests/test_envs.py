import dataclasses

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from minigrid.core.constants import COLORS
from minigrid.core.grid import Grid
from minigrid.core.world_object import Goal
from minigrid.envs import EmptyEnv

from gengrad import envs, simulators


def real_room(size, state):
    goals, agent, facing = state
    env = EmptyEnv(size=size)
    env.reset(seed=0)
    env.grid.set(size - 2, size - 2, None)
    for cell, name in zip(goals, ["purple", "blue"]):
        env.grid.set(*cell, Goal(name))
    env.agent_pos, env.agent_dir = agent, facing
    return env


@pytest.mark.parametrize("pixels", [False, True])
@pytest.mark.parametrize(
    ("size", "paints"), [(6, [(255, 128, 0)]), (8, [(13, 200, 77)]), (5, [(1, 2, 3), (250, 9, 99)])]
)
def test_a_room_replays_real_minigrid(monkeypatch, size, paints, pixels):
    decoy = ((0, 0, 255),) * len(paints)
    table = simulators.room(size, (decoy, tuple(paints)), pixels, (1.0,) * len(paints))
    monkeypatch.setattr(Grid, "tile_cache", {})
    for name, paint in zip(["purple", "blue"], paints):
        monkeypatch.setitem(COLORS, name, np.array(paint))
    ours, rng, endings = gym.make(simulators.ROOM).unwrapped, np.random.default_rng(0), set()
    ours.table = dataclasses.replace(table, view=table.view[1:])
    for episode in range(8):
        seen, _ = ours.reset(seed=episode)
        real, over = (
            real_room(size, simulators.rooms.room_states(size, len(paints))[ours.state]),
            False,
        )
        while not over:
            frame = real.get_frame(tile_size=8, agent_pov=True)
            tiles = (frame.reshape(7, 8, 7, 8, 3).mean((1, 3)).ravel() - 96) / 128
            np.testing.assert_allclose(seen, frame if pixels else tiles, atol=1e-5)
            action = rng.integers(
                3 if episode else 2
            )  # the first episode only turns, and times out
            seen, *outcome, _ = ours.step(action)
            assert outcome == pytest.approx(list(real.step(action)[1:4]))
            over = any(outcome[1:])
        endings.add(tuple(outcome[1:]))
    assert {(True, False), (False, True)} <= endings


def test_exact_returns_are_the_mean_of_real_episodes_from_every_start():
    table = simulators.room(5, ((envs.colour(0),),))
    policy = np.random.default_rng(1).choice(3, len(table.frames), p=[0.3, 0.1, 0.6])
    index, total = {state: s for s, state in enumerate(simulators.rooms.room_states(5))}, 0
    for state in index:
        real, outcome = real_room(5, state), [0, False, False]
        while not any(outcome[1:]):
            s = index[state[0], real.agent_pos, real.agent_dir]
            outcome = real.step(policy[table.view[0, s]])[1:4]
        total += outcome[0]
    assert total > 0
    assert table.returns(policy[None]).item() == pytest.approx(total / len(index))


def test_a_colour_changes_the_goal_tile_and_nothing_else():
    table = simulators.room(6, ((envs.colour(120, 100),), (envs.colour(120, 40),)))
    changed = (table.frames[table.view[0]] != table.frames[table.view[1]]).any(-1).sum((1, 2))
    assert set(changed) == {0, 1}


@pytest.mark.parametrize("obs", ["tiles", "pixels"])
def test_the_room_is_a_valid_registered_task(obs):
    check_env(gym.make("gengrad/Room-v0", hue=30, size=5, obs=obs).unwrapped)


def test_a_mixture_draws_its_stimulus_by_episode():
    from gengrad.simulators.mixtures import Mixture, Redrawn

    choices = np.array([[0.2, 0.9], [1.0, 2.0]])
    poles = Redrawn(envs.CartPoles(choices[:, 0], 3, np.random.default_rng(0)), choices)
    drawn = []
    for _ in range(600):
        before = poles.batch.stimuli
        ended = poles.step(np.ones((2, 3), int)).ended
        assert (poles.batch.stimuli == before)[~ended].all()
        drawn += poles.batch.stimuli[0][ended[0]].tolist()
    assert set(drawn) == {0.2, 0.9} and 0.35 < drawn.count(0.2) / len(drawn) < 0.65

    members = [simulators.varied("CartPole-v1", "length", x) for x in (1, 2)]
    env = Mixture([gym.wrappers.NormalizeObservation(member) for member in members])
    lengths = [env.reset(seed=seed % 40) and env.unwrapped.length for seed in range(80)]
    assert lengths[:40] == lengths[40:] and 10 < lengths[:40].count(1) < 30
    assert env.members[1].obs_rms.count == pytest.approx(80, abs=0.01)


@pytest.mark.parametrize("name", ["model.body_mass[2]", "model.body('pole').mass"])
def test_a_mujoco_mass_takes_effect(name):
    pytest.importorskip("mujoco")
    from gengrad.simulators import parameters

    stock = gym.make("InvertedPendulum-v5")
    heavy = simulators.varied("InvertedPendulum-v5", name, 50.0)
    assert parameters.stock("InvertedPendulum-v5", name) == stock.unwrapped.model.body_mass[2] < 10
    speeds = []
    for env in stock, heavy:
        env.reset(seed=0)
        env.unwrapped.set_state(np.array([0, 0.15]), np.zeros(2))
        speeds.append(abs(env.step([0.0])[0][2]))  # a heavier pole, falling, pushes the cart harder
    model = heavy.unwrapped.model
    assert (
        model.body_subtreemass[0] == pytest.approx(model.body_mass.sum())
        and model.body_mass[2] == 50
    )
    assert speeds[1] > 2 * speeds[0]


def test_a_parameter_whose_owner_is_rebuilt_at_each_reset_holds():
    pytest.importorskip("Box2D")
    env = simulators.varied("LunarLander-v3", "lander.linearDamping", 2.0)
    for seed in range(2):
        env.reset(seed=seed)
        assert env.unwrapped.lander.linearDamping == 2


@pytest.mark.parametrize(
    ("name", "cause"),
    [("state[9]", "there is no"), ("a b", "is no name"), ("np_random.nope", "no argument or attr")],
)
def test_a_wrong_path_is_refused(name, cause):
    with pytest.raises(ValueError, match=cause):
        simulators.varied("CartPole-v1", name, 1)


@pytest.mark.parametrize("length", [0.2, 0.5, 2.4])
def test_cartpoles_follow_gymnasium_step_for_step(length):
    rng = np.random.default_rng(0)
    ours, real = envs.CartPoles(np.array([1.0, length]), 1, rng), gym.make("CartPole-v1").unwrapped
    real.length, real.polemass_length, falls = length, 0.1 * length, 0
    for _ in range(400):
        if ours.age[1, 0] == 0:
            real.reset()
            real.state = ours.state[1, 0].copy()
        action = rng.integers(2, size=(2, 1))
        step, (after, reward, fell, *_) = ours.step(action), real.step(int(action[1, 0]))
        np.testing.assert_allclose(step.after[1, 0], after, atol=1e-6)
        assert (step.reward[1, 0], step.terminated[1, 0]) == (reward, fell)
        falls += fell
    assert falls > 3


def test_a_time_out_ends_without_terminating_and_shows_the_true_last_state():
    batch = envs.CartPoles(np.array([0.5]), 1, np.random.default_rng(0), limit=2)
    step = [batch.step(np.ones((1, 1), int)) for _ in range(2)][-1]
    assert step.ended.all() and not step.terminated.any()
    assert step.after[0, 0, 1] > 0.3 and abs(batch.observation).max() <= 0.05
