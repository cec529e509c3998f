"""The action indices of the `mdrs` graph encodings: silence, then each beam's power levels."""

from problems.jit.decorators import njit_inline
from problems.mdrs.radio import Radio

SILENCE = 0


@njit_inline
def count_actions(radio: Radio, beam_count: int) -> int:
    """Return the number of actions of a link that has `beam_count` beams."""
    return 1 + beam_count * (len(radio.power_w) - 1)


@njit_inline
def encode_action(radio: Radio, level: int, beam: int) -> int:
    """Return the index of the action that sends at `level`, from 1, through `beam`."""
    return beam * (len(radio.power_w) - 1) + level


@njit_inline
def decode_action(radio: Radio, action: int) -> tuple[int, int]:
    """Return the (level, beam) of `action`. Silence, and any negative index, give (0, 0)."""
    if action <= SILENCE:
        return 0, 0
    level_count = len(radio.power_w) - 1
    return 1 + (action - 1) % level_count, (action - 1) // level_count
