"""Ordering of operators into groups that run as one instruction."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence

from nengo.builder import Operator

HOST_KEY = "host"


def schedule_groups(
    operators: Sequence[Operator],
    successors: Mapping[Operator, Sequence[Operator]],
    merge_keys: Mapping[Operator, Hashable],
) -> Iterator[list[Operator]]:
    """Yield groups of independent operators with equal merge keys, in dependency order.

    Operators with the key None cost nothing and go first. Host operators follow if all are ready,
    because that leaves the kernels in one native routine. Otherwise the key with the largest
    fraction of its remaining operators ready goes next, which keeps the group count low.
    """
    indices = {op: index for index, op in enumerate(operators)}
    predecessor_counts = Counter(successor for op in operators for successor in successors[op])
    remaining_counts = Counter(merge_keys[op] for op in operators)
    ready: dict[Hashable, list[Operator]] = defaultdict(list)
    for op in operators:
        if predecessor_counts[op] == 0:
            ready[merge_keys[op]].append(op)
    while ready:
        key = None if None in ready else max(ready, key=lambda k: (len(ready[k]) / remaining_counts[k], k == HOST_KEY))
        group = sorted(ready.pop(key), key=indices.__getitem__)
        remaining_counts[key] -= len(group)
        yield group
        for op in group:
            for successor in sorted(successors[op], key=indices.__getitem__):
                predecessor_counts[successor] -= 1
                if predecessor_counts[successor] == 0:
                    ready[merge_keys[successor]].append(successor)
