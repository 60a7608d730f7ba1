"""Walking the trees for single points."""

from redtab.core.arrays import Floats
from redtab.solver.compiled import kernel
from redtab.solver.ensemble import Indices, Nodes, goes_left
from redtab.solver.pruning import Splits


@kernel
def leaf_regions(
    nodes: Nodes,
    splits: Splits,
    inputs: Floats,
    points: Indices,
    sums: Floats,
    low: Indices,
    high: Indices,
) -> None:
    """Sum each point's leaves, and narrow `low` and `high` to cells that reach the same ones."""
    for row in range(len(points)):
        sums[row] = 0.0
        for node in nodes.roots:
            while nodes.feature[node] >= 0:
                variable = splits.variable[node]
                left = variable >= 0 or goes_left(nodes, node, inputs[row, nodes.feature[node]])
                for edge in range(splits.first_edge[node], splits.end_edge[node]):
                    cell = splits.edges[edge]
                    if cell > points[row, variable]:
                        high[row, variable] = min(high[row, variable], cell - 1)
                        break
                    low[row, variable], left = max(low[row, variable], cell), not left
                node = nodes.child[node] + (0 if left else 1)
            sums[row] += nodes.value[node]
