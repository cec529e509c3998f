"""The registry entries of the `u2u` agents."""

from rl.gnn.catalogue import make_central_solvers, make_local_solver
from rl.ppo.catalogue import make_central_ppo, make_local_ppo_solvers
from rl.shipping import make_trained_solver
from rl.u2u.settings import (
    LEARNED_PRESETS,
    PAPER_PRESET,
    CentralPpoSettings,
    DqnSettings,
    HybridOptions,
    LearnedSettings,
    LocalPpoSettings,
    LocalSettings,
)
from solvers.entry import Cost

# name: (cbam, vdn, learns_power, summary)
_PAPER_AGENTS = {
    "dqn": (False, False, True, "The paper's DQN"),
    "dqn-cbam": (True, False, True, "The paper's DQN with channel and spatial attention"),
    "dqn-vdn": (False, True, True, "The paper's DQN with value decomposition"),
    "dqn-cbam-vdn": (True, True, True, "The paper's DQN with both"),
    "dqn-channel": (False, False, False, "The paper's baseline: fixed power, learned channel"),
}

SOLVERS = [
    make_trained_solver(
        name,
        "u2u",
        "local",
        summary,
        factory="rl.u2u.agent:DqnAgent",
        learner="rl.u2u.dqn:DqnLearner",
        settings=DqnSettings,
        cost=Cost.TORCH,
        fixed={"cbam": cbam, "vdn": vdn, "learns_power": learns_power},
        presets={"paper": PAPER_PRESET},
        default=name == "dqn-cbam-vdn",
    )
    for name, (cbam, vdn, learns_power, summary) in _PAPER_AGENTS.items()
]
SOLVERS += make_central_solvers(
    "u2u",
    LearnedSettings,
    HybridOptions,
    "{work} moves",
    "solvers.u2u.nowcast:Nowcast",
    LEARNED_PRESETS,
    learned_factory="rl.u2u.delayed_encoding:Agent",
    hybrid_factory="rl.u2u.encoding:HybridAgent",
)
SOLVERS.append(make_local_solver("u2u", LocalSettings))
SOLVERS += make_local_ppo_solvers("u2u", LocalPpoSettings)
SOLVERS.append(make_central_ppo("u2u", CentralPpoSettings, "rl.u2u.encoding:PpoAgent"))
