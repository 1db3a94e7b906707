"""The jumping task (Agarwal et al. 2021): imitate 18 jumps, and be tested on 268 others."""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np

from .. import simulators
from ..plots import Grid, Record, Views, known_mean
from ..support import About, Array, Checked, InputError, Json, changed
from ..support.learners import Recipe, network_size
from ..sweep import Data, Job, Needs, Outputs
from .study import (
    ByMethod,
    Methods,
    Seeds,
    Trained,
    chosen_methods,
    means_in_words,
    methods_records,
    methods_table,
)
from .training import repeated, with_pauses

POSITIONS = range(20, 46)
HEIGHTS = range(10, 21)

# Every method sees 48 frames a step: 16 to imitate and 32 to embed, or 48 to imitate.
LAPTOP = {
    "dropout+l2": Recipe(batch=48, dropout=0.3, l2=4.3e-4, rate=2e-3),
    "pse": Recipe(metric="psm"),
    "randconv": Recipe(randconv=True, batch=48, rate=5e-4),
    "randconv+pse": Recipe(randconv=True, metric="psm"),
    "randconv+psm-l2": Recipe(randconv=True, metric="psm", embedding="l2", alpha=0.1),
    "randconv+bisim": Recipe(randconv=True, metric="bisimulation", gamma=0.99, alpha=0.1),
    "randconv+bisim-l2": Recipe(
        randconv=True, metric="bisimulation", gamma=0.99, embedding="l2", alpha=1e-6
    ),
}
PAPER_CHANGES = {
    "dropout+l2": {"rate": 4e-3},
    "pse": {"rate": 3.2e-3, "l2": 1e-5, "temperature": 1, "alpha": 10},
    "randconv": {"rate": 7e-3},
    "randconv+pse": {"rate": 2.6e-3, "alpha": 5},
    "randconv+psm-l2": {"rate": 5e-4},
    "randconv+bisim": {"rate": 4.7e-4},
    "randconv+bisim-l2": {"rate": 1e-4},
}
# Bisimulation copies the nearest demonstrated state's action, and so has nothing to learn.
METHODS = ["dropout+l2", "bisimulation", *list(LAPTOP)[1:]]


