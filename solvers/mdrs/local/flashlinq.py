"""`flashlinq`: Wu, Tavildar, Shakkottai, Richardson, Li, Laroia and Jovicic, "FlashLinQ: A
synchronous distributed scheduler for peer-to-peer ad hoc networks", IEEE/ACM Transactions on
Networking, 2013."""

import numpy as np

from problems.arrays import Bools, Floats
from problems.mdrs.channel import RX_END, TX_END
from solvers.mdrs.local import options as settings
from solvers.mdrs.local.scheduler import Contention, Scheduler
from solvers.mdrs.local.utility import compute_packet_values
from solvers.mdrs.slot.look_ahead import build_look_ahead


class FlashLinQ(Scheduler[settings.FlashLinQ]):
    """`flashlinq`: receivers and senders yield to links of higher priority."""

    def select_senders(self, contention: Contention) -> Bools:
        """Return [links] whether each link sends. After the first pass only the admitted links
        signal, and every link tests again, so that none keeps yielding to a link that has itself
        yielded."""
        options = self.options
        priority = self.compute_priorities(contention)
        power = contention.get_power()
        sends = contention.level > 0
        min_tx_sir = self.scale_sir(options.tx_yield_db)
        for _ in range(options.passes):
            # The senders' direct power signals.
            neighbour_w, neighbour_step_index, neighbour_priority = self.exchange_messages(
                contention, sends * power, contention.step_index[TX_END], priority
            )
            is_outranked = contention.is_outranked(neighbour_priority, priority)
            incident = neighbour_w * contention.compute_path_gain(RX_END, neighbour_step_index)
            contention.select_steps(RX_END, incident)
            interference = contention.sum_over_pairs(
                is_outranked * incident * contention.get_lobe_gain(RX_END)
            )
            is_receiver_clear = (
                contention.compute_signal() > self.scale_sir(options.rx_yield_db) * interference
            )
            # The receivers' inverse power echoes.
            echo = np.divide(
                1,
                contention.compute_signal(),
                out=np.zeros_like(power),
                where=sends & is_receiver_clear,
            )
            echo, neighbour_step_index = self.exchange_messages(
                contention, echo, contention.step_index[RX_END]
            )
            outgoing = (
                power[contention.link]
                * contention.get_lobe_gain(TX_END)
                * contention.compute_path_gain(TX_END, neighbour_step_index)
            )
            sends = is_receiver_clear & ~contention.has_any_pair(
                is_outranked & (min_tx_sir * outgoing * echo > 1)
            )
        return sends

    def compute_priorities(self, contention: Contention) -> Floats:
        """Return [links] the utility of each link's expected packets, or random priorities."""
        options = self.options
        memory = self.memory
        params = self.context.params
        if options.priority == "random":
            return self.context.rng.random(params.links)
        look_ahead = build_look_ahead(params, options.fairness_weight, 0.0)
        _, value = compute_packet_values(
            contention.observation,
            contention.neighbourhoods,
            memory.slot,
            params.slots,
            1.0,
            look_ahead,
        )
        return value[np.arange(params.links), contention.count_packets()]
