"""A user's agent is tested exactly as it was trained."""

import contextlib
import pickle
import random
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from conftest import in_process
from gymnasium import wrappers
from toys import Doors, Gauge, Lamp, Parrot, Treadmill

import gengrad
from gengrad.studies import launching
from gengrad.studies.own import Code

# Trained at an offset of 50, a threshold scores 8, 6 and 4 as the offset moves by 0, 0.5 and 1.
OFFSETS, FALL = [50, 50.5, 51], pytest.approx([8, 6, 4], abs=0.6)
MYOPIC = {"hidden": [16], "gamma": 0, "rate": 0.01}  # a gauge has no future to look to


def study(make_env, values, train=None, policies=None, **settings):
    settings |= {"values": values} | ({} if policies else {"seeds": 1})
    return launching._own(Code.of(make_env, train, policies), {}, settings)


def scores(*arguments, **settings):
    """Return [trained, tested] for the first seed."""
    own = study(*arguments, **settings)
    data = {name: np.array(x) for name, x in in_process(own).items() if "weights" not in name}
    return own.summarise(data)["returns"][0]


def above_zero(seen):
    return int(np.ravel(seen)[-1] > 0)


def wander(env, steps=800):
    env.reset()
    for _ in range(steps):
        outcome = env.step(env.action_space.sample())
        if np.ndim(outcome[2]) == 0 and outcome[2]:
            env.reset()
    return env


def normalised(offset):
    return wrappers.NormalizeObservation(Gauge(offset))


def in_make_env(env):
    wander(env)
    return above_zero


def in_several_copies(make_env):
    make_env()
    wander(gym.vector.SyncVectorEnv([make_env] * 3))
    return above_zero


def added_by_train(env):
    wander(wrappers.FrameStackObservation(wrappers.NormalizeObservation(env), 2))
    return above_zero


def added_to_a_vector(make_env):
    wander(wrappers.vector.NormalizeObservation(gym.vector.SyncVectorEnv([make_env] * 2)))
    return above_zero


def built_by_train_itself(stimulus):
    wander(normalised(stimulus))
    return above_zero


def in_other_processes(make_env):
    makers = [lambda: wrappers.NormalizeObservation(make_env())] * 2
    wander(gym.vector.AsyncVectorEnv(makers)).close()
    return above_zero


class Centred(gym.ObservationWrapper):
    """A running normaliser of the user's own."""

    def __init__(self, env):
        super().__init__(env)
        self.total, self.count = 0.0, 0

    def observation(self, seen):
        self.total, self.count = self.total + seen, self.count + 1
        return seen - self.total / self.count


class Shifted(gym.Wrapper):
    """It changes the observations, though its type does not say so."""

    def reset(self, **options):
        seen, info = self.env.reset(**options)
        return seen - 50, info

    def step(self, action):
        seen, *rest = self.env.step(action)
        return seen - 50, *rest


def applied_by_the_policy_itself(env):
    mean = wander(wrappers.NormalizeObservation(env)).obs_rms.mean.copy()
    return lambda seen: above_zero(seen - mean)


@pytest.mark.parametrize(
    ("make_env", "train"),
    [
        (normalised, in_make_env),
        (normalised, in_several_copies),
        (Gauge, added_by_train),
        (Gauge, built_by_train_itself),
        (Gauge, in_other_processes),
        (lambda offset: Centred(Gauge(offset)), in_make_env),
        (Gauge, lambda env: wander(Centred(env)) and above_zero),
        (Gauge, lambda env: wander(Shifted(env)) and above_zero),
        (Gauge, added_to_a_vector),
        (Gauge, applied_by_the_policy_itself),
    ],
)
def test_the_statistics_of_training_are_held_fixed(make_env, train):
    assert scores(make_env, OFFSETS, train, episodes=60)[0] == FALL


def test_gengrads_own_dqn_is_tested_behind_its_statistics_too():
    found = scores(normalised, [50, 51], steps=500, episodes=40, learner=MYOPIC)
    assert found.diagonal().min() > 7.3 and max(found[0, 1], found[1, 0]) < 4.6


def test_a_ready_policy_behind_a_fresh_normaliser_is_refused_until_its_state_is_supplied():
    with pytest.raises(ValueError, match=r"statistics .* are unknown: give \(policy"):
        scores(normalised, OFFSETS, policies=[above_zero] * 3)
    trained = wander(normalised(50))
    assert scores(normalised, OFFSETS, policies=[(above_zero, trained)] * 3, episodes=60)[0] == FALL

    def frozen(offset):
        env = normalised(offset)
        env.obs_rms.mean[:], env.update_running_mean = 50, False
        return env

    assert scores(frozen, OFFSETS, policies=[above_zero] * 3, episodes=60)[0] == FALL


