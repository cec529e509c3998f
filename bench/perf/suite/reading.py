"""Reading a user's tables."""

import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import ClassVar

from problems.io.flight_logs import read_flights

from .common import add_benchmarks

UAVS = 20


@add_benchmarks
class FlightTable:
    """Reading a flight log in metres or in degrees."""

    params: ClassVar = [[10_000, 1_000_000], ["metres", "degrees"]]
    param_names: ClassVar = ["rows", "form"]
    timeout = 600

    def setup(self, rows: int, form: str) -> None:
        """Write straight flights logged at 10 Hz; those in degrees have ISO timestamps."""
        self.directory = tempfile.TemporaryDirectory()
        self.path = Path(self.directory.name, "flights.csv")
        with self.path.open("w") as file:
            file.write(
                "t,id,x,y,z,battery\n" if form == "metres" else "t,id,lat,lon,alt_agl,battery\n"
            )
            for row in range(rows):
                t = row // UAVS / 10
                uav = row % UAVS
                if form == "metres":
                    file.write(f"{t},uav{uav},{2 * t:.3f},{100 * uav:.3f},120.5,87\n")
                else:
                    stamp = datetime.fromtimestamp(1.78e9 + t, UTC).isoformat()
                    file.write(
                        f"{stamp},uav{uav},{47 + t / 5e4:.7f},{8 + uav / 1e3:.7f},120.5,87\n"
                    )

    def teardown(self, rows: int, form: str) -> None:
        self.directory.cleanup()

    def run_workload(self) -> None:
        self.path.touch()  # invalidates the cached table
        read_flights(self.path, "jammer_at", None)
