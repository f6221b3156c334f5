"""Finding the learned signals of any network, and freezing them."""

from collections.abc import Collection, Iterator
from typing import Any

import nengo
from nengo.builder import Model, Signal

from nengo_rl.backends.kernel_types import KernelProcess
from nengo_rl.runtime.controller import Controller
from nengo_rl.runtime.paths import find_paths, get_endpoint

# A stock rule's update is applied one time step later, which can be in the next episode. RLS has the other.
STOCK_RULE_STATE = ("delta", "inv_gamma")


def iterate_rules(connection: nengo.Connection) -> Iterator[tuple[str, Any]]:
    rules = connection.learning_rule
    if isinstance(rules, list | dict):
        items = rules.items() if isinstance(rules, dict) else enumerate(rules)
        yield from ((f"learning_rule[{key}]", rule) for key, rule in items)
    elif rules is not None:
        yield "learning_rule", rules


def iterate_learned_signals(controller: Controller, model: Model) -> Iterator[tuple[str, Signal]]:
    paths = find_paths(controller)

    def select_declared(owner: Any, built: Any, path: str, others: Collection[str] = ()) -> list[tuple[str, Signal]]:
        signals = model.sig.get(built, {})
        names = (*getattr(owner, "persistent_state", ()), *(name for name in others if name in signals))
        return [(f"{path}.{name}", signals[name]) for name in names]

    for connection in controller.all_connections:
        path = paths[id(connection)]
        for name, rule in iterate_rules(connection):
            if rule.modifies == "encoders":
                ensemble = get_endpoint(connection.post_obj)
                yield f"{paths[id(ensemble)]}.encoders", model.sig[ensemble]["encoders"]
            else:
                yield f"{path}.weights", model.sig[connection]["weights"]
            yield from select_declared(rule.learning_rule_type, rule, f"{path}.{name}", STOCK_RULE_STATE)
    for ensemble in controller.all_ensembles:
        yield from select_declared(ensemble.neuron_type, ensemble.neurons, f"{paths[id(ensemble)]}.neurons")
    for node in controller.all_nodes:
        if isinstance(node.output, KernelProcess):
            candidates = (paths[id(owner)] for owner in (node, node.output) if id(owner) in paths)
            yield from select_declared(node.output, node.output, min(candidates, key=lambda path: path.count("[")))


def find_learned_signals(controller: Controller, model: Model) -> dict[str, Signal]:
    """Return the signals that persist between episodes, by attribute path or by the controller's own name."""
    named = controller.get_state_signals(model)
    return named | {key: s for key, s in iterate_learned_signals(controller, model) if s not in named.values()}


def freeze_signals(model: Model, learned: Collection[Signal]) -> None:
    """Remove the operators that write `learned`, which then are constants that the compiled loop does not copy."""
    bases, operators = {signal.base for signal in learned}, []
    for op in model.operators:
        if not any(signal.base in bases for signal in (*op.sets, *op.incs, *op.updates)):
            operators.append(op)
        elif any(signal.base not in bases for signal in (*op.sets, *op.incs)):
            raise ValueError(f"{op} both learns and computes an output, so evaluation cannot freeze it; split it")
    model.operators[:] = operators
