"""Gymnasium and PettingZoo environments for any problem that declares its action limits."""

from rl.envs.adapter import Adapter

__all__ = ["Adapter"]