def test_returns_are_the_tasks_own():
    def make_env(prize):
        return wrappers.ClipReward(wrappers.NormalizeReward(Gauge(prize=prize)), -1, 1)

    found = in_process(study(make_env, [3, 20], policies=[above_zero] * 2))
    assert found["returns"][0][0].tolist() == [24, 160]
    assert np.mean(found["chance"][1]) == pytest.approx(80, abs=20)


def test_a_wrapper_that_changes_the_task_in_training_stays_out_of_the_test():
    class Randomised(gym.Wrapper):
        def reset(self, **options):
            self.unwrapped.offset = 0
            return self.env.reset(**options)

    def train(env):
        wander(wrappers.TimeLimit(Randomised(env), 3), 9)
        return above_zero

    found = in_process(study(Gauge, [0, 1], train, episodes=60))
    assert found["returns"][0][0] == pytest.approx([8, 4], abs=0.45)
    assert found["left_out"][0] == ["Randomised"]


class Remembers:
    def reset(self):
        self.word = None

    def __call__(self, seen):
        self.word = above_zero(seen) if self.word is None else self.word
        return self.word


class Predicts:
    def predict(self, seen, state=None, episode_start=None, deterministic=False):
        state = above_zero(seen) if episode_start[0] else state
        return np.array(state), state


class Recurrent(torch.nn.Module):
    def forward(self, x, state=None):
        state = x if state is None else state + x
        return torch.cat([-state, state], dim=1), state


def with_state(seen, state):
    word = above_zero(seen) if state is None else state
    return word, word


@pytest.mark.parametrize("policy", [Remembers(), Predicts(), Recurrent(), with_state])
def test_memory_lasts_for_one_episode(policy):
    assert (scores(Parrot, [1, 2], policies=[policy] * 2) == 1).all()


def test_masks_reach_a_function_and_a_module():
    policies = [lambda seen, action_masks: action_masks.argmax(), torch.nn.Linear(1, 3)]
    assert scores(Doors, [1, 2], policies=policies).tolist() == [[1, 2], [1, 2]]


def test_a_torch_module_is_greedy_unless_it_is_sampled():
    net = torch.nn.Sequential(
        torch.nn.Flatten(), torch.nn.Dropout(0.5), torch.nn.Linear(1, 2, False)
    )
    net[2].weight.data = torch.tensor([[0.0], [1.0]])

    def make_env(prize):
        return Gauge(prize=prize, first=5)

    assert scores(make_env, [1, 2], policies=[net] * 2)[0].tolist() == [8, 16]
    sampled = scores(make_env, [1, 2], policies=[net] * 2, sample=True, episodes=150)
    assert sampled[0, 0] == pytest.approx(8 * np.log((1 + np.e) / 2), abs=0.3)  # the mean sigmoid
    with pytest.raises(ValueError, match="no hold on a plain function"):
        scores(Gauge, [1, 2], policies=[above_zero] * 2, sample=True)


@pytest.mark.parametrize("agent", ["dqn", "ppo"])
def test_actions_may_start_anywhere(agent):
    if agent == "ppo":
        pytest.importorskip("stable_baselines3")
    settings = (
        {"steps": 3000, "learner": {"learning_rate": 0.01}} if agent == "ppo" else {"steps": 500}
    )
    assert scores(lambda x: Gauge(x, first=-7), [0, 0.1], agent=agent, **settings)[0, 0] > 7


@pytest.mark.parametrize(
    ("shape", "dtype", "channels"),
    [
        ((3, 40, 44), np.uint8, 3),
        ((40, 44), np.uint8, 1),
        ((2, 40, 44, 3), np.uint8, 6),
        ((1, 40, 44), np.float32, 1),
    ],
)
def test_any_image_gets_a_convolutional_network_that_learns(shape, dtype, channels):
    own = study(lambda glow: Lamp(glow, shape, dtype), [1, 0.9], steps=130, episodes=10)
    assert own.config.conv and own.sizes().inputs == (40, 44, channels)
    assert in_process(own)["returns"][0][0][0] == 1


def test_each_environment_handed_to_train_has_its_own_seed():
    firsts = []

    def train(env, make_env):
        firsts.extend(each.reset()[0].item() for each in (env, make_env(), make_env()))
        with contextlib.closing(gym.vector.AsyncVectorEnv([make_env] * 2)) as far:
            firsts.extend(far.reset()[0].ravel())
        return above_zero

    scores(lambda prize: Gauge(prize=prize), [1, 2], train)
    assert len(set(firsts)) == 10


