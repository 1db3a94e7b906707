"""Studies in MiniGrid's empty room."""

from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from .. import envs
from ..sweep import Array, Cell, Data, Job, Outputs, Settings, Study, split
from .gradient import PPO, Gradient
from .training import _agent, _by_method, _choose_learner, _label, _training


class Hue(Gradient):
    name, cost = "hue", "10 s"
    question = "How far does reaching a goal carry over to goals of other hues?"
    stimulus, limits = "hue", (-360, 720)
    laptop = Gradient.laptop | {
        "values": list(range(0, 121, 15)),
        "period": 360,
        "size": 6,
        "obs": "tiles",
    }
    del laptop["episodes"]
    paper: Settings = {"agent": "ppo", "obs": "pixels"}

    def paint(self, value: float) -> envs.Colour:
        return envs.colour(value)

    def table(self, s: Settings) -> envs.Table:
        colours = tuple((self.paint(value),) for value in s["values"])
        return envs.room(s["size"], colours, pixels=s["obs"] == "pixels")

    def learners(self, s: Settings) -> dict[str, Settings]:
        more = max(1, (s["size"] - 2) ** 2 / 16)  # a larger floor takes longer to learn
        dqn: Settings = {
            "steps": round(3000 * more), "copies": 8, "gamma": 0.9, "rate": 2e-3, "warmup": 20,
            "final_rate": 1e-4, "target_every": 40, "epsilon": 0.1, "explore_share": 0.2,
        }  # fmt: skip
        if s["obs"] == "pixels":
            dqn |= {"conv": [[8, 8, 8], [16, 3, 1]], "hidden": [64]}
            dqn |= {"steps": round(2000 * more), "batch": 32}
        tabular = {
            "steps": round(60_000 * more**2), "gamma": 0.9, "rate": 0.2, "final_rate": 0.0,
            "epsilon": 0.3, "explore_share": 0.3,
        }  # fmt: skip
        rate = 1e-3 if s["obs"] == "tiles" else 3e-4
        ppo = PPO | {"steps": round(40_000 * more), "gamma": 0.9, "learning_rate": rate}
        return {"dqn": dqn, "tabular": tabular, "ppo": ppo}

    def complete(self, s: Settings) -> None:
        super().complete(s)
        colours = [self.paint(value) for value in s["values"]]
        if same := [_label(v) for v, c in zip(s["values"], colours) if colours.count(c) > 1]:
            raise ValueError(
                f"the {self.stimulus} values {' and '.join(same[:2])} draw the same colour"
            )

    def shown(self, s: Settings, observation: Any) -> Array:
        table = self.table(s)
        return (
            table.frames[observation]
            if s["obs"] == "pixels"
            else table.inputs.reshape(-1, 147)[observation]
        )

    def make_env(self, s: Settings, row: int) -> Any:
        from ..simulators import TableEnv

        return TableEnv(self.table(s), row, self.shown(s, slice(None)))

    def batch(self, s: Settings, rows: Array, copies: int, rng: Generator) -> Any:
        return envs.Tables(self.table(s), rows, copies, rng)

    def score(
        self, s: Settings, act: envs.Policy, rows: Array, episodes: int, rng: Generator
    ) -> Outputs:
        table = self.table(s)
        return {"returns": table.returns(table.ask(act, rows), rows)}

    def chance(self, s: Settings, job: Job) -> Outputs:
        return {}

    def finite(self, s: Settings, row: int) -> list[envs.MDP]:
        table = envs.room(s["size"], ((self.paint(s["values"][row]),),))
        return table.parts((s["size"] - 2) ** 2)  # one for each place of the goal

    def learned(self, s: Settings, own: dict[str, Array], data: Data) -> tuple[Array, str]:
        return own["returns"] >= 0.9, "a return of 0.9"