@dataclass(frozen=True, kw_only=True)
class Jumping(Trained):
    """Each row is a method."""

    name = "jumping"
    question = "Does imitating 18 jumps carry over to other obstacles and floors?"
    about = (
        "A network imitates jumps over 18 obstacles, and is tested on 268 others. Do embeddings "
        "of like behaviour (PSEs) help it more than augmented images do?"
    )
    source = "Agarwal, Machado, Castro and Bellemare 2021"
    cost = "2 min"
    kind = "jumping"
    paper = {"methods": ["all"], "seeds": 100, "steps": 8000}

    methods: Methods = ("randconv", "randconv+pse")
    grid: Annotated[Literal["wide", "narrow", "random"], About("the tasks to train on")] = "wide"
    colours: Annotated[bool, About("jump over red obstacles, and run into green ones")] = False
    soft: Annotated[bool, About("weight the contrastive loss by the metric (Equation 4)")] = True
    seeds: Seeds = 4

    def rows(self) -> list[str]:
        """Name the methods. Bisimulation sees no pixels, and so no colours."""
        known = [name for name in METHODS if not (self.colours and name == "bisimulation")]
        if self.colours and "bisimulation" in self.methods:
            raise InputError("bisimulation transfer sees no pixels, so it has no coloured variant")
        return chosen_methods(self.methods, known)

    @functools.cached_property
    def recipes(self) -> dict[str, Recipe]:
        """The settings of each method that learns."""
        found = {}
        for method in self.rows():
            if method == "bisimulation":
                continue
            recipe = LAPTOP[method]
            if self.preset == "paper":
                recipe = replace(recipe, channels=(32, 64, 64), width=256, batch=256, original=True)
                recipe = changed(recipe, PAPER_CHANGES[method], method)
            recipe = replace(
                recipe,
                steps=self.steps or recipe.steps,
                beta=0.01 if self.soft else None,
                device=self.device,
            )
            found[method] = changed(recipe, self.learner, "jumping's learner", ["steps", "device"])
        return found

    def check(self) -> None:
        """Refuse a setting that none of the methods would use."""
        recipes = self.recipes.values()
        embedded = [recipe for recipe in recipes if recipe.metric]
        contrastive = [recipe for recipe in embedded if recipe.embedding == "contrastive"]
        users = dict.fromkeys(["embedding", "alpha", "anchors", "gamma"], embedded)
        users |= dict.fromkeys(["temperature", "beta"], contrastive)
        for name in self.learner:
            if not users.get(name, recipes):
                raise InputError(f"none of these methods has any use for the learner's {name}")
        if not self.soft and (not contrastive or "beta" in self.learner):
            raise InputError("soft applies to a contrastive loss whose beta is not given")
        if any(len(recipe.channels) != 3 for recipe in recipes):
            raise InputError("channels must list three numbers, one for each convolution")

    def learners(self) -> list[Checked]:
        """Return each method's settings."""
        return list(self.recipes.values())

    def described(self) -> dict[str, object]:
        """Return the settings, with each method's recipe."""
        recipes = {method: recipe.as_dict() for method, recipe in self.recipes.items()}
        steps = self.steps or Recipe.steps
        return self.as_dict() | {"methods": self.rows(), "steps": steps, "recipes": recipes}

    def needs(self) -> Needs:
        """Return what the largest network takes. Its convolutions are padded to about 76 pixels."""
        needs = [Needs()]
        for recipe in self.recipes.values():
            conv = list(zip(recipe.channels, (8, 4, 3), (4, 2, 1)))
            weights, units = network_size((84, 84, 6), conv, [recipe.width, 64])
            frames = recipe.batch + 112
            needs.append(Needs(4 * (6 * weights + 3 * units * frames), 4 * weights))
        return max(needs)

    def training_tasks(self, seed: int) -> list[tuple[int, int]]:
        """Return the (position, height) of 18 tasks. The random grid is the authors' own draw."""
        if self.grid == "wide":
            return list(itertools.product(range(20, 46, 5), (10, 15, 20)))
        if self.grid == "narrow":
            return list(itertools.product(range(28, 39, 2), (13, 15, 17)))
        rng = np.random.RandomState(seed)
        return list(zip(rng.choice(POSITIONS, 18).tolist(), rng.choice(HEIGHTS, 18).tolist()))

    def work(self, job: Job) -> Outputs:
        """Train one seed of one method, and map the tasks that it solves as it goes."""
        from .. import pse

        method = self.rows()[job.rows[0]]
        tasks = self.training_tasks(job.seeds[0])
        colours = ["red", "green"] if self.colours else ["white"]
        seen = np.array([[(x, height) in tasks for x in POSITIONS] for height in HEIGHTS])

        def record(step: int, solves: Callable[[simulators.Jump], bool]) -> None:
            every = itertools.product(colours, HEIGHTS, POSITIONS)
            answers = [solves(simulators.Jump(x, height, colour)) for colour, height, x in every]
            solved = np.reshape(answers, (len(colours), *seen.shape))
            job.record(step, [100 * solved[0][~seen].mean()], np.array([[*solved, seen]]))

        if method == "bisimulation":
            solved = pse.bisimulation_transfer({x for x, _ in tasks}, POSITIONS)
            record(0, lambda task: solved[task.position])
            return {"maps": np.array(job.picture)}
        recipe = self.recipes[method]
        jumps = [simulators.Jump(x, height, colour) for colour in colours for x, height in tasks]
        jumper = pse.Jumper(jumps, recipe, job.rngs()[0])
        job.keep(jumper)
        steps = repeated(jumper.learn, jumper.steps, recipe.steps)
        for step in with_pauses(job, steps, recipe.steps, pauses=max(5, recipe.steps // 800)):
            record(step, jumper.solves)
        return {"maps": np.array(job.picture)} | jumper.weights()

    def summarise(self, data: Data) -> Json:
        """Count the unseen tasks that each method solves."""
        maps = dict(zip(self.rows(), data["maps"]))  # [seed, colour or training, height, position]
        training = data["maps"][0][:, -1]
        unseen = ~training

        def percent(colour: int) -> ByMethod:
            counts = {method: (x[:, colour] & unseen).sum((1, 2)) for method, x in maps.items()}
            return {method: 100 * count / unseen.sum((1, 2)) for method, count in counts.items()}

        means = means_in_words(percent(0), ".1f")
        result = {
            "solved": percent(0),
            "maps": {method: x[:, 0] for method, x in maps.items()},
            "training": training,
            "positions": list(POSITIONS),
            "heights": list(HEIGHTS),
            "verdict": f"Percent of unseen tasks solved from the {self.grid} grid: {means}.",
            "notes": [],
        }
        if self.colours:
            result["solved_green"] = percent(1)
        return result

    @staticmethod
    def views(result: Json, log: bool) -> Views:
        """Show which tasks each method solves."""
        maps = result["maps"]
        training = result["training"]
        found: Views = {"Solved": [_map(method, x, training) for method, x in maps.items()]}
        if result["settings"]["grid"] == "random":
            found["First seed"] = [_map(method, x[:1], training[:1]) for method, x in maps.items()]
        columns = {f"Solved, % ({colour})": x for colour, x in _by_colour(result).items()}
        return found | {"Figures": [methods_table(result, columns, ".1f")]}

    @staticmethod
    def live_views(plan: Json, pictures: dict[int, Array]) -> Views:
        """Show the latest maps."""
        return {
            "Solved": [_map(plan["rows"][row], x[:, 0], x[:, -1]) for row, x in pictures.items()]
        }

    @staticmethod
    def records(result: Json) -> Iterator[Record]:
        """Yield each seed's percent of tasks solved."""
        return methods_records(result, _by_colour(result), "obstacle", "solved")


def _map(method: str, solved: Array, training: Array) -> Grid:
    """Return the share of seeds that solve each task, by height (up) and position."""
    always_trained = known_mean(training)[::-1] == 1  # a random grid differs from seed to seed
    shares = known_mean(solved)[::-1]
    return Grid(
        f"Solved by {method}, where o is trained",
        HEIGHTS[::-1],
        POSITIONS,
        shares,
        "height",
        "obstacle",
        always_trained,
        (0, 1),
        numbered=False,
    )


def _by_colour(result: Json) -> dict[str, ByMethod]:
    if "solved_green" in result:
        return {"red": result["solved"], "green": result["solved_green"]}
    return {"white": result["solved"]}