def test_a_task_keeps_its_own_limit_and_one_with_none_gets_a_settable_one():
    def run(make_env, **settings):
        own = study(make_env, [1, 2], policies=[lambda seen: 0] * 2, episodes=1, **settings)
        data = {name: np.array(x) for name, x in in_process(own).items()}
        result = own.summarise(data)
        return result["returns"][0, 0, 0], result["episodes_cut"], " ".join(result["notes"])

    assert run(Treadmill)[:2] == (1000, 4)
    assert "4 of 4 test episodes were cut at the limit of 30" in run(Treadmill, episode_limit=30)[2]
    assert run(lambda pay: Treadmill(pay, laps=1500))[:2] == (1500, 0)
    assert run(lambda pay: wrappers.TimeLimit(Treadmill(pay), 1200))[:2] == (1200, 0)
    with pytest.raises(ValueError, match="keeps its own limit of 50"):
        run(lambda pay: wrappers.TimeLimit(Treadmill(pay), 50), episode_limit=99)


DRAWS = {
    "numpy": lambda: np.random.uniform(-1, 1),  # noqa: NPY002
    "random": lambda: random.uniform(-1, 1),
    "torch": lambda: 2 * torch.rand(()).item() - 1,
    "unseeded": lambda: np.random.default_rng().uniform(-1, 1),
}


def careless(draw, offset=0):
    class Careless(Gauge):
        def read(self):
            self.level = draw()
            return np.float32([self.level + self.offset])

    return Careless(offset)


@pytest.mark.parametrize("name", DRAWS)
def test_a_task_that_ignores_its_seed_repeats_and_cannot_pass_for_a_stimulus(name):
    with pytest.raises(ValueError, match="changes nothing"):
        scores(lambda unused: careless(DRAWS[name]), [1, 2], policies=[above_zero] * 2)
    own = study(lambda x: careless(DRAWS[name], x), [0.5, 0.7], policies=[above_zero] * 2)
    np.testing.assert_equal(in_process(own), in_process(own))
    assert not own.can_pause()


def test_a_task_that_cannot_be_seeded_is_refused():
    with pytest.raises(ValueError, match="does not repeat"):
        scores(lambda x: careless(random.SystemRandom().random, x), [1, 2], steps=300)


def test_stimuli_that_share_state_are_never_alive_together():
    class Shared(Gauge):
        def __init__(self, offset):
            super().__init__()
            del self.offset
            Shared.offset = offset

    found = scores(Shared, [0, 1, 2, 3], steps=500, learner=MYOPIC)
    assert found.diagonal().min() > 7


class OldReset(Gauge):
    def reset(self):
        return super().reset()[0]


class OldStep(Gauge):
    def step(self, action):
        return super().step(action)[:4]


@pytest.mark.parametrize(
    ("make_env", "cause"),
    [
        (OldReset, "old Gym API"),
        (lambda x: wrappers.TimeLimit(OldStep(x), 9), "old Gym API"),
        (lambda x: gym.make_vec("CartPole-v1", 2), "one environment, not the vector"),
        (lambda x: None, "must return a Gymnasium environment"),
    ],
)
def test_a_task_of_another_kind_gets_one_line(make_env, cause):
    with pytest.raises(gengrad.InputError, match=cause):
        scores(make_env, [1, 2], policies=[above_zero] * 2)


# Stable-Baselines3's own evaluation is the independent answer. It is played on fixed episodes.


class Fixed(gym.Wrapper):
    """Every episode is the same one, so that two evaluations must agree exactly."""

    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=3)


@pytest.fixture
def sb3():
    return pytest.importorskip("stable_baselines3")


def cartpole(length):
    return Fixed(gengrad.simulators.varied("CartPole-v1", "length", length))


def pendulum(gravity):
    return Fixed(gym.make("Pendulum-v1", g=gravity))


def evaluate(model, env, evaluation=None):
    from stable_baselines3.common.evaluation import evaluate_policy

    return (evaluation or evaluate_policy)(model, env, n_eval_episodes=2, warn=False)[0]


@pytest.mark.parametrize(
    "name", ["PPO", "A2C", "DQN", "SAC", "TD3", "RecurrentPPO", "QRDQN", "TRPO", "TQC"]
)
def test_a_model_and_its_file_score_as_evaluate_policy_does(sb3, name):
    algorithm = getattr(sb3, name, None) or getattr(pytest.importorskip("sb3_contrib"), name)
    make_env = pendulum if name in ("SAC", "TD3", "TQC") else cartpole
    model = algorithm("MlpLstmPolicy" if "Recurrent" in name else "MlpPolicy", make_env(1), seed=1)
    model.save("model")
    wanted = [evaluate(model, make_env(value)) for value in (1, 3)]
    found = scores(make_env, [1, 3], policies=[model, "model.zip"], episodes=2)
    np.testing.assert_allclose(found, [wanted, wanted], rtol=1e-4)
    assert type(gengrad.simulators.policies.load_sb3(Path("model"))) is algorithm


