"""Which differences between two specs make them different runs."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from wxspec.checksums import digest
from wxspec.errors import UserError
from wxspec.spec.expressions import is_expression
from wxspec.spec.sections.data import READING_KEYS
from wxspec.spec.spec import Spec
from wxspec.spec.syntax import inline

if TYPE_CHECKING:
    from wxspec.compiler.plan import GraphPlan, Step

# These change how long, where or how fast a run goes, and not what it learns.
_FREE = {
    "data": {"path", "store", *READING_KEYS},  # the values are compared instead, so that files may move
    "task": set(),
    "train": {"steps", "epochs", "checkpoint_every", "micro_batch", "parallel", "shards", "compile", "sinks"}
    | {"optimize", "memory_budget", "recompute_calls", "space"},
}
_LONGEST_VALUE = 60


def identity(spec: Spec) -> dict[str, Any]:
    """All that a run may not change when it resumes."""
    resolved = spec.resolved()
    graph = {key: _without_recompute(resolved.get(key, {})) for key in ("blocks", "model")}
    read = set(_names_in_expressions(graph))
    sections = {key: getattr(spec, key).model_dump(mode="json", exclude=free) for key, free in _FREE.items()}
    for part in (sections["data"].get("boundary", {}), *sections["data"].get("others", {}).values()):
        part.pop("path", None)
    if (objective := sections["train"].get("objective", {})).get("residual_of"):
        objective["residual_of"] = "a run"  # whose weights are compared instead
    return {"params": {name: value for name, value in spec.params.items() if name in read}} | graph | sections


def changes(before: Spec, after: Spec) -> list[str]:
    """Each as `train.batch was 4 and is now 8`."""
    found = differences([identity(before), identity(after)])
    return [f"{key} was {brief(old)} and is now {brief(new)}" for key, (old, new) in found]


def model_digest(spec: Spec) -> str:
    """Of what the expressions come to, so that neither an unread param nor a default spelled out counts.

    It is equal for specs that train the same graph in the same way, from one seed and on the same paths.
    """
    from wxspec.compiler.expand import expand

    facts, train = identity(spec), spec.train
    if spec.model:
        with suppress(UserError):  # Where a plugin is not loaded, the text has to do.
            graph = spec.model.model_dump(mode="json", include={"grid", "init"}), _graph(expand(spec))
            facts |= {"params": None, "blocks": None, "model": graph}
    paths: object = [spec.data.path] if isinstance(spec.data.path, str) else spec.data.path
    external = (spec.data.boundary, *spec.data.others.values())
    paths = [paths, *more] if (more := [each.path for each in external if each and each.path]) else paths
    paths = [paths, frozen] if (frozen := train.objective.residual_of) else paths
    return digest([facts, paths, train.steps or f"{train.epochs} epochs"])


def _graph(plan: "GraphPlan") -> list[Any]:
    return [[_step(step) for step in plan.steps], [(port, each.key) for port, each in plan.outputs.items()]]


def _step(step: "Step") -> list[Any]:
    wiring = {port: [each.key for each in group] for port, group in step.wiring.items()}
    inside = _graph(step.body) if step.body else [_step(one) for one in step.rounds or ()]
    return [step.name, step.block and step.label, repr((step.options, step.init, step.round)), wiring, inside]


def _without_recompute(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    kept = {key: value for key, value in tree.items() if key != "recompute" or isinstance(value, dict)}
    return {key: _without_recompute(value) for key, value in kept.items()}


def _names_in_expressions(tree: Any) -> Iterator[str]:
    if isinstance(tree, dict | list):
        for entry in tree.values() if isinstance(tree, dict) else tree:
            yield from _names_in_expressions(entry)
    elif is_expression(tree):
        yield from re.findall(r"[A-Za-z_]\w*", tree)


def differences(trees: list[Any], path: tuple[str, ...] = ()) -> Iterator[tuple[str, list[Any]]]:
    """The dotted keys at which the trees differ, with their values."""
    if all(isinstance(tree, dict) for tree in trees):
        for key in dict.fromkeys(key for tree in trees for key in tree):
            yield from differences([tree.get(key) for tree in trees], (*path, key))
    elif any(tree != trees[0] for tree in trees):
        yield ".".join(path), trees


def brief(value: Any) -> str:
    text = "unset" if value is None else value if isinstance(value, str) else inline(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
