"""A resolved spec: its parents, profile and overrides merged in, and its sections typed."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Any, Literal

from pydantic import Field as Constraint

from wxspec.errors import Location, SpecError, suggest
from wxspec.result import html
from wxspec.spec import chain, syntax
from wxspec.spec.expressions import Params, evaluate, is_expression
from wxspec.spec.frame import BOUNDARY, CLIMATE_MODEL, PRESCRIBED, External, Frame, Window
from wxspec.spec.idle import Origin
from wxspec.spec.merge import first_input, merge, unless_in
from wxspec.spec.section import Section
from wxspec.spec.sections.data import DataSection
from wxspec.spec.sections.evaluate import EvaluateSection
from wxspec.spec.sections.generative import SamplerSection
from wxspec.spec.sections.graph import CompositeSection, ModelSection, PaperSection
from wxspec.spec.sections.task import TaskSection
from wxspec.spec.sections.train import TrainSection
from wxspec.spec.signature import Signature
from wxspec.spec.tree import Map, located, place_of
from wxspec.spec.validate import S, validate

VERSION = 1
_MOST_CALLS = 100_000
_OF_EMULATORS = {"task": ["sequence"]}
_OF_FORECASTS = {
    "task": [
        "history",
        "lead",
        "spacing",
        "conserve",
        "prescribed",
        "prescribed_where",
        "budget",
        "longer_leads",
        "output_times",
        "warm_up",
        "reset",
    ],
    "train": ["rollout", "rollout_after", "rollout_every", "rollout_gradients", "recompute_calls"],
    "evaluate": ["leads", "every", "metrics", "rim", "thresholds", "block", "ensemble", "point"],
}

_MORE_IN_SCORING, _FEW_POINTS = 4, 2**14


class Changes(Section):
    description: str | None = None
    params: dict[str, Any] | None = None
    """Values that `$name` and `$(...)` refer to, and that `--set name=...` changes."""
    data: dict[str, Any] | None = None
    task: dict[str, Any] | None = None
    blocks: dict[str, Any] | None = None
    """Composites: blocks written in YAML."""
    model: dict[str, Any] | None = None
    train: dict[str, Any] | None = None
    evaluate: dict[str, Any] | None = None
    paper: dict[str, Any] | None = None


class Stage(Changes):
    name: str = Constraint(pattern=r"^\w[\w-]*$")


class Layer(Changes):
    """What a profile may change."""

    stages: list[Stage] | None = Constraint(None, max_length=100)
    """Runs that follow each other, each from the last one's weights and with its own changes to the spec."""


class SpecFile(Layer):
    wxspec: Literal[1] | None = None
    """The version of the spec language."""
    extends: str | list[str] | None = None
    """Parents: paths from this file's folder, or names of shipped specs. Later ones go over earlier ones."""
    profiles: dict[str, Layer | None] | None = None
    """Named sets of changes, chosen with `--profile`."""