class Saturation(Hue):
    name = "saturation"
    question = "How far does reaching a green goal carry over as it fades to white?"
    stimulus, limits = "saturation", (0, 100)
    laptop = Hue.laptop | {"values": list(range(0, 101, 10)), "period": None}

    def paint(self, value: float) -> envs.Colour:
        return envs.colour(120, value)


class PeakShift(Study):
    name, cost, kind = "peak-shift", "20 s", "peak-shift"
    question = "Does a punished hue push the strongest response away from the rewarded one?"
    laptop: Settings = {
        "values": [15, 30, 60], "seeds": 10, "steps": None, "size": 6, "obs": "tiles",
        "agent": "dqn", "learner": {}, "device": "cpu",
    }  # fmt: skip
    paper: Settings = {"values": [5, 10, 20, 40], "seeds": 20}
    rewarded = 120
    probes = np.arange(-180, 180, 5)  # from the rewarded hue; the punished one lies below it

    def complete(self, s: Settings) -> None:
        if not all(isinstance(value, int | float) and 1 <= value <= 180 for value in s["values"]):
            raise ValueError("peak-shift's values are separations of hue, from 1 to 180 degrees")
        if s["agent"] != "dqn" or not 5 <= s["size"] <= 7:
            raise ValueError(
                "peak-shift reads a network's Q-values: it takes --agent dqn and --size 5 to 7"
            )
        _choose_learner(s, Hue().learners(s)["dqn"] | {"steps": 8000})

    def rows(self, s: Settings) -> list[str]:
        return ["control", *map(_label, s["values"])]

    def jobs(self, s: Settings) -> list[list[Cell]]:
        most = 12 if s["obs"] == "tiles" else 1
        punished = range(1, len(s["values"]) + 1)
        return split(punished, s["seeds"], most) + split([0], s["seeds"], most)

    def work(self, s: Settings, job: Job) -> Outputs:
        import dataclasses

        room = partial(envs.room, s["size"], pixels=s["obs"] == "pixels")
        good = envs.round_colour(self.rewarded)
        pairs = tuple((good, envs.round_colour(self.rewarded - value)) for value in s["values"])
        table = room(pairs, pays=(1, -1)) if job.rows[0] else room(((good,),))
        rows = np.maximum(job.rows - 1, 0)
        batch = envs.Tables(table, rows, s["learner"]["copies"], job.rng())
        agent = _agent(s, batch, job)
        for step in _training(agent, batch, job, 10):
            job.record(
                step, table.returns(table.ask(agent.act, rows[:, None]), rows[:, None])[:, 0]
            )
        # The test shows one goal at a time, in every hue.
        probe = room(tuple((envs.round_colour(h),) for h in (self.rewarded + self.probes).tolist()))
        agent = agent.seeing(envs.Tables(probe, rows, 1, job.rng()))
        every = np.tile(np.arange(len(self.probes)), (len(rows), 1))
        facing = np.unique(probe.view[:, probe.terminal[:, 2]], axis=1)  # the goal is a step ahead
        value = [agent.values(np.tile(frames, (len(rows), 1)))[..., 2].mean(1) for frames in facing]
        approach = dataclasses.replace(probe, hurry=0).returns(probe.ask(agent.act, every))
        return {"value": np.transpose(value), "approach": approach} | agent.saved()

    def summarise(self, s: Settings, data: Data) -> dict[str, Any]:
        from ..law import mean_interval

        conditions, notes = list[dict[str, Any]](), []
        for row, separation in enumerate([None, *s["values"]]):
            learned = data["curve"][row][:, -1] >= 0.8
            peaks = self.probes[data["value"][row].argmax(1)]
            shift, interval = mean_interval(peaks[learned]) if learned.any() else (None, None)
            if not learned.all():
                who = f"{self.rows(s)[row]}: {(~learned).sum()} agents"
                notes.append(f"{who} scored under 0.8 and are left out of the shift.")
            condition = {"separation": separation, "shift": shift, "shift_ci": interval}
            condition |= {"peaks": peaks, "learned": learned}
            conditions.append(condition | {key: data[key][row] for key in ("value", "approach")})
        away = [c for c in conditions[1:] if c["shift_ci"] and c["shift_ci"][0] > 0]
        shift = conditions[0]["shift"]
        control = "unknown" if shift is None else f"{shift:+.0f} degrees"
        verdict = (
            f"The peak response lies clearly away from the punished hue at {len(away)} of "
            f"{len(s['values'])} separations. With no punished hue its displacement is {control}."
        )
        hues = {"rewarded": self.rewarded, "offsets": self.probes}
        return hues | {"conditions": conditions, "notes": notes, "verdict": verdict}