def test_a_maskable_model_scores_as_its_own_evaluation_does(sb3):
    contrib = pytest.importorskip("sb3_contrib")
    from sb3_contrib.common.maskable.evaluation import evaluate_policy

    model = contrib.MaskablePPO("MlpPolicy", Doors(), seed=0)
    wanted = [evaluate(model, Doors(prize), evaluate_policy) for prize in (1, 2)]
    assert scores(Doors, [1, 2], policies=[model] * 2)[0].tolist() == wanted == [1, 2]


def test_a_recurrent_model_keeps_its_memory(sb3):
    contrib = pytest.importorskip("sb3_contrib")
    network = {"lstm_hidden_size": 8, "net_arch": []}
    model = contrib.RecurrentPPO(
        "MlpLstmPolicy", Parrot(), 0.02, 64, 64, 3, seed=0, policy_kwargs=network
    ).learn(500)
    assert evaluate(model, Parrot()) == scores(Parrot, [1, 2], policies=[model] * 2).min() == 1


def test_a_model_is_tested_behind_its_vector_wrappers(sb3):
    from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

    def stacked(make_env, copies):
        return VecFrameStack(DummyVecEnv([make_env] * copies), 3)

    models = []

    def train(make_env):
        env = VecNormalize(stacked(make_env, 2))
        models.append(sb3.PPO("MlpPolicy", env, 0.01, 128, seed=0).learn(256))
        return models[-1]

    trained = scores(cartpole, [0.5, 2], train, episodes=2)[0]
    model = models[0]
    model.save("model")
    model.get_vec_normalize_env().save("stats.pkl")
    wanted = []
    for length in 0.5, 2:
        env = VecNormalize.load("stats.pkl", stacked(lambda x=length: cartpole(x), 1))
        env.training = env.norm_reward = False
        wanted.append(evaluate(model, env))
    assert trained.tolist() == wanted and wanted[0] != wanted[1]
    ready = study(cartpole, [0.5, 2], policies=[model, ("model.zip", env)], episodes=2)
    sent = pickle.loads(gengrad.sweep.program.pack(ready))
    assert np.array(in_process(sent)["returns"])[:, 0].tolist() == [wanted, wanted]
    with pytest.raises(ValueError, match="trained behind VecNormalize"):
        scores(cartpole, [0.5, 2], policies=["model.zip"] * 2)
    with pytest.raises(ValueError, match=r"takes observations of shape \(12,\)"):
        scores(cartpole, [0.5, 2], policies=[("model.zip", None)] * 2)


def test_a_saved_model_goes_with_its_saved_normaliser(sb3):
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    env = VecNormalize(DummyVecEnv([lambda: Gauge(50)]), norm_reward=False)
    sb3.PPO("MlpPolicy", env, 0.02, 256, gamma=0, seed=0).learn(1000).save("model")
    env.save("stats.pkl")
    found = scores(Gauge, OFFSETS, policies=[("model.zip", "stats.pkl")] * 3, episodes=60)
    assert found[0] == pytest.approx([8, 6, 4], abs=0.7)


def test_a_function_may_close_over_a_model_and_its_normaliser(sb3):
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    env = VecNormalize(DummyVecEnv([lambda: Gauge(50)]))
    env.obs_rms.mean[:] = 50
    policies = [lambda seen: above_zero(env.normalize_obs(seen))] * 3
    assert gengrad.run(Gauge, values=OFFSETS, policies=policies, episodes=60).returns[0, 0] == FALL


def test_a_sampled_model_scores_as_evaluate_policy_samples_it(sb3):
    model = sb3.PPO("MlpPolicy", Gauge(), seed=0)  # untrained, so its chances are about even
    greedy = scores(Gauge, [0, 0.1], policies=[model] * 2, episodes=100)[0, 0]
    sampled = scores(Gauge, [0, 0.1], policies=[model] * 2, episodes=100, sample=True)[0, 0]
    assert greedy in (0, 8) and sampled == pytest.approx(4, abs=0.5)


def test_a_chance_level_is_found_as_the_floor():
    def train(stimulus, seed):
        rng = np.random.default_rng(seed)

        def policy(seen):
            offset = np.round(seen[0] / 3) * 3
            knows = rng.random() < np.exp(-abs(offset - stimulus) / 5)
            return int(seen[0] > offset) if knows else int(rng.integers(2))

        return policy

    found = gengrad.run(Gauge, values=range(0, 22, 3), train=train, seeds=2, episodes=100)
    assert found.shape == "exponential" and found.floor == pytest.approx(4, abs=0.2)
    assert "of greedy return" in found.verdict