@dataclass(frozen=True, repr=False)
class Spec:
    name: str
    profile: str
    profiles: tuple[str, ...]
    """Those that the files offer."""
    tree: Map
    params: dict[str, Any]
    data: DataSection
    task: TaskSection
    model: ModelSection | None
    """None in a file that only declares data."""
    train: TrainSection
    evaluate: EvaluateSection
    origin: Origin = field(compare=False)
    warnings: tuple[str, ...] = field(default=(), compare=False)
    """Of edits that do nothing, each in plain sentences."""

    @classmethod
    def from_tree(
        cls, tree: Map, path: Path, profile: str, profiles: tuple[str, ...], origin: Origin
    ) -> "Spec":
        validate(Layer, tree, "the spec")
        written = tree.get("params", Map(tree.where))
        for name in written:
            if not re.fullmatch(r"[A-Za-z_]\w*", name) or name == "i":
                fix = "Use letters, digits and _. The name `i` is taken by `repeat`."
                raise SpecError(f"'{name}' cannot name a param", fix, written.place(name))
        params = dict(Params(written))

        def typed(section: type[S], key: str, unevaluated: tuple[str, ...] = ()) -> S:
            values: Map = tree.get(key, Map(tree.where))
            evaluated = evaluate(values.without(*unevaluated), params, values.where)
            for name in set(unevaluated) & set(values):
                evaluated.put(name, values[name], values.place(name))
            return validate(section, without_nulls(evaluated), f"`{key}`")

        composites = tree.get("blocks", Map(tree.where))
        for name, composite in composites.items():
            if not isinstance(composite, Map):
                raise SpecError(
                    f"composite '{name}' is not a mapping", "Give it `nodes`.", composites.place(name)
                )
            validate(CompositeSection, composite, f"composite '{name}'")
        typed(PaperSection, "paper", ("terms", "params", "flops"))
        model = typed(ModelSection, "model", ("nodes",)) if "model" in tree else None
        data, task = typed(DataSection, "data"), typed(TaskSection, "task")
        train, scoring = typed(TrainSection, "train"), typed(EvaluateSection, "evaluate")
        spec = cls(path.stem, profile, profiles, tree, params, data, task, model, train, scoring, origin)
        spec._check_keys_suit_task()
        spec._check_keys_suit_objective()
        if (last := max(scoring.leads or [0])) > _MOST_CALLS * task.lead > 0:
            cause = f"a lead of {last:,.0f} h takes over {_MOST_CALLS:,} calls of the model"
            raise SpecError(cause, "Score shorter leads.", spec.place("evaluate", "leads"))
        return spec

    @property
    def emulates(self) -> bool:
        """Whether the task is to map forcings to climate, and not to forecast."""
        return self.data.scenarios is not None

    def stages(self) -> "dict[str, Spec]":
        """Each as a spec of its own. What `--set` gives goes over them all."""
        found = dict[str, Spec]()
        for stage in self.tree.get("stages", ()):
            if stage["name"].lower() in map(str.lower, found):
                raise SpecError(
                    f"two stages are called '{stage['name']}'", "Rename one.", stage.place("name")
                )
            for name in stage.get("params", {}).keys() - self.params.keys():
                raise SpecError(
                    f"there is no param '{name}'", suggest(name, self.params), stage.place("params")
                )
            changes = reduce(unless_in, self.origin.overrides, stage.without("name"))
            found[stage["name"]] = self._with_tree(merge(self.tree.without("stages"), changes))
        return found

    def frame(self, signature: Signature) -> Frame:
        """An emulator reads no state, and predicts at all the times of its forcings."""
        task, step = self.task, signature.step_hours
        if self.emulates:
            window = Window((), tuple(step * number for number in range(task.sequence)))
            labels = {CLIMATE_MODEL: len(signature.climate_models) or 1}
            return Frame(window, None, labels, signature.steps_per_year)
        inputs = task.input_hours(step)
        for key, hours in {"lead": task.lead, "spacing": -task.history_hours(step)[-2:][0]}.items():
            if not math.isclose(hours / step, round(hours / step), rel_tol=1e-5, abs_tol=1e-8):
                cause = f"task.{key} is {hours:g} h, and the data has a state every {step:g} h"
                fix = f"Make it a multiple of that, as with --set task.{key}={step:g}h."
                raise SpecError(cause, fix, self.place("task", key))
        if round(task.lead / step) % task.output_times:
            cause = (
                f"{task.output_times} times in {task.lead:g} h do not fall on the data's, every {step:g} h"
            )
            raise SpecError(cause, "Change it, or task.lead.", self.place("task", "output_times"))
        if not task.lead and signature.state:
            cause = f"at a lead of 0 the model would read {signature.state[0]}, which it is to predict"
            fix = "List what it predicts under data.diagnostic, and set data.surface and data.upper to []."
            raise SpecError(cause, fix, self.place("task", "lead"))
        states = inputs if task.lead else inputs[:-1]
        external = self._external(signature, inputs)
        for key in (key for key in ("longer_leads", "warm_up") if getattr(task, key) and external):
            cause = f"task.{key} cannot be used with values from outside, such as '{external[0].name}'"
            raise SpecError(cause, "Remove one of the two.", self.place("task", key))
        return Frame(Window(states, (task.lead,), external), task.lead)

    def _external(self, signature: Signature, inputs: tuple[float, ...]) -> tuple[External, ...]:
        lead = (self.task.lead,)
        found = [
            External(
                each.name, each.channels, each.grid.shape, tuple(dict.fromkeys(inputs + lead * each.ahead))
            )
            for each in signature.others
        ]
        if signature.rim and not signature.state:
            cause = "the rim is of prognostic variables, and the data has none"
            raise SpecError(cause, "Remove data.boundary.", self.place("data", BOUNDARY))
        if signature.rim:
            found.append(External(BOUNDARY, signature.state, (int((~signature.interior).sum()),), lead))
        if prescribed := self.channels_named(PRESCRIBED, signature.state):
            found.append(External(PRESCRIBED, prescribed, signature.grid.shape, lead))
        return tuple(found)

    def channels_named(self, key: str, known: tuple[str, ...]) -> tuple[str, ...]:
        """The `known` channels that a list under `task` names, by channel or by variable."""
        names, select = enumerate(getattr(self.task, key)), self.data.table.select
        chosen = {
            channel for at, name in names for channel in select(name, known, self.place("task", key, at))
        }
        return tuple(channel for channel in known if channel in chosen)

    def sample_hours(self, step_hours: float) -> float:
        """From the first input of a forecast's training sample to its last target."""
        return self.task.leads[-1] * self.train.rollout - self.task.input_hours(step_hours)[0]

    def too_long(self, step_hours: float, held: str) -> SpecError:
        """For such a sample where the data, of which `held` tells, has room for none."""
        history, rollout = self.task.history, self.train.rollout
        cause = (
            f"a sample with task.history {history} and train.rollout {rollout} at a lead of "
            f"{self.task.leads[-1]:g} h spans {self.sample_hours(step_hours):g} h, and {held}"
        )
        key = ("train", "rollout") if rollout > history else ("task", "history" if history > 1 else "lead")
        return SpecError(cause, f"Shorten {'.'.join(key)}, or train on a longer period.", self.place(*key))

    def _check_keys_suit_task(self) -> None:
        task = "an emulator" if self.emulates else "a forecast"
        for name, keys in (_OF_FORECASTS if self.emulates else _OF_EMULATORS).items():
            section = getattr(self, name)
            for key in keys:
                if getattr(section, key) != type(section).model_fields[key].default:
                    fix = "Remove it. A spec is an emulator if it has data.scenarios."
                    raise SpecError(f"{name}.{key} does not apply to {task}", fix, self.place(name, key))
        if self.emulates and "crps" in self.evaluate.track:
            raise SpecError(
                "an emulator has no ensemble", "Track only rmse.", self.place("evaluate", "track")
            )
        if self.emulates and self.task.predict == "change":
            cause = "an emulator has no state whose change it could predict"
            raise SpecError(cause, "Predict the state or the anomaly.", self.place("task", "predict"))

    def _check_keys_suit_objective(self) -> None:
        objective, sampler = self.train.objective, self.evaluate.sampler
        if not objective.is_generative and sampler != SamplerSection():
            cause, fix = (
                "a direct prediction is not sampled",
                "Remove evaluate.sampler, or set train.objective.",
            )
            raise SpecError(cause, fix, self.place("evaluate", "sampler"))
        if objective.name == "flow" and (sampler.churn or (sampler.levels and sampler.levels[1] != 1)):
            cause, fix = (
                "a flow starts at the level 1, and has no churn",
                "Remove churn, and end levels with 1.",
            )
            raise SpecError(cause, fix, self.place("evaluate", "sampler"))
        unsuited = {
            ("train", "members"): self.train.members > 1,
            ("train", "rollout"): self.train.rollout > 1,
            ("train", "loss", "region"): self.train.loss.region is not None,
            ("task", "longer_leads"): self.task.longer_leads,
            ("task", "output_times"): self.task.output_times > 1,
        }
        for key in (key for key, is_set in unsuited.items() if is_set and objective.is_generative):
            cause = f"{objective.name} trains on one noisy copy of one whole step"
            raise SpecError(cause, f"Remove {'.'.join(key)}.", self.place(*key))

    def scoring(self, micro_batch: int | None = None) -> EvaluateSection:
        """`evaluate`, with the passes of training unless it has a batch of its own. On a small grid they are
        larger, since the calls would cost more than the arithmetic.
        """
        if self.evaluate.batch:
            return self.evaluate
        batch = micro_batch or self.train.micro_batch or self.train.batch
        if batch >= self.train.batch and (signature := self.data.declared_signature()):
            batch = max(batch, min(_MORE_IN_SCORING * batch, _FEW_POINTS // signature.grid.size))
        return self.evaluate.model_copy(update={"batch": batch})

    def place(self, *path: str | int) -> Location:
        """Where a key, or the nearest one above it, was written."""
        return place_of(self.tree, path)

    def with_data(self, data: DataSection) -> "Spec":
        """This spec with another `data` section, such as the one frozen from the files."""
        tree = self.tree.without()
        tree.put(
            "data",
            located(_escaped(data.model_dump(mode="json", exclude_none=True)), self.place("data")),
            tree.where,
        )
        return self._with_tree(tree)

    def with_data_path(self, paths: Sequence[str | os.PathLike[str]]) -> "Spec":
        """This spec on other files, as `--data` asks. `NAME=PATH` is of another data set, or the boundary."""
        places: dict[str, tuple[str, ...]] = {name: ("others", name) for name in self.data.others}
        places |= {BOUNDARY: (BOUNDARY,)} if self.data.boundary else {}
        by_place: dict[tuple[str, ...], list[str]] = {}
        for path in (os.fspath(each) for each in paths):
            name, _, rest = path.partition("=")
            place, own = (places[name], rest) if rest and name in places else ((), path)
            by_place.setdefault(place, []).append(_escaped(own))
        tree = self.tree
        for place, written in by_place.items():
            layer: dict[str, Any] = {"path": written[0] if len(written) == 1 else written}
            for key in reversed(("data", *place)):
                layer = {key: layer}
            tree = merge(tree, located(layer, Location("--data")))
        return self._with_tree(tree)

    def _with_tree(self, tree: Map) -> "Spec":
        spec = Spec.from_tree(tree, Path(f"{self.name}.yaml"), self.profile, self.profiles, self.origin)
        return replace(spec, warnings=self.warnings)

    def resolved(self) -> dict[str, Any]:
        """One document that needs no other file, with every default and every `from` written out."""
        document: dict[str, Any] = {"wxspec": VERSION, **self.tree.only(Layer.model_fields)}
        for key in ("data", "task", "train", "evaluate"):
            values = _escaped(getattr(self, key).model_dump(mode="json", exclude_none=True))
            document[key] = _with_expressions(values, self.tree.get(key))
        if "blocks" in document:
            document["blocks"] = {
                name: chain.write_out(body, chain.MAIN_PORT) for name, body in self.tree["blocks"].items()
            }
        if "model" in document:
            document["model"] = chain.write_out(self.tree["model"], first_input(("model",)))
        return {key: document[key] for key in ("wxspec", *Layer.model_fields) if key in document}

    def to_yaml(self) -> str:
        return syntax.dump(self.resolved())

    def __repr__(self) -> str:
        return f"<Spec {self.name}, profile {self.profile}>"

    def _repr_html_(self) -> str:
        return html([f"# {self.name}, profile {self.profile}\n{self.to_yaml()}"])


def without_nulls(tree: Map) -> Map:
    """An option whose param is null takes its default."""
    return tree.only(key for key, value in tree.items() if value is not None)


def _escaped(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _escaped(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [_escaped(entry) for entry in value]
    return f"${value}" if isinstance(value, str) and value.startswith("$") else value


def _with_expressions(value: Any, written: Any) -> Any:
    """Keeps references to params, so that `--set` on a resolved spec does what it did on the original."""
    if is_expression(written):
        return written
    if isinstance(value, dict) and isinstance(written, dict):
        unset = {key: entry for key, entry in written.items() if is_expression(entry)}
        return unset | {key: _with_expressions(entry, written.get(key)) for key, entry in value.items()}
    if isinstance(value, list) and isinstance(written, list) and len(value) == len(written):
        return [_with_expressions(*pair) for pair in zip(value, written, strict=True)]
    return value
