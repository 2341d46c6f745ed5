"""From a plan and the types of its inputs to modules. A block's constructor is its shape inference."""

import math
from dataclasses import dataclass, replace
from typing import Any

from torch import nn

from wxspec.blocks.block import LAYERS, Block, Context, Fusing, effects_of, own_modules
from wxspec.blocks.draws import stream_of
from wxspec.blocks.field import Field
from wxspec.blocks.ports import ports_of
from wxspec.compiler.blame import blaming, outputs_of
from wxspec.compiler.graph import Graph, Repeat
from wxspec.compiler.node import Arguments, Node
from wxspec.compiler.plan import CARRIED, KEY, MEMBERS, GraphPlan, Reference, Step, input_key
from wxspec.errors import SpecError, suggest
from wxspec.spec.chain import MAIN_PORT
from wxspec.spec.sections.graph import InitSection


def initialise(block: Block, init: InitSection) -> None:
    for layer in own_modules(block):
        if isinstance(layer, LAYERS) and not getattr(layer, "keeps_init", False) and not layer.weight.is_meta:
            fan_in: float = layer.weight[0].numel()
            if isinstance(layer, nn.ConvTranspose2d):
                fan_in = layer.weight[:, 0].numel() / layer.groups / math.prod(layer.stride)
            std = init.std or ((init.gain or 1) / fan_in) ** 0.5
            if init.cut:
                nn.init.trunc_normal_(layer.weight, std=std, a=-init.cut * std, b=init.cut * std)
            else:
                nn.init.normal_(layer.weight, std=std)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


Fields = dict[str, Field | None]
"""None stands for a field that the data lacks, such as `upper` where there are no levels."""


@dataclass(frozen=True)
class BuildContext:
    """What a node inherits from those around it."""

    context: Context
    init: InitSection | None = None
    path: tuple[str, ...] = ()

    def inside(self, step: Step) -> "BuildContext":
        init = (
            step.init if isinstance(step.init, InitSection) else None if step.init == "default" else self.init
        )
        context = replace(self.context, round=step.round) if step.round else self.context
        return BuildContext(context, init, (*self.path, step.name))


def build_graph(plan: GraphPlan, inputs: Fields, around: BuildContext) -> Graph:
    builder = _Builder(inputs, around)
    for step in plan.steps:
        builder.add(step)
    return builder.finish(Graph, plan.outputs)


