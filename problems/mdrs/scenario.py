"""The parameters of `mdrs`."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from problems.flight_settings import FileList, TimeUnit, ZAxis, require_flights
from problems.settings import AddedLater, ForDrawing, ReplacedBy, Settings

MAX_FADING_VALUES = 100_000_000

Coordinate = Annotated[float, Field(ge=-1e8, le=1e8)]
Position = Annotated[tuple[Coordinate, ...], Field(min_length=2, max_length=3)]
Rate = Annotated[float, Field(ge=0, le=1e6)]
Range = tuple[Annotated[float, Field(ge=0, le=1e5)], Annotated[float, Field(ge=0, le=1e5)]]
PatternPoint = tuple[
    Annotated[float, Field(ge=0, le=180)], Annotated[float, Field(ge=-100, le=100)]
]
Pattern = Annotated[tuple[PatternPoint, ...], Field(min_length=1, max_length=100_000)]
_REPLACED_BY_PATTERN = ReplacedBy("antenna_pattern", "antenna_table")


class Scenario(Settings):
    """The radio, traffic and geometry parameters from which `mdrs` instances are generated."""

    objective: Literal["fair-packets", "packets"] = "fair-packets"
    """Fairness-weighted packets (the paper's P2) or unweighted packets (P1)."""
    links: int = Field(default=10, ge=1, le=2000)
    """Sender and receiver pairs."""
    slots: int = Field(default=20, ge=1, le=10_000)
    """Slots in a frame."""
    slot_ms: float = Field(default=20, ge=0.001, le=10_000)
    """Length of a slot."""
    bandwidth_mhz: float = Field(default=5, ge=0.001, le=10_000)
    """Width of the one shared channel."""
    carrier_ghz: float = Field(default=5, ge=0.001, le=1000)
    """Carrier frequency."""
    noise_dbm_per_hz: float = Field(default=-174, ge=-250, le=0)
    """Noise density."""
    packet_kbit: float = Field(default=50, ge=0.001, le=1e6)
    """Packet size."""
    min_rate_mbps: float = Field(default=22.5, ge=0, le=1e6)
    """A link below this rate sends nothing."""
    buffer_packets: int = Field(default=50, ge=1, le=10_000)
    """Maximum queue length; further arrivals are dropped."""
    power_levels: int = Field(default=9, ge=1, le=64)
    """Levels, evenly spaced in dB; a single one is the highest power."""
    min_power_dbm: float = Field(default=5, ge=-100, le=100)
    """Power of level 1."""
    max_power_dbm: float = Field(default=38, ge=-100, le=100)
    """Power of the highest level."""
    beamwidth_deg: float = Field(default=20, gt=0, le=360)
    """Width of a main lobe."""
    beam_steps: int = Field(default=5, ge=0, le=15)
    """Steps to either side; the last rotates a lobe by half its width."""
    antenna: Annotated[Literal["flat", "parabolic"], _REPLACED_BY_PATTERN, AddedLater()] = "flat"
    """The main lobe's shape."""
    main_gain_db: Annotated[float, ReplacedBy("antenna_pattern")] = Field(
        default=15, ge=-100, le=100
    )
    """Antenna gain on the main lobe's axis; the peak of an antenna_table that peaks at 0 dB."""
    side_gain_db: Annotated[float, _REPLACED_BY_PATTERN] = Field(default=0, ge=-100, le=100)
    """Antenna gain outside that lobe."""
    antenna_pattern: Annotated[Pattern | None, ReplacedBy("antenna_table"), AddedLater()] = None
    """Custom antenna: [[degrees off the axis, gain in dB], ...], ascending from 0°."""
    antenna_table: Path | None = None
    """The same as a CSV table with angle_deg, gain_db."""
    jammer_power_dbm: float = Field(default=38, ge=-300, le=200)
    """The jammer's power."""
    jammer_beamwidth_deg: float = Field(default=18, gt=0, le=360)
    """Width of the jammer's lobe, and its rotation per slot."""
    jammer_main_gain_db: float = Field(default=15, ge=-100, le=100)
    """The jammer's gain inside its lobe."""
    jammer_side_gain_db: float = Field(default=0, ge=-100, le=100)
    """The jammer's gain outside it."""
    arrival_rate: Annotated[Rate | tuple[Rate, ...], ForDrawing()] = 12
    """Mean packet arrivals per link and slot (Poisson): one number, or one for each link."""
    rician_k_db: Annotated[float | None, ForDrawing(), AddedLater()] = Field(None, ge=-100, le=100)
    """K factor of the fading; without it, Rayleigh fading."""
    doppler_hz: Annotated[float, ForDrawing()] = Field(default=1000, ge=0, le=1e6)
    """Doppler frequency, which sets the correlation of the fading between slots."""
    area_m: Annotated[float, ForDrawing(("homes", "jammer_at"), "flights")] = Field(
        default=10_000, ge=1, le=1e7
    )
    """Side of the square that holds the homes."""
    link_length_m: Annotated[tuple[float, float] | None, ForDrawing("homes", "flights")] = None
    """Minimum and maximum link length; without it both ends are uniform in the area."""
    wander_m: Annotated[float, ForDrawing("flights")] = Field(default=200, ge=0, le=1e6)
    """Maximum distance of a UAV from its home."""
    wander_steps: Annotated[int, ForDrawing("flights")] = Field(default=5, ge=1, le=1000)
    """Evenly spaced radii beyond zero, up to wander_m."""
    height_m: Annotated[Range | None, ForDrawing("flights"), AddedLater()] = None
    """Minimum and maximum UAV height above the jammer; without it, all are in one plane."""
    speed_mps: Annotated[Range | None, ForDrawing("flights"), AddedLater()] = None
    """Minimum and maximum speed at which a home flies straight and level."""
    topology_seed: Annotated[int | None, ForDrawing("homes", "flights")] = Field(
        default=None, ge=0, le=2**128
    )
    """Seed of one set of homes that all instances share."""
    homes: Path | None = None
    """Custom homes: a CSV table with tx_x, tx_y, rx_x, rx_y in metres."""
    flights: Path | FileList | None = None
    """Flight log: CSV with t, id and x, y, z or lat, lon, alt; or a file for each UAV."""
    link_table: Path | None = None
    """Their links: a CSV table with sender, receiver (ids) and optionally arrival_rate."""
    max_gap_s: Annotated[float | None, ForDrawing(), AddedLater()] = Field(None, gt=0)
    """Maximum interval between a UAV's rows in flights; without it, 10 typical ones or 5 s."""
    time_unit: Annotated[TimeUnit | None, ForDrawing(), AddedLater()] = None
    """The unit of the times in flights, if their header states none."""
    z_axis: Annotated[ZAxis | None, ForDrawing(), AddedLater()] = None
    """The direction in which the heights in flights count, if their header states none."""
    jammer_at: Annotated[Position | None, ForDrawing(), AddedLater()] = None
    """Jammer position in the table's coordinates; else the centre of area_m or of flights."""

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        """Reject values that contradict each other or exceed the size limit."""
        if self.min_power_dbm > self.max_power_dbm:
            raise ValueError(
                "min_power_dbm is above max_power_dbm "
                f"({self.min_power_dbm:g} > {self.max_power_dbm:g})"
            )
        if self.side_gain_db > self.main_gain_db and not self.antenna_table:
            raise ValueError(
                "side_gain_db is above main_gain_db "
                f"({self.side_gain_db:g} > {self.main_gain_db:g})"
            )
        if self.slots * self.links**2 > MAX_FADING_VALUES:
            raise ValueError(
                f"slots × links² is above the limit of {MAX_FADING_VALUES:,}, "
                f"with slots = {self.slots} and links = {self.links}"
            )
        lengths = self.link_length_m
        if lengths and not 0 <= lengths[0] <= lengths[1] <= self.area_m / 2:
            raise ValueError(
                "link_length_m should be [minimum, maximum], from 0 to area_m / 2 = "
                f"{self.area_m / 2:g}, not {list(lengths)}"
            )
        for name in ("height_m", "speed_mps"):
            limits = getattr(self, name)
            if limits and limits[0] > limits[1]:
                raise ValueError(f"{name} should be [minimum, maximum], not {list(limits)}")
        angles = [angle for angle, _ in self.antenna_pattern or [(0, 0)]]
        if angles[0] != 0 or angles != sorted({*angles}):
            raise ValueError(
                f"the angles of antenna_pattern should rise from 0, but are {angles!r:.80}"
            )
        if self.flights and self.homes:
            raise ValueError("give homes or flights, not both")
        if bool(self.flights) != bool(self.link_table):
            raise ValueError("flights and link_table are needed together")
        require_flights(self)
        if len(self.jammer_at or ()) == 3 and not (self.height_m or self.flights):
            raise ValueError("jammer_at has a height, but the UAVs have none; set height_m too")
        rates = self.arrival_rate
        has_link_table = self.homes or self.flights
        if isinstance(rates, tuple) and len(rates) != self.links and not has_link_table:
            raise ValueError(f"arrival_rate has {len(rates)} values for {self.links} links")
        return self
