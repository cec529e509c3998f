"""A slow `taskmap` scorer written from its statement. It shares no code with the kernels."""

import statistics

from tests.problems.mdrs.reference import compute_reference_jain


def compute_reference_score(instance, actions):
    """Return the objective and metrics, or None if an action's keys differ from the offers."""
    params = instance.params
    requests = instance.requests
    running = {}
    deviations = []
    jain_indices = []
    cost = traffic = failed = completed = 0

    def compute_usage(node, resource):
        return sum(
            task[resource]
            for index, nodes in running.items()
            for task, task_node in zip(requests[index].tasks, nodes, strict=True)
            if task_node == node
        )

    def compute_weighted_load(cpu, memory):
        return params.cpu_weight * cpu + (1 - params.cpu_weight) * memory

    for window, action in enumerate(actions):
        down = {node for node, first, last in instance.outages if first <= window <= last}
        running = {
            index: nodes
            for index, nodes in running.items()
            if window < requests[index].window + requests[index].duration
        }
        offers = [index for index, nodes in running.items() if down & set(nodes)]
        running = {index: nodes for index, nodes in running.items() if index not in offers}
        offers += [index for index, request in enumerate(requests) if request.window == window]
        if set(map(str, offers)) != set(action):
            return None
        for index in sorted(offers):
            request = requests[index]
            nodes = action[str(index)]
            has_failed = nodes is None or bool(down & set(nodes))
            if not has_failed:
                running[index] = list(nodes)
                has_failed = any(
                    compute_usage(node, resource) > instance.nodes[node][resource] + 1e-9
                    for node in nodes
                    for resource in (0, 1)
                )
            if has_failed:
                running.pop(index, None)
                failed += len(request.tasks)
                cost += params.failure_cost * len(request.tasks)
                continue
            for (tail, head), bandwidth in zip(request.edges, request.bandwidth, strict=True):
                edge_cost = bandwidth * instance.link_cost[nodes[tail]][nodes[head]]
                traffic += edge_cost
                cost += params.bandwidth_weight * edge_cost
            if request.placement_cost is not None:
                cost += sum(request.placement_cost[task][node] for task, node in enumerate(nodes))
        loads = [
            compute_weighted_load(compute_usage(node, 0), compute_usage(node, 1))
            / compute_weighted_load(*instance.nodes[node])
            for node in range(len(instance.nodes))
            if node not in down
        ]
        deviations.append(statistics.pstdev(map(float, loads)) if loads else 0)
        jain_indices.append(compute_reference_jain(loads))
        cost += params.balance_weight * deviations[-1]
        ending = [
            index
            for index in running
            if requests[index].window + requests[index].duration == window + 1
        ]
        completed += sum(len(requests[index].tasks) for index in ending)
    return {
        "objective": cost,
        "fairness": statistics.fmean(jain_indices),
        "imbalance": statistics.fmean(deviations),
        "bandwidth": traffic,
        "failed_tasks": failed,
        "failure_rate": failed / max(1, sum(len(request.tasks) for request in requests)),
        "throughput": completed / len(actions),
    }
