"""The `mdrs` instance generator: fading, topologies and tables of homes."""

import numpy as np
import pytest
from scipy.special import j0

from problems.errors import InputError
from problems.mdrs import bessel
from problems.mdrs.instance import build_fading
from problems.mdrs.scenario import Scenario
from tests.helpers import make_instance


@pytest.mark.parametrize("doppler_hz", [5, 1000])
def test_fading_has_unit_mean_and_the_jakes_correlation(doppler_hz):
    fading = make_instance("mdrs", links=100, doppler_hz=doppler_hz).fading
    assert fading.mean() == pytest.approx(1, abs=0.03)
    measured = np.corrcoef(fading[:-1].ravel(), fading[1:].ravel())[0, 1]
    assert measured == pytest.approx(j0(2 * np.pi * doppler_hz * 0.02) ** 2, abs=0.02)


def test_j0_matches_scipy_and_released_bits():
    points = np.geomspace(0.1, 1e5, 200)
    assert [*map(bessel.compute_j0, points)] == pytest.approx(j0(points), abs=1e-13)
    released = {  # by SciPy 1.17.1, at these Doppler shifts
        5: "0x1.ceb36c6589acbp-1",
        30: "-0x1.9ba2575539403p-2",
        50: "0x1.c3208a31f1ab4p-3",
        1000: "0x1.9be28d1f4a9cap-5",
    }
    assert {
        hz: build_fading(Scenario(doppler_hz=hz)).correlation.hex() for hz in released
    } == released


def test_homes_are_fixed_in_paper_scenario_only():
    def compute_max_displacement(scenario):
        test, train = (make_instance("mdrs", 1, scenario, split) for split in ("test", "train"))
        return np.linalg.norm(test.tx - train.tx, axis=-1).max()

    assert 0 < compute_max_displacement("paper") <= 400 < compute_max_displacement("random")


def test_large_links_are_one_to_seven_kilometres_long_and_inside_the_area():
    instance = make_instance("mdrs", scenario="large", wander_m=0)
    lengths = np.linalg.norm(instance.tx - instance.rx, axis=-1)
    assert lengths.shape == (20, 100)
    assert 1000 <= lengths.min() < lengths.max() <= 7000
    assert 0 <= instance.rx.min() < instance.rx.max() <= 30_000


def test_homes_table_is_read_relative_to_scenario_file(tmp_path):
    (tmp_path / "homes.csv").write_text("rx_x,rx_y,tx_x,tx_y\n5,6,1,2\n7,8,3,4\n")
    (tmp_path / "scenario.toml").write_text('homes = "homes.csv"\nwander_m = 0\n')
    instance = make_instance("mdrs", scenario=tmp_path / "scenario.toml")
    assert instance.params.links == 2
    assert instance.tx[7].tolist() == [[1, 2], [3, 4]]
    assert instance.rx[0].tolist() == [[5, 6], [7, 8]]
    with pytest.raises(InputError, match="has 2 links, but links = 3"):
        make_instance("mdrs", scenario=tmp_path / "scenario.toml", links=3)
