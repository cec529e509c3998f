"""The registry entries of the PPO agents."""

from rl.ppo.settings import PpoSettings
from rl.shipping import make_trained_solver
from solvers.entry import Solver


def make_central_ppo(problem: str, settings: type[PpoSettings], factory: str) -> Solver:
    """Return the entry of `ppo` for `problem`, whose policy `factory` builds."""
    return make_trained_solver(
        "ppo",
        problem,
        "central",
        "PPO with the graph network, from rewards alone",
        factory=factory,
        learner=f"rl.{problem}.learners:CentralPpoLearner",
        settings=settings,
        fixed={"central_critic": True},
    )


def make_local_ppo_solvers(problem: str, settings: type[PpoSettings]) -> list[Solver]:
    """Return the entries of `ippo` and `mappo` for `problem`."""
    return [
        make_trained_solver(
            name,
            problem,
            "local",
            f"Multi-agent PPO with the graph network, and {critic}",
            factory=f"rl.{problem}.local_encoding:LocalAgent",
            learner=f"rl.{problem}.learners:LocalPpoLearner",
            settings=settings,
            fixed={"central_critic": name == "mappo"},
            default=name == "mappo",
        )
        for name, critic in (("ippo", "a critic for each link"), ("mappo", "a central critic"))
    ]
