"""Which column of a long table plays which part, by its name."""

import re
from collections.abc import Mapping, Sequence

from ..support import InputError
from ..support.errors import suggest

# A name that is one of these, or else that holds one of them as a word, plays the part.
STIMULUS = "stimulus stim true truth actual presented shown label"
RESPONSE = "response resp pred predicted prediction chosen choice answer guess"
WORDS = {
    "train": f"train trained trainedon training source from row var1 item1 stimulus1 stim1 "
    f"{STIMULUS}",
    "test": f"test tested testedon testing eval evaluation target to column col var2 item2 "
    f"stimulus2 stim2 {RESPONSE}",
    "seed": "seed run replicate rep subject subj participant observer fold",
    "episode": "episode ep rollout trial repeat repetition",
    "learned": "learned",  # gengrad's own tables mark the agents that failed
}
# In order of preference, with the kind of numbers that each name stands for.
SCORES = {
    "score": "scores",
    "return returns": "scores",
    "reward rewards": "scores",
    "accuracy acc success performance": "scores",
    "similarity": "similarity",
    "dissimilarity distance dist": "dissimilarity",
    "value mean": None,
    "count counts freq frequency": "counts",
    "n": "counts",
}
SPREADS = "std sd stdev se sem err error ci var variance min max low high"
# What a log of trials holds beside the conditions: their order, and more about the response.
ASIDES = "block session day date time rt latency confidence rating correct accuracy acc key hand"
AMOUNTS = "steps timesteps step time episodes length len loss epochs"


def words_of(name: str) -> set[str]:
    """Return the words of a column's name.

    >>> sorted(words_of("meanReward_std"))
    ['mean', 'reward', 'std']
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return set(re.findall(r"[^\W_]+", spaced.lower()))


def _is(name: str, words: str) -> bool:
    return re.sub(r"[\W_]", "", name.lower()) in words.split()


def holds(name: str, words: str) -> bool:
    """Say whether a name is one of some words, or holds one."""
    return _is(name, words) or bool(words_of(name) & set(words.split()))


def kind_named(name: str) -> str | None:
    """Return the kind of numbers that a column's name stands for, if it says."""
    return next((kind for words, kind in SCORES.items() if holds(name, words)), None)


def _candidates(header: Sequence[str], part: str) -> list[str]:
    exact = [name for name in header if _is(name, WORDS[part])]
    if exact:  # the earlier words are the surer ones
        rank = WORDS[part].split().index
        return [min(exact, key=lambda name: rank(re.sub(r"[\W_]", "", name.lower())))]
    if part == "learned":
        return []
    named = [name for name in header if holds(name, WORDS[part])]
    scores = [words for words in SCORES if words not in ("value mean", "n")]
    measures = " ".join([*scores, SPREADS, "steps timesteps episodes"])
    named = [name for name in named if not holds(name, measures)]
    if part in ("train", "test"):
        others = f"{WORDS['seed']} {WORDS['episode']}"
        named = [name for name in named if not holds(name, others)]
        if part == "train":  # as in test_stimulus, or predicted_label
            named = [name for name in named if not holds(name, WORDS["test"])]
    elif part == "episode":
        named = [name for name in named if not holds(name, AMOUNTS)]
    return named


def find_parts(header: Sequence[str], asked: Mapping[str, str]) -> dict[str, str]:
    """Return the name of the column for each part that the header has."""
    found = dict(asked)
    for part in WORDS:
        free = [name for name in header if name and name not in found.values()]
        candidates = [] if part in found else _candidates(free, part)
        if part == "seed":  # a seed of the evaluation only picks an episode
            candidates = [name for name in candidates if not holds(name, "eval test evaluation")]
        if part == "episode" and not candidates:
            candidates = [name for name in free if holds(name, "seed")]
        if len(candidates) > 1 and part in ("train", "test"):
            raise InputError(
                f"{' and '.join(candidates[:3])} could each be the {part} stimulus: "
                f"choose with --{part}"
            )
        if candidates:
            found[part] = candidates[0]
    return found


def find_score(names: Sequence[str]) -> str | None:
    """Return the column that its name marks as the score, if there is one."""
    names = [name for name in names if not holds(name, SPREADS)]
    for words in SCORES:
        exact = [name for name in names if _is(name, words)]
        named = exact or [name for name in names if holds(name, words) and words != "n"]
        tested = [name for name in named if holds(name, "test eval evaluation")]
        untrained = [name for name in named if not holds(name, "train training")]
        best = tested or untrained or named
        if len(best) > 1:
            raise InputError(
                f"{' and '.join(best[:3])} could each be the score: choose with --score"
            )
        if best:
            return best[0]
    return None


def spelled(name: str, header: Sequence[str]) -> str:
    """Return the header's spelling of a column that the user named."""
    if name in header:
        return name
    for own in header:
        if own.lower() == name.lower():
            return own
    raise InputError(f"there is no column {name!r}; {suggest(name, filter(None, header))}")
