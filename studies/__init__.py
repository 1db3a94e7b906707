"""The studies, and what is made from them: the command line, results and reports.

A study is a frozen dataclass. Its fields are its settings, and its methods give its jobs, its
summary and its views. To add one, write its file and put it in the list in catalogue.py.

    study, training       what every study says; what their training has in common
    design, learning      a gradient's stimuli; its agents, trained or loaded (subjects, origins)
    gradient              train, probe and analyse: in general; episodic, simulated: by playing
    room, worlds          those gradients: in MiniGrid; in other simulators
    any_task, own         in a task that the user names; of the user's code
    probing, visitors     a probe of a run; of the user's agents. saved_policies: one to take away
    comparisons           several runs, side by side
    peak_shift, hue_pse   two more questions in the room
    actions, atari        across actions
    psm, jumping, lqr, distracting   across states
    launching, files      check a study in a worker, and pack it; read a study file
    command, console      the command line's words, and what it prints
    results, reports      a result as an object, and as text or a file; upgrades: one of format 1

>>> STUDIES["hue"](values=[0, 60], seeds=2).config.steps
3000
"""

from .catalogue import STUDIES
from .gradient import Gradient
from .simulated import GymGradient
from .study import Study, configure

__all__ = ["STUDIES", "Gradient", "GymGradient", "Study", "configure"]
