"""The registry entry of `mdrs`."""

from pathlib import Path

from problems.mdrs.scenario import Scenario
from problems.protocol import Problem

MDRS = Problem(
    name="mdrs",
    summary="Slot, power and main-lobe scheduling under a jammer",
    maximise=True,
    scenario=Scenario,
    instance="problems.mdrs.instance:Instance",
    episode="problems.mdrs.episode:Episode",
    picture="problems.mdrs.picture:plot_instance",
    trace="problems.mdrs.trace:iter_trace_steps",
    actions="problems.mdrs.episode:get_action_limits",
    flat="problems.mdrs.flat:flatten_observation",
    input_summary="problems.mdrs.motion:summarise_flights",
    constants=("radio", "channel_offset_deg"),
    bit_fields=("channel_tx_cover", "channel_rx_cover"),
    tiny={"links": 3, "slots": 3, "buffer_packets": 14},
    scenarios=Path(__file__).parent / "scenarios",
    default_scenario="random",
    metrics=("packets", "delay_with_waiting_slots"),
    deadline_parameter="slot_ms",
    classes=("local", "distributed", "central", "clairvoyant"),
    offers_state_delay=True,
    axis_labels={
        "packets": "Packets sent",
        "dropped": "Packets dropped",
        "delay_slots": "Mean delay (slots)",
        "delay_p95_slots": "95th-percentile delay (slots)",
        "delay_with_waiting_slots": "Delay, waiting packets included (slots)",
        "energy_j": "Transmit energy (J)",
        "outage_share": "Outage share",
        "arrival_rate": "Arrival rate (packets/slot)",
        "main_gain_db": "Main-lobe gain (dB)",
        "side_gain_db": "Side-lobe gain (dB)",
        "doppler_hz": "Doppler frequency (Hz)",
        "rician_k_db": "Rician K-factor (dB)",
    },
)
