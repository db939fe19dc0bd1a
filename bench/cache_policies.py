"""Other engines' expert caches, simulated on a list of routes: [token][layer][experts]."""

from collections import defaultdict

Routes = list[list[list[int]]]


def misses_per_token(routes: Routes, slots: int, decay: float) -> float:
    """Each layer has an equal share of the slots, and evicts its least used expert, the oldest of equals.

    TurboFieldfare's counts never decay. A layer with fewer slots than a token needs keeps the most used of them.
    """
    layers = len(routes[0])
    misses = 0
    for layer in range(layers):
        share = slots // layers + (layer < slots % layers)
        counts: dict[int, float] = defaultdict(float)
        last_use: dict[int, int] = {}
        cached: set[int] = set()
        for step, token in enumerate(routes):
            used = token[layer]
            misses += len(set(used) - cached)
            for expert in counts:
                counts[expert] *= decay
            for expert in used:
                counts[expert] += 1
                last_use[expert] = step
            ranks = {expert: (expert in used, counts[expert], last_use[expert]) for expert in cached | set(used)}
            cached = set(sorted(ranks, key=ranks.__getitem__, reverse=True)[:share])
    return misses / len(routes)


def routes_from_trace(lines: list[str], active: int) -> Routes:
    """The generated tokens of a BigMoeOnEdge trace, each filled up to `active` experts a layer.

    The extra experts are the lowest-ranked ones of the token half the trace away that the token does not have.
    """
    steps: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for line in lines:
        if line.startswith("0,1,"):
            _, _, step, layer, _, expert = map(int, line.split(",")[:6])
            steps[step][layer].append(expert)
    traced = [[layers[layer] for layer in sorted(layers)] for _, layers in sorted(steps.items())]

    def filled(step: int, layer: int) -> list[int]:
        others = (traced[(step + len(traced) // 2 + ahead) % len(traced)] for ahead in range(len(traced)))
        spare = (expert for other in others for expert in reversed(other[layer]))
        experts = dict.fromkeys(traced[step][layer])
        while len(experts) < active:
            experts[next(spare)] = None
        return list(experts)

    return [[filled(step, layer) for layer in range(len(token))] for step, token in enumerate(traced)]
