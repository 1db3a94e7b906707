"""The action-generalization gap."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from .. import envs
from ..sweep import Array, Cell, Data, Job, Outputs, Settings, Study, split
from .training import _agent, _choose_learner, _replay_bytes, _training

ZHOU_DQN: Settings = {
    "steps": 10_000, "hidden": [256, 256], "batch": 16, "double": True, "warmup": 500,
    "target_every": 1, "target_share": 0.005,
}  # fmt: skip
ACTION_SETS = {"duplicate": envs.duplicate, "noop": envs.no_ops, "random": envs.random_actions}


class Duplicate(Study):
    """Row 0 is the baseline. Then each condition has a row for each variant."""

    name, cost, kind = "duplicate", "2 min", "actions"
    question = "How far does DQN fall behind an oracle as actions are copied?"
    variants: tuple[str, ...] = "dqn", "oracle", "learned"
    laptop: Settings = {
        "env": "Pendulum-v1", "copies": [5, 15, 50], "seeds": 8, "steps": None, "agent": "dqn",
        "actions": "duplicate", "shuffle": False, "similarity": None, "episodes": 10,
        "learner": {}, "device": "cpu",
    }  # fmt: skip
    paper: Settings = {"seeds": 30}

    def conditions(self, s: Settings) -> list[dict[str, Any]]:
        return [{"copies": copies, "label": f"{copies}x"} for copies in s["copies"]]

    def rows(self, s: Settings) -> list[str]:
        return [
            "baseline",
            *(f"{c['label']} {v}" for c in self.conditions(s) for v in self.variants),
        ]

    def jobs(self, s: Settings) -> list[list[Cell]]:
        most = 1024 if s["agent"] == "tabular" else 4  # more networks would overflow the cache
        rows = reversed(range(len(self.rows(s))))  # the slowest first
        return [job for row in rows for job in split([row], s["seeds"], most)]

    def complete(self, s: Settings) -> None:
        if s["agent"] == "ppo":
            raise ValueError("the oracle is a Q-learning update: use --agent dqn or tabular")
        lander, paper = s["env"].startswith("LunarLander"), s["preset"] == "paper"
        learner = ZHOU_DQN | {
            "steps": (20_000 if "Pendulum" in s["env"] else 50_000) if paper else 10_000
        }
        if lander:
            learner |= {"steps": 300_000 if paper else 100_000, "rate": 1e-4, "replay": 250_000}
            learner |= {"warmup": 5000, "explore_for": 25_000}
        if s["agent"] == "tabular":
            learner = {
                "steps": 20_000,
                "gamma": 0.95,
                "rate": 0.2,
                "epsilon": 0.1,
                "explore_share": 0.3,
            }
        _choose_learner(s, learner)
        batch = self.batch(s, None, (1, 1), np.random.default_rng(0))
        if s["agent"] == "tabular" and not batch.observations:
            raise ValueError(
                f"--agent tabular needs a finite task, such as --env FrozenLake-v1, not {s['env']}"
            )
        if batch.observation.ndim > 3:
            raise ValueError(f"{s['env']} is seen in pixels: for Atari, use the atari study")
        if (count := batch.actions * max(s["copies"])) > 1000:
            raise ValueError(f"an action set may hold 1,000 actions, not {count:,}")
        if s["similarity"] is not None:
            from ..agents import check_similarity
            from ..law.readers import read_matrix

            if len(self.conditions(s)) > 1 or s["shuffle"]:
                raise ValueError("your own K fits one action set: give one condition, unshuffled")
            k = s["similarity"]
            s["similarity"] = (
                read_matrix(k).values[0] if isinstance(k, str | Path) else np.array(k, float)
            )
            check_similarity(s["similarity"], 1, count)

    def task(self, s: Settings, shape: tuple[int, int], rng: Generator) -> envs.Batch:
        from .. import simulators

        if s["env"] == "Pendulum-v1":
            return envs.Pendulums(shape, rng)
        if limit := {"CartPole-v0": 200, "CartPole-v1": 500}.get(s["env"]):
            return envs.CartPoles(np.full(shape[0], 0.5), shape[1], rng, limit)
        if s["agent"] == "tabular":
            return envs.MDPs(simulators.finite(simulators.make(s["env"])), shape, rng)

        def make() -> Any:
            env = simulators.make(s["env"])
            discrete = hasattr(env.action_space, "n")
            return simulators.for_network(env if discrete else simulators.DiscreteActions(env))

        return simulators.Gyms([[make() for _ in range(shape[1])] for _ in range(shape[0])], rng)

    def batch(
        self, s: Settings, condition: Any, shape: tuple[int, int], rng: Generator
    ) -> envs.Enlarged:
        """Return the task under a condition's action set, or under its own if that is None."""
        task = self.task(s, shape, rng)
        actions = ACTION_SETS[s["actions"]](task.actions, condition["copies"] if condition else 1)
        return self.ordered(s, task, actions, rng)

    def ordered(
        self, s: Settings, task: envs.Batch, actions: envs.ActionSet, rng: Generator
    ) -> envs.Enlarged:
        order = np.random.default_rng(s["seed"])  # one for all, so that heat maps can be averaged
        return envs.Enlarged(task, actions.shuffled(order) if s["shuffle"] else actions, rng)

    def needs(self, s: Settings) -> tuple[float, float]:
        return 4 * _replay_bytes(s, self.task(s, (1, 1), np.random.default_rng(0)).observation), 0

    def checks(self, s: Settings) -> int:
        return 20

    def similarity(self, s: Settings, condition: Any, batch: Any) -> Array:
        return batch.action_set.similarity if s["similarity"] is None else np.array(s["similarity"])

    def test(self, s: Settings, condition: Any, agent: Any, rng: Generator) -> Array:
        batch = self.batch(s, condition, (len(agent.weights), s["episodes"]), rng)
        return envs.play(agent.act, batch)[0]

    def work(self, s: Settings, job: Job) -> Outputs:
        from ..agents import coupling, g_score

        index, variant = divmod(job.rows[0] - 1, len(self.variants))
        condition, name = (
            (self.conditions(s)[index], self.variants[variant]) if index >= 0 else (None, "")
        )
        batch = self.batch(s, condition, (len(job.rows), s["learner"].get("copies", 1)), job.rng(0))
        k = self.similarity(s, condition, batch) if condition else np.eye(batch.actions)
        learner = s | {"learner": s["learner"] | {"discover": name == "learned"}}
        agent = _agent(learner, batch, job, k if name == "oracle" else None)
        for step in _training(agent, batch, job, self.checks(s), share=0.99):
            job.record(step, self.test(s, condition, agent, job.rng(2 + step)).mean(1))
        outputs = agent.saved()
        if name == "oracle":
            outputs["similarity"] = np.tile(k, (len(job.rows), 1, 1))
        if name == "learned":
            outputs["estimate"] = np.array(agent.similarity.tolist(), np.float32)
        if name == "dqn" and s["agent"] == "dqn" and not agent.config.conv:
            latest = np.arange(agent.replay.count - min(len(agent.replay), 100), agent.replay.count)
            seen = (
                agent.tensor(agent.replay.before[:, latest % agent.replay.slots, 0]).cpu().numpy()
            )
            layers = zip(*(layer.cpu().numpy() for layer in agent.online.layers))
            outputs["coupling"] = np.array(list(map(coupling, layers, seen)), np.float32)
            outputs["g_score"] = np.array([g_score(m, k) for m in outputs["coupling"]])
        return outputs

    def summarise(self, s: Settings, data: Data) -> dict[str, Any]:
        from ..law import action_gap, mean_interval

        conditions = self.conditions(s)
        for index, condition in enumerate(conditions):
            rows = {
                name: 1 + index * len(self.variants) + i for i, name in enumerate(self.variants)
            }
            curves = {name: data["curve"][row] for name, row in ({"baseline": 0} | rows).items()}
            steps = data["steps"][0][0]
            condition |= {"steps": steps, "curves": curves} | action_gap(steps, curves)
            condition["similarity"] = data["similarity"][rows["oracle"]][0]
            for key, name in ("estimate", "learned"), ("coupling", "dqn"):
                condition[key] = (
                    data[key][rows[name]].mean(0, dtype=float).round(3) if key in data else None
                )
            scores = data["g_score"][rows["dqn"]] if "g_score" in data else [np.nan]
            condition["g_score"], condition["g_score_ci"] = mean_interval(scores)
        notes = ["One seed gives no intervals."] if s["seeds"] == 1 else []
        if any(None in c["steps_to_threshold"].values() for c in conditions):
            notes.append("Steps to the threshold are null where the mean curve never reached it.")
        if "estimate" in data and any(c["closed"] is None for c in conditions):
            notes.append("The share of the gap that is closed is null where there is no clear gap.")
        if any(np.isnan(c["g_score"]) for c in conditions):
            notes.append("The g-score needs a dense network, and both alike and unalike actions.")
        clear = [
            f"{c['label']} (gap {c['gap']:.2f})"
            for c in conditions
            if c["gap_ci"] and c["gap_ci"][0] > 0
        ]
        who = "DQN" if s["agent"] == "dqn" else "Q-learning"
        verdict = (
            f"{who} clearly trails the oracle at {', '.join(clear)}."
            if clear
            else f"These seeds show no clear lead of the oracle over {who}."
        )
        return {"conditions": conditions, "notes": notes, "verdict": verdict}