class HuePSE(Study):
    name, cost, kind = "hue-pse", "10 s", "hue-pse"
    question = "Do PSEs widen the gradient of a DQN that is trained on two hues?"
    laptop: Settings = {
        "trained": [0, 30], "values": list(range(0, 360, 15)), "seeds": 12, "steps": None,
        "size": 6, "learner": {}, "device": "cpu",
    }  # fmt: skip

    def complete(self, s: Settings) -> None:
        if len(s["trained"]) != 2 or not 5 <= s["size"] <= 7:
            raise ValueError("hue-pse takes two --trained hues, and --size 5 to 7")
        if not all(isinstance(value, int | float) for value in s["values"]):
            raise ValueError("hue-pse's values are the hues to test, in degrees")
        _choose_learner(s, Hue().learners(s | {"obs": "tiles"})["dqn"])

    def rows(self, s: Settings) -> list[str]:
        return ["dqn", "dqn+pse"]

    def jobs(self, s: Settings) -> list[list[Cell]]:
        return split([1], s["seeds"], 12) + split([0], s["seeds"], 12)

    def work(self, s: Settings, job: Job) -> Outputs:
        from .. import metrics, pse

        table = envs.room(
            s["size"], tuple((envs.colour(hue),) for hue in s["trained"] + s["values"])
        )
        count, copies, auxiliary = len(job.rows), s["learner"]["copies"], None
        if job.rows[0]:
            p, r = table.parts(1)[0].matrices()
            pi = metrics.optimal_policy(p, r, 0.9)
            d = metrics.psm(p, pi, p, pi, 0.9)[:-1, :-1]
            auxiliary = pse.auxiliary(table.view[:2], d, count, alpha=0.003, temperature=0.5)
        batch = envs.Tables(table, np.tile(np.arange(copies) % 2, (count, 1)), copies, job.rng())
        agent = _agent(s, batch, job, None, auxiliary)
        every = np.tile(np.arange(len(table.view)), (count, 1))
        for step in _training(agent, batch, job, 10):
            job.record(
                step, table.returns(table.ask(agent.act, every[:, :2]), every[:, :2]).mean(1)
            )
        return {"returns": table.returns(table.ask(agent.act, every))[:, 2:]} | agent.saved()

    def summarise(self, s: Settings, data: Data) -> dict[str, Any]:
        from ..law import mean_interval

        gain, interval = mean_interval((data["returns"][1] - data["returns"][0]).mean(1))
        sure = " (95% interval {:+.2f} to {:+.2f})".format(*interval) if interval else ""
        returns = dict(zip(self.rows(s), data["returns"]))
        own = {m: c[:, -1] for m, c in zip(self.rows(s), data["curve"])}
        verdict = (
            f"PSEs change the mean return over all hues by {gain:+.2f}{sure}. "
            f"On the two trained hues it is: {_by_method(own, '.2f')}."
        )
        notes = []
        if failed := sum((x < 0.9).sum() for x in own.values()):
            notes.append(f"Agents under 0.9 on their own hues, which are kept in: {failed}.")
        result = {"stimuli": s["values"], "returns": returns, "own": own}
        return result | {"gain": gain, "gain_ci": interval, "verdict": verdict, "notes": notes}
