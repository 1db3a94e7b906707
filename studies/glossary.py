"""The terms of the reports, in a newcomer's words."""

import re

# Each term, with the pattern by which it is noticed in a text.
TERMS = {
    "g": (r"\bg\b", "how much skill carries over between two stimuli: 1 is all, and 0 is none"),
    "beta": (r"\bbeta\b", "the shape of the fall: 1 is Shepard's law, 2 a bell, and more a cliff"),
    "width": (r"\bwid(th|er)\b", "the change of stimulus that costs half of the skill"),
    "gradient": (r"\bgradient", "how an agent's score falls as the stimulus moves from training"),
    "Shepard's law": (
        r"\bShepard",
        "in people and animals, generalization falls exponentially with perceived distance",
    ),
    "floor": (r"\bfloor\b", "the score of an agent to which nothing has carried over"),
    "return": (r"\breturn\b", "the reward of a whole episode; if greedy, with the best actions"),
    "value": (r"expected value|\bValue\b|\bQ\b", "the reward that an agent expects, such as its Q"),
    "latent": (
        r"\blatent\b",
        "as the agents seem to see it: fitted from which stimuli they confuse",
    ),
    "stress": (r"\bstress\b", "how badly a map keeps the order of distances: under 0.05 is good"),
    "neutral": (r"\bneutral\b", "the stimulus changes how the task looks, not what is best to do"),
    "asymmetry": (r"\basymmetry\b", "whether skill carries better one way than back"),
    "held-out": (r"\bheld-out\b", "on data that the fit was not shown"),
    "interval": (r"\binterval\b", "where the true figure should lie, given the noise of the data"),
    "seed": (r"\bseeds?\b", "one independent repeat of the training"),
    "gap": (r"\bgap\b", "how far plain Q-learning trails the oracle, as a share of all it learns"),
    "oracle": (r"\boracle\b", "a learner that is told which actions are alike"),
    "K": (r"\bK\b", "how alike two actions are, from 0 to 1"),
    "g-score": (r"\bg-score\b", "how well a network's updates already spread to like actions"),
    "PSM": (r"\bpsm\b", "the distance between two states, by how far the best behaviour differs"),
    "PSEs": (r"\bpses?\b", "embeddings that are trained to put states of like behaviour together"),
    "bisimulation": (r"\bbisim", "the distance between two states, by their rewards"),
    "RandConv": (r"\brandconv\b", "training on images in random colours and textures"),
}
IN_EVERY_REPORT = "g", "beta", "gap", "oracle", "K", "PSM", "PSEs", "RandConv"


def explained(text: str) -> dict[str, str]:
    """Return the meaning of each term that a text uses.

    >>> list(explained("its beta is 2, and stress 0.1"))
    ['beta', 'stress']
    """
    text = " ".join(text.split())
    found = {}
    for term, (pattern, meaning) in TERMS.items():
        flags = 0 if term in ("g", "K", "value") else re.IGNORECASE
        if re.search(pattern, text if term == "g-score" else text.replace("g-score", ""), flags):
            found[term] = meaning
    return found
