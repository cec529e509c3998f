"""The paths of UAVs over time, and sampling an episode from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self

import numpy as np

from problems.arrays import Floats, Ints
from problems.errors import InputError
from problems.io.files import prefix_errors
from problems.scenarios import split_of

SPLIT_FRACTIONS = {"train": (0.0, 0.6), "validation": (0.6, 0.8), "test": (0.8, 1.0)}
"""Each split's fraction of the time in which all UAVs fly."""
MIN_GAP_S = 5
MIN_GAP_INTERVALS = 10
"""An interval is a gap if it exceeds both MIN_GAP_S and this many median intervals."""
MAX_SPEED_MPS = 1000


@dataclass(frozen=True, eq=False)
class Track:
    """One UAV's samples, in order of time."""

    id: str
    path: Path
    times: Floats
    """[samples] in seconds from the earliest position of the log."""
    positions: Floats
    """[3, samples] in metres."""
    lines: Ints
    """[samples] line numbers in `path`."""
    landings: tuple[tuple[float, float], ...] = ()
    """The start and end times of each stop on the ground between two flights."""

    def select_samples(self, samples: np.ndarray | slice) -> Self:
        """Return the track with only these samples."""
        return replace(
            self,
            times=self.times[samples],
            positions=self.positions[:, samples],
            lines=self.lines[samples],
        )

    def compute_distances(self) -> Floats:
        """Return the distances [samples - 1] between consecutive positions."""
        return np.linalg.norm(np.diff(self.positions), axis=0)

    def interpolate_positions(self, times: Floats) -> Floats:
        """Return the positions [3, len(times)] at `times`."""
        return np.array([np.interp(times, self.times, axis) for axis in self.positions])

    def build_error(self, sample: int, message: str) -> InputError:
        """Return an error that names the file and the line of `sample`."""
        return InputError(f"{self.path}: Line {self.lines[sample]}: {message}")


@dataclass(frozen=True, eq=False)
class Flights:
    """The airborne part of every UAV's log. A UAV that never flies has under two samples."""

    path: Path
    """The log's name in messages: its file, or the files' pattern or directory."""
    tracks: Sequence[Track]

    @property
    def ids(self) -> list[str]:
        """The id of each track."""
        return [track.id for track in self.tracks]

    @cached_property
    def flying_tracks(self) -> list[Track]:
        """The tracks with at least two airborne samples."""
        return [track for track in self.tracks if len(track.times) > 1]

    @cached_property
    def span(self) -> tuple[float, float]:
        """The start and end of the time in which all UAVs fly, whichever of them have links."""
        last_to_start = max(self.flying_tracks, key=lambda track: track.times[0])
        first_to_end = min(self.flying_tracks, key=lambda track: track.times[-1])
        start = last_to_start.times[0]
        end = first_to_end.times[-1]
        if start >= end:
            raise InputError(
                f"{self.path}: The flights never overlap: {first_to_end.id!r} ends in line "
                f"{first_to_end.lines[-1]}, {start - end:g} s before {last_to_start.id!r} begins "
                f"in line {last_to_start.lines[0]}."
            )
        return start, end

    def sample_positions(
        self,
        uavs: Sequence[int],
        slots: int,
        slot_s: float,
        max_gap_s: float | None,
        rng: np.random.Generator,
    ) -> Floats:
        """Return positions [slots, uavs, 3] in metres from a random start time.

        All slots lie within the split of `rng`.
        """
        tracks = tuple(self.tracks[uav] for uav in uavs)
        start_s, end_s = self.span
        _require_continuous_flight(tracks, start_s, end_s, max_gap_s)
        required_s = slots * slot_s / min(high - low for low, high in SPLIT_FRACTIONS.values())
        if end_s - start_s < required_s:
            raise InputError(
                f"{self.path}: The UAVs fly together for {end_s - start_s:g} s, which is too "
                f"short. Episodes of {slots * slot_s:g} s need {required_s:g} s, so that each "
                "split holds one."
            )
        fractions = np.array(SPLIT_FRACTIONS[split_of(rng)])
        split_start, split_end = start_s + (end_s - start_s) * fractions
        start = split_start + rng.random() * (split_end - split_start - slots * slot_s)
        times = start + slot_s * np.arange(slots)
        return np.array([track.interpolate_positions(times) for track in tracks]).transpose(2, 0, 1)

    def format_summary(self, anchor_name: str) -> str:
        """Return one line on the time in which all UAVs fly, with heights above `anchor_name`."""
        start_s, end_s = self.span
        track_speeds = []
        track_heights = []
        for track in self.flying_tracks:
            inner_times = track.times[(track.times > start_s) & (track.times < end_s)]
            times = np.concatenate([[start_s], inner_times, [end_s]])
            positions = track.interpolate_positions(times)
            track_speeds.append(np.linalg.norm(np.diff(positions), axis=0) / np.diff(times))
            track_heights.append(positions[2])
        speeds = np.concatenate(track_speeds)
        heights = np.concatenate(track_heights)
        uav_count = len(self.flying_tracks)
        return (
            f"Read {self.path.name}: {uav_count} UAV{'s' * (uav_count > 1)} airborne together for "
            f"{end_s - start_s:,.1f} s; speed median {np.median(speeds):.1f}, max "
            f"{speeds.max():.1f} m/s; heights {heights.min():.0f} to {heights.max():.0f} m above "
            f"the {anchor_name}."
        )


@lru_cache(maxsize=4)
def _require_continuous_flight(
    tracks: tuple[Track, ...], start_s: float, end_s: float, max_gap_s: float | None
) -> None:
    """Reject a track that does not fly, lands or has a gap between `start_s` and `end_s`."""
    for track in tracks:
        with prefix_errors(track.path):
            if len(track.times) < 2:
                raise InputError(
                    f"{track.id!r} is above the ground at "
                    f"{'only one time' if len(track.times) else 'no time'}; a flight needs two. "
                    "Remove a UAV that does not fly, and give a fixed node its antenna's height."
                )
            for start, end in track.landings:
                if end > start_s and start < end_s:
                    start_line, end_line = track.lines[np.searchsorted(track.times, [start, end])]
                    raise InputError(
                        f"{track.id!r} stands on the ground for {end - start:g} s between lines "
                        f"{start_line} and {end_line}. Keep the rows of one flight."
                    )
            intervals = np.diff(track.times)
            median_interval = np.quantile(intervals, 0.5, method="lower")
            is_gap = intervals > (max_gap_s or max(MIN_GAP_S, MIN_GAP_INTERVALS * median_interval))
            is_in_span = (track.times[1:] > start_s) & (track.times[:-1] < end_s)
            for index in np.flatnonzero(is_gap & is_in_span):
                raise InputError(
                    f"{track.id!r} has a gap of {intervals[index]:g} s between lines "
                    f"{track.lines[index]} and {track.lines[index + 1]}. Keep the rows on one side "
                    f"of it, or set max_gap_s = {np.ceil(intervals[index]):.0f} if it flew "
                    "straight."
                )
