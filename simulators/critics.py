"""What a Stable-Baselines3 model expects of the states that it is shown."""

import numpy as np

from ..support import Array, InputError
from .policies import Agent, Model, stacked

CRITICS = "q_net", "quantile_net", "predict_values", "critic"


def check_has_critic(agent: Agent) -> None:
    """Refuse an agent whose expectations cannot be read."""
    policy = getattr(agent.model, "policy", agent.model)
    if not (agent.is_batched and any(hasattr(policy, name) for name in CRITICS)):
        raise InputError(
            "the value readout needs gengrad's own Q-learner, or a Stable-Baselines3 model with a "
            f"critic, and not {type(agent.model).__name__}"
        )
    if hasattr(policy, "lstm_actor"):
        raise InputError("a recurrent critic values a history, not a state: read the return")


def expectations(agent: Agent, observation: Array) -> Array:
    """Return [1, copy, k]: each discrete action's Q-value, or else the one value of a state."""
    import torch

    policy: Model = getattr(agent.model, "policy", agent.model)
    policy.set_training_mode(False)
    seen, _ = policy.obs_to_tensor(stacked(observation[0]))
    with torch.no_grad():
        if hasattr(policy, "q_net"):
            values = policy.q_net(seen)
        elif hasattr(policy, "quantile_net"):
            values = policy.quantile_net(seen).mean(1)
        elif hasattr(policy, "predict_values"):
            values = policy.predict_values(seen)
        else:
            by_critic = policy.critic(seen, policy._predict(seen, deterministic=True))
            if isinstance(by_critic, tuple):  # twin critics are trusted for the lower value
                values = torch.stack(by_critic).amin(0)
            else:
                values = by_critic.mean((1, 2))[:, None]
    return np.asarray(values.cpu().numpy()[None])