class SemiDuplicate(Duplicate):
    name = "semi-duplicate"
    question = "Does DQN fall behind when the copies are weaker than the original?"
    laptop = Duplicate.laptop | {"values": [0.2, 0.5, 0.8], "copies": [5]}
    del laptop["actions"]

    def conditions(self, s: Settings) -> list[dict[str, Any]]:
        sizes = {n: f" {n}x" * (len(s["copies"]) > 1) for n in s["copies"]}
        return [
            {"copies": n, "h": h, "label": f"h={h}{size}"}
            for n, size in sizes.items()
            for h in s["values"]
        ]

    def complete(self, s: Settings) -> None:
        if s["env"] != "Pendulum-v1" or s["agent"] != "dqn":
            raise ValueError("semi-duplicate weakens Pendulum-v1's torque, and takes --agent dqn")
        if not all(isinstance(h, int | float) and 0 < h <= 1 for h in s["values"]):
            raise ValueError("semi-duplicate's values are strengths h, above 0 and at most 1")
        super().complete(s)

    def batch(
        self, s: Settings, condition: Any, shape: tuple[int, int], rng: Generator
    ) -> envs.Enlarged:
        actions, strengths = (
            envs.semi_duplicate(condition["h"], condition["copies"])
            if condition
            else (envs.duplicate(3, 1), np.array([-1, 0, 1]))
        )
        return self.ordered(s, envs.Pendulums(shape, rng, 2 * strengths), actions, rng)


