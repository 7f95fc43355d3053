"""A policy learns by REINFORCE which arm to pull, when half the arms are closed in each round.

Closed arms have a logit of −inf. They are never drawn, and they put no NaN into the entropy bonus
or its gradient. Needs PyTorch.
"""

import math

import torch
from elliptope.torch import Categorical

PAYOFFS = torch.tensor([0.1, 0.9, 0.3, 0.7, 0.0, 0.5])


def open_arms(rounds):
    """A mask for each round, with half of the arms open."""
    return torch.rand(rounds, len(PAYOFFS)).argsort(-1) < len(PAYOFFS) // 2


def policy(preferences, is_open):
    return Categorical(logits=preferences.masked_fill(~is_open, -math.inf))


def regret(preferences, rounds=2000):
    """How much less the policy earns in a round than the best open arm would."""
    is_open = open_arms(rounds)
    best = PAYOFFS.masked_fill(~is_open, -math.inf).amax(-1)
    return (best - policy(preferences, is_open).probs @ PAYOFFS).mean().item()


def main(steps=500, rounds=256, seed=0):
    """Train, and return the preferences and the regret before and after."""
    torch.manual_seed(seed)
    preferences = torch.zeros(len(PAYOFFS), requires_grad=True)
    optimizer = torch.optim.Adam([preferences], lr=0.1)
    before = regret(preferences)

    for _ in range(steps):
        choice = policy(preferences, open_arms(rounds))
        arms = choice.sample()
        rewards = torch.bernoulli(PAYOFFS[arms])
        advantages = rewards - rewards.mean()
        objective = advantages * choice.log_prob(arms) + 0.01 * choice.entropy()
        optimizer.zero_grad()
        (-objective.mean()).backward()
        optimizer.step()

    after = regret(preferences)
    print("arms by payoff:    ", PAYOFFS.argsort(descending=True).tolist())
    print("arms by preference:", preferences.argsort(descending=True).tolist())
    print(f"regret in a round: {before:.3f} before, {after:.3f} after")
    return preferences.detach(), before, after


if __name__ == "__main__":
    main()
