"""`itlinq` and `itlinq-distributed`: Naderializadeh and Avestimehr, "ITLinQ: A new approach for
spectrum sharing in device-to-device communication systems", IEEE JSAC, 2014."""

import numpy as np

from problems.arrays import Bools, Floats
from problems.mdrs.channel import RX_END, TX_END
from solvers.mdrs.local import options as settings
from solvers.mdrs.local.neighbourhood import QUEUE
from solvers.mdrs.local.scheduler import Contention, Scheduler, to_linear


class ITLinQ(Scheduler[settings.ITLinQ]):
    """ITLinQ without messages, in which a link tests against all near links of higher priority."""

    def select_senders(self, contention: Contention) -> Bools:
        """Return [links] whether each link passes the test. Without messages a link cannot know
        which links send, so it assumes that every near link with a longer queue sends at the common
        level."""
        neighbour_queue = contention.observation.features[
            contention.link, contention.neighbour, QUEUE
        ]
        is_outranked = contention.is_outranked(neighbour_queue, contention.queue)
        incoming_gain, outgoing_gain = (
            contention.compute_path_gain(end) * contention.get_lobe_gain(end)
            for end in (RX_END, TX_END)
        )
        inr = np.maximum(
            self.common_w * incoming_gain, contention.get_power()[contention.link] * outgoing_gain
        )
        return ~contention.has_any_pair(
            is_outranked & (inr > _compute_max_inr(contention, self.options))
        )


class DistributedITLinQ(Scheduler[settings.DistributedITLinQ]):
    """ITLinQ in which a link tests only against the admitted links of higher priority."""

    def select_senders(self, contention: Contention) -> Bools:
        """Return [links] whether each link is admitted.

        Each communication round repeats the test against the links that the previous round
        admitted. After r rounds, every link whose longest chain of conflicts toward higher
        priorities has at most r edges has the result of sequential admission.
        """
        power_w = contention.get_power()
        neighbour_w, *neighbour_step_index = self.exchange_messages(
            contention, power_w, *contention.step_index
        )
        incident = neighbour_w * contention.compute_path_gain(RX_END, neighbour_step_index[TX_END])
        outgoing = power_w[contention.link] * contention.compute_path_gain(
            TX_END, neighbour_step_index[RX_END]
        )
        inr = np.maximum(
            incident * contention.get_lobe_gain(RX_END), outgoing * contention.get_lobe_gain(TX_END)
        )
        neighbour_queue = contention.observation.features[
            contention.link, contention.neighbour, QUEUE
        ]
        must_yield = contention.is_outranked(neighbour_queue, contention.queue)
        must_yield &= inr > _compute_max_inr(contention, self.options)

        is_neighbour_admitted = neighbour_w > 0
        is_admitted = (power_w > 0) & ~contention.has_any_pair(must_yield & is_neighbour_admitted)
        for _ in range(self.options.rounds - 1):
            is_neighbour_admitted = self.exchange_messages(contention, is_admitted)[0] > 0
            is_admitted = (power_w > 0) & ~contention.has_any_pair(
                must_yield & is_neighbour_admitted
            )
        contention.select_steps(RX_END, is_neighbour_admitted * incident)
        return is_admitted


def _compute_max_inr(contention: Contention, options: settings.ITLinQ) -> Floats:
    """Return [pairs] the threshold M × SNR^η of each pair's own link."""
    return (to_linear(options.m_db) * contention.compute_signal() ** options.eta)[contention.link]