class _Builder:
    def __init__(self, inputs: Fields, around: BuildContext) -> None:
        self.around = around
        self.fields = {input_key(name): field for name, field in inputs.items()}
        self.nodes: dict[str, Node] = {}
        self.skipped: list[str] = []
        self.carried: dict[str, Reference] = {}

    def add(self, step: Step) -> None:
        wired = {
            port: [self._with_port(reference) for reference in group] for port, group in step.wiring.items()
        }
        captures = {name: self._with_port(reference) for name, reference in step.captures.items()}
        if self._lacks_input(step, wired):
            self.skipped.append(step.name)
            return
        around = self.around.inside(step)
        inputs = {port: [one for one in group if self._field(one)] for port, group in wired.items()}
        inputs |= {name: [reference] for name, reference in captures.items() if self._field(reference)}
        owner = f"node '{'.'.join(around.path)}' ({step.label})"
        captures |= {name: Reference(name, is_input=True) for name in (KEY, MEMBERS)}
        with blaming(owner, step.tree, step.block):
            make = self._block if step.block else self._graph
            module, outputs, arguments = make(step, inputs if step.block else wired, captures, around)
        self.nodes[step.name] = node = Node(
            step.name, owner, step.label, module, inputs, outputs, arguments, step.tree.where, step.recompute,
            step.stage, _draws_for(module),
        )  # fmt: skip
        own = {input_key(_carried_by(around)): outputs.get(MAIN_PORT)}
        node.given = {key: field for key in node.reads if (field := self.fields.get(key) or own.get(key))}
        self.fields |= {f"{step.name}.{port}": field for port, field in outputs.items()}
        self.carried |= {port: Reference(step.name, port) for port in outputs if port.startswith(CARRIED)}
        if isinstance(module, Block) and module.carries:
            self.carried[_carried_by(around)] = Reference(step.name, MAIN_PORT)

    def finish(self, kind: type[Graph], outputs: dict[str, Reference]) -> Graph:
        returned = {port: self._with_port(reference) for port, reference in outputs.items()} | self.carried
        results = {port: self._field(reference) for port, reference in returned.items()}
        present = {port: reference for port, reference in returned.items() if results[port]}
        return kind(list(self.nodes.values()), present, results, self.skipped, self.around.context.optimize)

    def _field(self, reference: Reference) -> Field | None:
        return self.fields.get(reference.key)

    def _with_port(self, reference: Reference) -> Reference:
        if reference.is_input or reference.name not in self.nodes:
            return reference
        ports = self.nodes[reference.name].outputs
        if reference.port is not None and reference.port not in ports:
            cause = f"node '{reference.name}' has no output '{reference.port}'"
            raise SpecError(cause, suggest(reference.port, ports), reference.where)
        return replace(reference, port=reference.port or next(iter(ports)))

    def _lacks_input(self, step: Step, wired: dict[str, list[Reference]]) -> bool:
        block = step.rounds[0].block if step.rounds else step.block
        for port, group in wired.items():
            is_needed = port in (MAIN_PORT, "like") or (block and ports_of(block)[port].required)
            deciding = group if block and not block.needs_first else group[:1]
            if is_needed and not any(map(self._field, deciding)):
                return True
        return False

    def _graph(
        self,
        step: Step,
        wired: dict[str, list[Reference]],
        captures: dict[str, Reference],
        around: BuildContext,
    ) -> tuple[Graph, Fields, Arguments]:
        references = {
            _slot(port, place): one for port, group in wired.items() for place, one in enumerate(group)
        }
        references |= captures
        fields = {name: self._field(reference) for name, reference in references.items()}
        graph = build_graph(step.body, fields, around) if step.body else _repeat(step, fields, around)
        references |= {name: Reference(name, is_input=True) for name in graph.carried}
        return graph, graph.results, {MAIN_PORT: {name: references[name].key for name in graph.needs}}

    def _block(
        self,
        step: Step,
        inputs: dict[str, list[Reference]],
        captures: dict[str, Reference],
        around: BuildContext,
    ) -> tuple[Block, Fields, Arguments]:
        assert step.block
        ports = ports_of(step.block)
        fields: dict[str, Any] = {ports.others: {}} if ports.others else {}
        arguments: dict[str, Any] = {ports.others: {}} if ports.others else {}
        for name in (name for name in step.wiring if inputs[name]):
            port, keys = ports[name], [reference.key for reference in inputs[name]]
            home = (
                (fields, arguments)
                if name in ports.named
                else (fields[str(ports.others)], arguments[str(ports.others)])
            )
            home[0][name] = [self.fields[key] for key in keys] if port.several else self.fields[keys[0]]
            if not port.shape_only:
                home[1][name] = keys if port.several else keys[0]
                _check_time(step.block, name, [self.fields[key] for key in keys])
        extras: dict[str, Any] = {ports.context: around.context} if ports.context else {}
        bodies: list[Graph] = []
        if ports.body:
            extras[ports.body] = lambda given: self._body(step, given, captures, around, bodies)
        block = step.block(step.options, **fields, **extras)
        if block.reads_pressure and around.context.signature.model_levels:
            cause = "it needs the pressure of each level, and the data is on model levels"
            raise SpecError(cause, "Use data on pressure levels, or do without its vertical part.")
        block.inputs, outputs = fields, outputs_of(block)
        if "keyed" in block.effects:
            block.stream, arguments["key"] = stream_of(*around.path), input_key(KEY)
        if block.carries:
            arguments["carried"] = input_key(_carried_by(around))
        if any(body.carried for body in bodies):
            cause = "a node inside it carries a state, which only those of groups and composites can"
            raise SpecError(cause, "Move that node out of it.")
        if ports.body:
            needed = [name for body in bodies for name in body.needs if name in captures]
            arguments["captured"] = {name: captures[name].key for name in needed}
        for layer in (each for each in own_modules(block) if isinstance(each, Fusing)):
            layer.is_fused = around.context.optimize
        if around.init:
            initialise(block, around.init)
        if step.init == "zero":
            block.start_at_zero()
        return block, outputs, arguments

    def _body(
        self,
        step: Step,
        given: Fields,
        captures: dict[str, Reference],
        around: BuildContext,
        built: list[Graph],
    ) -> Graph:
        assert step.body
        captured = {name: self._field(reference) for name, reference in captures.items()}
        built.append(build_graph(step.body, captured | given, around))
        return built[-1]


def _carried_by(around: BuildContext) -> str:
    return CARRIED + ".".join(around.path)


def _draws_for(module: nn.Module) -> str | None:
    effects = effects_of(module) if isinstance(module, Block) else set()
    if effects & {"keyed", "random"}:
        return input_key(KEY)
    return input_key(MEMBERS) if effects & {"dropout", "unknown"} else None


def _slot(port: str, place: int) -> str:
    """The name under which a graph takes one of the fields of a port."""
    return f"{port}[{place}]" if place else port


def _repeat(step: Step, inputs: Fields, around: BuildContext) -> Graph:
    """Each round takes the last one's main output, and its other outputs on the ports of the same names."""
    builder = _Builder(inputs, around)
    wiring = {
        port: [Reference(_slot(port, place), is_input=True) for place in range(len(group))]
        for port, group in step.wiring.items()
    }
    outputs = {port: group[0] for port, group in wiring.items()}
    for one in step.rounds or ():
        captures = {name: Reference(name, is_input=True) for name in one.free_names}
        builder.add(replace(one, wiring=wiring, captures=captures))
        ports = builder.nodes[one.name].outputs if one.name in builder.nodes else [MAIN_PORT]
        outputs = {port: Reference(one.name, port) for port in ports}
        carried = {port: [reference] for port, reference in outputs.items() if port in wiring}
        wiring = wiring | carried | {MAIN_PORT: [Reference(one.name)]}
    return builder.finish(Repeat, outputs)


def _check_time(block: type[Block], port: str, fields: list[Any]) -> None:
    is_time = any(field.is_time for field in fields)
    if port == "time" and not is_time:
        raise SpecError(
            "its port 'time' is not given a time", "Give it time, times or target-time.", key="from"
        )
    if is_time and port != "time" and not block.reads_time:
        raise SpecError(
            "it cannot read a time in hours", "Turn it into features first, as `clock` does.", key="from"
        )
