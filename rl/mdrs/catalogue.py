"""The registry entries of the `mdrs` agents."""

from rl.gnn.catalogue import make_central_solvers, make_local_solver
from rl.mdrs.settings import (
    LOCAL_PRESETS,
    PAPER,
    PRESETS,
    CentralPpoSettings,
    DistributedSettings,
    HybridOptions,
    LearnedSettings,
    LocalPpoSettings,
    LocalSettings,
    QmixSettings,
    select_variant,
)
from rl.ppo.catalogue import make_central_ppo, make_local_ppo_solvers
from rl.shipping import make_trained_solver
from solvers.entry import COUNTERFACTUAL, Cost

_PAPER_AGENTS = {
    "vdn": ("sum", False, "The paper's VDN"),
    "qmix": ("qmix", False, "The paper's QMIX"),
    "qmix-attn": ("qmix", True, "The paper's QMIX with graph attention"),
}

SOLVERS = [
    make_trained_solver(
        name if steering else f"{name}-nd",
        "mdrs",
        "local",
        summary if steering else f"{summary}, lobes centred",
        factory="rl.mdrs.qmix_agent:QmixAgent",
        learner="rl.mdrs.qmix:QmixLearner",
        settings=QmixSettings,
        cost=Cost.TORCH,
        fixed={"mixer": mixer, "attention": attention, "steering": steering},
        presets={"paper": PAPER},
        default=name == "qmix-attn",
    )
    for steering in (True, False)
    for name, (mixer, attention, summary) in _PAPER_AGENTS.items()
]
SOLVERS += make_central_solvers(
    "mdrs",
    LearnedSettings,
    HybridOptions,
    "{work} nodes",
    "solvers.mdrs.nowcast:Nowcast",
    PRESETS,
    select_variant,
    learned_factory="rl.mdrs.central_agents:build_learned",
    hybrid_factory="rl.mdrs.central_agents:build_hybrid",
)
SOLVERS.append(
    make_local_solver("mdrs", LocalSettings, presets=LOCAL_PRESETS, select_variant=select_variant)
)
SOLVERS.append(
    make_trained_solver(
        "learned-distributed",
        "mdrs",
        "distributed",
        "The graph network, with one communication round for each layer",
        factory="rl.mdrs.distributed_encoding:Agent",
        learner="rl.mdrs.learners:DistributedLearner",
        settings=DistributedSettings,
        fixed={"imitation": 0},
        learning=COUNTERFACTUAL,
    )
)
SOLVERS += make_local_ppo_solvers("mdrs", LocalPpoSettings)
SOLVERS.append(make_central_ppo("mdrs", CentralPpoSettings, "rl.mdrs.central_agents:PpoAgent"))
