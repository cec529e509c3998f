"""The registry entry of `u2u`."""

from pathlib import Path

from problems.protocol import Problem
from problems.u2u.scenario import Scenario

U2U = Problem(
    name="u2u",
    summary="Power and channel assignment for links within a formation",
    maximise=True,
    scenario=Scenario,
    instance="problems.u2u.instance:Instance",
    episode="problems.u2u.episode:Episode",
    picture="problems.u2u.picture:plot_instance",
    trace="problems.u2u.trace:iter_trace_steps",
    actions="problems.u2u.episode:get_action_limits",
    flat="problems.u2u.flat:flatten_observation",
    input_summary="problems.u2u.instance:summarise_flights",
    constants=("rules",),
    tiny={"links": 3, "slots": 3, "payload": 2},
    scenarios=Path(__file__).parent / "scenarios",
    default_scenario="paper",
    metrics=("u2b_rate", "u2u_rate", "success"),
    offers_state_delay=True,
    axis_labels={
        "u2b_rate": "U2B sum rate (bit/s/Hz)",
        "u2u_rate": "U2U sum rate (bit/s/Hz)",
        "success": "Share of payloads delivered",
        "outage_share": "Outage share",
        "highest_power_share": "Share at highest power",
        "lowest_power_share": "Share at lowest power",
        "uavs": "UAVs in the formation",
        "links": "U2U links",
        "payload": "Payload (bit/s/Hz, summed over slots)",
        "rician_k_db": "Rician K-factor (dB)",
    },
)
