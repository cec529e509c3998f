"""The parameters of `u2u`."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from problems.flight_settings import FileList, TimeUnit, ZAxis, require_flights
from problems.settings import AddedLater, ForDrawing, Settings

MAX_GAINS = 100_000_000

Dbm = Annotated[float, Field(ge=-300, le=100)]
Coordinate = Annotated[float, Field(ge=-1e8, le=1e8)]
Position = Annotated[tuple[Coordinate, ...], Field(min_length=2, max_length=3)]


class Scenario(Settings):
    """The radio, payload and geometry parameters from which `u2u` instances are generated."""

    uavs: int = Field(default=8, ge=2, le=2000)
    """UAVs in the formation."""
    uplinks: int = Field(default=8, ge=1, le=256)
    """Channels; UAV m sends to the base station on channel m."""
    links: int | None = Field(default=None, ge=1, le=2000)
    """U2U links, assigned to the senders round-robin; without it, one for each UAV."""
    slots: int = Field(default=20, ge=1, le=10_000)
    """Slots in an episode, within which each payload is due."""
    payload: float = Field(default=8, gt=0, le=1e9)
    """Required sum of a link's rates over the slots, in bit/s/Hz."""
    u2b_weight: float = Field(default=0.1, ge=0, le=1)
    """a: weight of the uplinks' rates."""
    u2u_weight: float = Field(default=0.1, ge=0, le=1)
    """b: weight of the links' rates. Lateness weighs 1 - a - b."""
    u2b_power_dbm: Dbm = 23
    """Power of an uplink."""
    u2u_power_dbm: tuple[Dbm, ...] = Field(default=(23, 15, 10), min_length=1, max_length=16)
    """The power of each level."""
    noise_dbm: float = Field(default=-96, ge=-200, le=100)
    """Noise on a channel."""
    u2u_gain_db: float = Field(default=-31.5, ge=-200, le=100)
    """Gain between UAVs at one metre."""
    path_loss_exponent: float = Field(default=2, ge=0, le=8)
    """Exponent of the distance in the path loss between UAVs."""
    carrier_ghz: float = Field(default=1, ge=0.001, le=1000)
    """Carrier frequency, for the loss to the base station."""
    base_height_m: float = Field(default=25, ge=0, le=1e5)
    """Height of the base station's mast."""
    los_loss_db: float = Field(default=1, ge=0, le=200)
    """Loss beyond free space with a line of sight."""
    nlos_loss_db: float = Field(default=20, ge=0, le=200)
    """Loss beyond free space without one."""
    los_alpha: float = Field(default=12, ge=0, le=90)
    """α of the line-of-sight probability."""
    los_beta: float = Field(default=0.135, ge=0, le=3)
    """β of the line-of-sight probability."""
    rician_k_db: Annotated[float, ForDrawing()] = Field(default=10, ge=-100, le=100)
    """K factor of the fading."""
    correlation: Annotated[float, ForDrawing(), AddedLater()] = Field(default=0, ge=0, le=1)
    """Correlation of the fading's scattered component between consecutive slots."""
    cube_m: Annotated[float, ForDrawing("formation", "flights")] = Field(default=200, gt=0, le=1e6)
    """Side of the formation."""
    reach_m: Annotated[float, ForDrawing("formation", "flights")] = Field(
        default=1000, gt=0, le=1e7
    )
    """The cube lies within this distance of the origin in x and in y."""
    altitude_m: Annotated[tuple[Coordinate, Coordinate], ForDrawing("formation", "flights")] = (
        100,
        2000,
    )
    """The cube lies between these heights."""
    formation: Path | None = None
    """Custom positions: a CSV table with x, y, z in metres."""
    flights: Path | FileList | None = None
    """Flight log: CSV with t, id and x, y, z or lat, lon, alt; or a file for each UAV."""
    max_gap_s: Annotated[float | None, ForDrawing(), AddedLater()] = Field(None, gt=0)
    """Maximum interval between a UAV's rows in flights; without it, 10 typical ones or 5 s."""
    time_unit: Annotated[TimeUnit | None, ForDrawing(), AddedLater()] = None
    """The unit of the times in flights, if their header states none."""
    z_axis: Annotated[ZAxis | None, ForDrawing(), AddedLater()] = None
    """The direction in which the heights in flights count, if their header states none."""
    link_table: Path | None = None
    """Custom links: a CSV table with sender, receiver (ids, or rows from 0)."""
    base_station_at: Annotated[Position | None, ForDrawing(), AddedLater()] = None
    """The mast's foot in the table's coordinates; else the origin, or the centre of flights."""

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        """Reject values that contradict each other or exceed the size limit."""
        if self.u2b_weight + self.u2u_weight > 1 + 1e-12:
            raise ValueError(
                "u2b_weight and u2u_weight add up to more than 1 "
                f"({self.u2b_weight:g} + {self.u2u_weight:g})"
            )
        has_position_file = self.formation or self.flights
        if self.formation and self.flights:
            raise ValueError("give formation or flights, not both")
        if self.base_station_at and not has_position_file:
            raise ValueError("base_station_at needs a formation or flights in the same coordinates")
        require_flights(self)
        if self.uavs < self.uplinks and not has_position_file:
            raise ValueError(f"{self.uavs} UAVs are fewer than the {self.uplinks} uplinks")
        if self.slots * self.uplinks * max(self.uavs, self.links or 0) ** 2 > MAX_GAINS:
            raise ValueError(
                f"slots × uplinks × (UAVs or links)² is above the limit of {MAX_GAINS:,}, with "
                f"slots = {self.slots}, uplinks = {self.uplinks}, uavs = {self.uavs} and "
                f"links = {self.links or self.uavs}"
            )
        low, high = self.altitude_m
        if self.cube_m > min(2 * self.reach_m, high - low):
            raise ValueError(
                f"cube_m = {self.cube_m:g} does not fit within reach_m = {self.reach_m:g} "
                f"and altitude_m = [{low:g}, {high:g}]"
            )
        return self
