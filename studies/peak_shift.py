"""Peak shift (Hanson 1959): train with a rewarding and a punishing hue, then probe every hue."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from .. import envs, law, simulators
from ..plots import Chart, Panel, Record, Series, Views, figure, known_mean, label, table
from ..simulators.rooms import FORWARD, facing_the_goal
from ..support import About, Checked, Json
from ..support.learners import Config
from ..sweep import Cell, Data, Job, Needs, Outputs, split
from .room import Obs, room_dqn, room_sizes
from .study import Seeds, Trained
from .training import q_config, q_needs, q_training

SmallSize = Annotated[int, About("the room's side, walls included", low=5, high=7)]
REWARDED = 120
OFFSETS = np.arange(-180, 180, 5)  # of the probes from the rewarded hue; the punished one is below
LEARNED = 0.8


@dataclass(frozen=True, kw_only=True)
class PeakShift(Trained):
    """Row 0 is the control, with no punished hue. Each later row has one separation."""

    name = "peak-shift"
    question = "Does a punished hue push the strongest response away from the rewarded one?"
    about = (
        "One hue pays and a nearby one costs. Pigeons then respond most to a hue that they never "
        "saw, beyond the one that paid. Does a DQN?"
    )
    source = "Hanson 1959"
    cost = "40 s"
    kind = "peak-shift"
    paper = {"values": [5, 10, 20, 40], "seeds": 20}

    values: Annotated[
        Sequence[float], About("the separations of hue, in degrees", low=1, high=180, distinct=True)
    ] = (15, 30, 60)
    seeds: Seeds = 10
    size: SmallSize = 6
    obs: Obs = "tiles"

    @functools.cached_property
    def config(self) -> Config:
        """The DQN's settings."""
        defaults = room_dqn(self.size, self.obs, self.steps or 8000)
        return q_config(defaults, self.learner, self.device, fixed=["discover"])

    def learners(self) -> list[Checked]:
        """Return the learner's settings."""
        return [self.config]

    def described(self) -> dict[str, object]:
        """Return the settings, with all of the learner's."""
        return self.as_dict() | {"steps": self.config.steps, "learner": self.config.as_dict()}

    def rows(self) -> list[str]:
        """Name the control and the separations."""
        return ["control", *map(label, self.values)]

    def jobs(self) -> list[list[Cell]]:
        """Keep the control apart, since its room has one goal and the others' have two."""
        most = 12 if self.obs == "tiles" else 1
        punished = range(1, len(self.values) + 1)
        return split(punished, self.seeds, most) + split([0], self.seeds, most)

    def needs(self) -> Needs:
        """Return what the largest population takes."""
        return q_needs(self.config, room_sizes(self.obs), max(map(len, self.jobs())))

    def room(self, stimuli: Sequence[Sequence[float]]) -> envs.Table:
        """Return the room with goals of these hues. The first pays, and any second one costs."""
        colours = tuple(tuple(map(envs.round_colour, hues)) for hues in stimuli)
        pays = (1.0, -1.0)[: len(stimuli[0])]
        return simulators.room(self.size, colours, self.obs == "pixels", pays)

    def work(self, job: Job) -> Outputs:
        """Train, and then show one goal at a time, in every hue."""
        from ..agents import DQN

        if job.rows[0] == 0:
            room = self.room([[REWARDED]])
        else:
            room = self.room([[REWARDED, REWARDED - separation] for separation in self.values])
        rows = np.maximum(job.rows - 1, 0)
        batch = envs.Tables(room, rows, self.config.copies, job.rng())
        agent = DQN(batch, self.config, job.rngs())
        own = rows[:, None]
        for step in q_training(job, agent, batch, pauses=10):
            job.record(step, room.returns(room.ask(agent.act, own), own)[:, 0])

        probe = self.room([[hue] for hue in (REWARDED + OFFSETS).tolist()])
        agent = agent.seeing(envs.Tables(probe, rows, 1, job.rng()))
        value = []
        for frames in facing_the_goal(probe):
            q = agent.values(np.tile(frames, (len(rows), 1)))
            value.append(q[..., FORWARD].mean(1))
        every = np.tile(np.arange(len(OFFSETS)), (len(rows), 1))
        approach = replace(probe, hurry=0).returns(probe.ask(agent.act, every))
        return {"value": np.transpose(value), "approach": approach} | agent.weights()

    def summarise(self, data: Data) -> Json:
        """Find where each agent's value peaks."""
        conditions: list[Json] = []
        notes = []
        for row, separation in enumerate([None, *self.values]):
            learned = data["curve"][row][:, -1] >= LEARNED
            peaks = OFFSETS[data["value"][row].argmax(1)]
            shift, interval = law.mean_interval(peaks[learned]) if learned.any() else (None, None)
            if not learned.all():
                who = f"{self.rows()[row]}: {(~learned).sum()} agents"
                notes.append(f"{who} scored under {LEARNED} and are left out of the shift.")
            conditions.append(
                {
                    "separation": separation,
                    "shift": shift,
                    "shift_ci": interval,
                    "peaks": peaks,
                    "learned": learned,
                    "value": data["value"][row],
                    "approach": data["approach"][row],
                }
            )
        control, *punished = conditions
        away = [each for each in punished if each["shift_ci"] and each["shift_ci"][0] > 0]
        drift = "unknown" if control["shift"] is None else f"{control['shift']:+.0f} degrees"
        verdict = (
            f"The peak response lies clearly away from the punished hue at {len(away)} of "
            f"{len(punished)} separations. With no punished hue its displacement is {drift}."
        )
        return {
            "rewarded": REWARDED,
            "offsets": OFFSETS,
            "conditions": conditions,
            "notes": notes,
            "verdict": verdict,
        }

    @staticmethod
    def views(result: Json, log: bool) -> Views:
        """Show both responses round the circle, and the shifts."""
        conditions = {label(each["separation"] or "control"): each for each in result["conditions"]}
        titles = {"value": "Q of stepping onto the goal", "approach": "Approach rate"}
        charts: list[Panel] = []
        for key, title in titles.items():
            offsets = result["offsets"]
            series = [
                Series(_apart(name), offsets, known_mean(x[key])) for name, x in conditions.items()
            ]
            x_label = "hue from rewarded; punished is below 0"
            charts.append(Chart(title, x_label, series, swatches=_colour_at))
        rows = [("Separation", "Shift away, in degrees (95% interval)")]
        for name, each in conditions.items():
            rows.append((name, figure(each["shift"], each["shift_ci"], "+.0f")))
        return {"Response": charts, "Figures": [table("", rows)]}

    @staticmethod
    def records(result: Json) -> Iterator[Record]:
        """Yield each agent's responses to each probe."""
        for each in result["conditions"]:
            for i, j in np.ndindex(len(each["value"]), len(result["offsets"])):
                yield {
                    "separation": each["separation"],
                    "seed": result["settings"]["seed"] + i,
                    "offset": result["offsets"][j],
                    "value": each["value"][i][j],
                    "approach": each["approach"][i][j],
                }


def _colour_at(offset: float) -> envs.Colour:
    return envs.round_colour(REWARDED + offset)


def _apart(condition: str) -> str:
    return condition if condition == "control" else f"{condition} apart"