ATARI_RATES = {
    "Breakout": 1e-5,
    "BeamRider": 1e-5,
    "SpaceInvaders": 1e-5,
    "MsPacman": 3e-5,
    "Pong": 3e-5,
}


class Atari(Duplicate):
    name, cost = "atari", "18 min"
    question = "How much do duplicate, unused and idle actions cost DQN on Atari?"
    variants, libraries = ("dqn", "oracle"), ("ale-py",)
    laptop: Settings = {
        "env": "Breakout", "sets": ["duplicate"], "copies": [5], "seeds": 1, "steps": None,
        "episodes": 10, "agent": "dqn", "learner": {}, "device": "cpu",
    }  # fmt: skip
    paper: Settings = {"sets": ["duplicate", "full", "noop"], "seeds": 5}

    def conditions(self, s: Settings) -> list[dict[str, Any]]:
        sizes = {"duplicate": s["copies"], "noop": [s["no_ops"]], "full": [None]}
        return [
            {"set": name, "copies": n, "label": name + f" {n}x" * bool(n)}
            for name in s["sets"]
            for n in sizes[name]
        ]

    def jobs(self, s: Settings) -> list[list[Cell]]:
        return Study.jobs(self, s)

    def complete(self, s: Settings) -> None:
        from .. import simulators

        if s["agent"] != "dqn":
            raise ValueError("atari takes --agent dqn")
        s["env"] = re.sub(r"^ALE/|(NoFrameskip)?-v\d$", "", s["env"])
        s["no_ops"] = s["copies"][0] if s["sets"] == ["noop"] else 3
        simulators.atari(s["env"]).close()
        nature = {"conv": [[32, 8, 4], [64, 4, 2], [64, 3, 1]], "hidden": [512], "batch": 32}
        nature |= {"double": True, "replay": 100_000, "epsilon": 0.02}
        if s["preset"] == "paper":
            rest = {"steps": 10**7, "rate": ATARI_RATES.get(s["env"], 1e-4), "warmup": 10_000}
            rest |= {"target_every": 1000, "explore_for": 10**6}
        else:
            rest = {
                "steps": 80_000,
                "rate": 2e-4,
                "warmup": 2000,
                "learn_every": 4,
                "lookahead": 10,
            }
            rest |= {"target_every": 250, "explore_share": 0.1, "double": False}
        _choose_learner(s, nature | rest)

    def needs(self, s: Settings) -> tuple[float, float]:
        return 1.05 * 84 * 84 * self.span(s) * s["learner"].get("copies", 1) + 1e8, 7e6

    def span(self, s: Settings) -> int:
        return min(s["learner"]["replay"] // s["learner"].get("copies", 1), s["steps"])

    def checks(self, s: Settings) -> int:
        return min(max(s["steps"] // 20_000, 2), 200)

    def batch(
        self,
        s: Settings,
        condition: Any,
        shape: tuple[int, int],
        rng: Generator,
        test: bool = False,
    ) -> Any:
        from .. import agents, simulators

        name, copies = (condition["set"], condition["copies"] or 1) if condition else ("", 1)
        games = simulators.Gyms(
            [[simulators.atari(s["env"], name == "full") for _ in range(shape[1])]], rng
        )
        frames = agents.Frames(
            games if test else simulators.Lives(games), 4, 0 if test else self.span(s), s["device"]
        )
        return envs.Enlarged(
            frames, ACTION_SETS.get(name, envs.duplicate)(games.actions, copies), rng
        )

    def similarity(self, s: Settings, condition: Any, batch: Any) -> Array:
        from ..simulators import emulator_similarity

        full = condition["set"] == "full"
        return emulator_similarity(s["env"]) if full else batch.action_set.similarity

    def test(self, s: Settings, condition: Any, agent: Any, rng: Generator) -> Array:
        batch = self.batch(s, condition, (1, s["episodes"]), rng, test=True)
        act = agent.seeing(batch).act

        def policy(seen: Array) -> Array:
            random = rng.integers(batch.actions, size=batch.shape)
            if not agent.updates:  # so the first point of a curve is a random policy's score
                return random
            return np.where(rng.random(batch.shape) < 0.02, random, act(seen))

        return envs.play(policy, batch)[0]
