"""The `train` section."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from wxspec.spec.section import (
    Bytes,
    Count,
    Natural,
    NonNegative,
    Positive,
    Rate,
    Section,
    left_out_unless_set,
)
from wxspec.spec.sections.area import WrittenArea
from wxspec.spec.sections.generative import ObjectiveName, ObjectiveSection

OptimizerName = Literal["adamw", "adam"]
ScheduleName = Literal["constant", "cosine", "step"]


class MultiscaleSection(Section):
    km: list[Annotated[float, Field(ge=0.01, le=20_000)]] = Field(min_length=1, max_length=16)
    """The lengths at which a field is split into bands, in ascending order."""
    weights: list[NonNegative] | None = None
    """Of the bands, from the finest. There is one more than there are lengths. By default each weighs 1."""

    @model_validator(mode="after")
    def _bands_agree(self) -> Self:
        if self.km != sorted(set(self.km)):
            raise ValueError("the lengths do not ascend. List each once, from the shortest")
        if self.weights is not None and (len(self.weights) != len(self.km) + 1 or not any(self.weights)):
            raise ValueError(f"there are {len(self.km) + 1} bands. Give as many weights, and not all 0")
        return self


Multiscale = Annotated[
    MultiscaleSection | None,
    BeforeValidator(
        lambda value: {"km": value} if isinstance(value, list) else value,
        list[float] | MultiscaleSection | None,
    ),
]


class LossTerm(Section):
    weight: NonNegative = 1.0
    """What it is multiplied by. The first loss weighs 1."""
    name: str | None = None
    """By default its key."""
    options: dict[str, Any] = {}
    multiscale: Multiscale = None


_OR_WEIGHT_ALONE = BeforeValidator(
    lambda value: {"weight": value} if isinstance(value, int | float) else value, LossTerm | NonNegative
)


class LossSection(Section):
    name: str = "mse"
    """`mse`, `mae`, `relative-mse`, `amse`, `log-spectrum` or a plugin's; or, for several members, `crps`,
    `energy` or `spectral-crps`."""
    options: dict[str, Any] = {}
    """Of that loss, such as the `alpha` of `crps`."""
    multiscale: Multiscale = None
    """Takes that loss on bands of scales, split at these lengths in km."""
    plus: dict[str, Annotated[LossTerm, _OR_WEIGHT_ALONE]] = {}
    """Further losses to add, each with its weight: `{spectral-crps: 0.1}`."""
    region: WrittenArea | None = None
    """The points that count: a known region, `land`, `sea`, or bounds and a mask. By default all."""
    scale: Literal["state", "change"] = "state"
    """Errors are in units of the state's deviation, or of the deviation of its change over the lead."""
    area: bool = True
    """Whether points are weighted by their area."""
    weights: dict[str, NonNegative] = {}
    """By variable (`t2m`) or channel (`z500`). Others weigh 1."""
    surface: NonNegative = 1.0
    """A further weight on every variable without levels."""
    levels: Literal["equal", "pressure"] = "equal"
    """`pressure` weighs a level by its pressure over the mean pressure."""
    level_floor: NonNegative | None = None
    """If given, a level weighs its pressure over 1000 hPa instead, and at least this."""
    reduce: Literal["channels", "variables", "groups"] = "channels"
    """The mean over channels, the sum of each variable's mean, or the surface plus the upper-air mean."""
    factor: Positive = 1.0
    """Multiplies the whole loss."""

    _dump = left_out_unless_set("multiscale", "plus", "region")


class ParameterGroup(Section):
    match: str
    """A pattern on parameter names, such as `integrate.body.force.*`."""
    lr: NonNegative | None = None
    weight_decay: NonNegative | None = None


class OptimizerSection(Section):
    name: OptimizerName = "adamw"
    """`adam` adds the weight decay to the gradient; `adamw` keeps them apart."""
    lr: Positive = 1e-3
    betas: tuple[Rate, Rate] = (0.9, 0.999)
    eps: Positive = 1e-8
    weight_decay: NonNegative = 0.0
    groups: list[ParameterGroup] = []
    """Other settings for some parameters. Where several groups match, the later one wins."""


class ScheduleSection(Section):
    name: ScheduleName = "constant"
    warmup: Natural = 0
    """Steps over which the rate rises linearly."""
    warmup_epochs: Positive | None = None
    """The same in epochs. If given, `warmup` is not used."""
    decay_steps: Count | None = None
    """The length of the cosine. By default, all steps after the warm-up."""
    floor: Rate = 0.0
    """The share of the rate at which the cosine ends."""
    factor: Positive = 0.5
    """What `step` multiplies the rate by."""
    milestones: list[Count] | None = None
    """The epochs after which `step` does so. By default, after every one."""


class LoraSection(Section):
    nodes: list[str] = Field(["*"], min_length=1)
    """Nodes, or patterns on the names of linear maps such as `*.attend.qkv`."""
    rank: Count = 8
    alpha: Positive | None = None
    """The product of the two factors is scaled by this over the rank. By default by 1."""

    @property
    def scale(self) -> float:
        return (self.alpha or self.rank) / self.rank


def _or_name_alone(either: Any) -> BeforeValidator:
    """Lets `loss: mse` stand for `loss: {name: mse}`."""
    return BeforeValidator(lambda value: {"name": value} if isinstance(value, str) else value, either)


class TrainSection(Section):
    objective: Annotated[ObjectiveSection, _or_name_alone(ObjectiveSection | ObjectiveName)] = (
        ObjectiveSection()
    )
    loss: Annotated[LossSection, _or_name_alone(LossSection | str)] = LossSection()
    optimizer: Annotated[OptimizerSection, _or_name_alone(OptimizerSection | OptimizerName)] = (
        OptimizerSection()
    )
    schedule: Annotated[ScheduleSection, _or_name_alone(ScheduleSection | ScheduleName)] = ScheduleSection()
    batch: Count = Field(4, le=10**6)
    """Samples in one optimiser step, over all ranks."""
    micro_batch: Count | None = None
    """Samples in one pass on one rank, by default as many as fit. Gradients accumulate up to `batch`."""
    steps: Count | None = Field(None, le=10**12)
    """Optimiser steps. If given, `epochs` is not used."""
    epochs: Count = Field(1, le=10**9)
    members: Count = Field(1, le=10_000)
    """Predictions of each sample, which the loss sees together. They differ by random blocks or dropout."""
    rollout: Count = Field(1, le=1000)
    """Calls of the model in one sample, each on the last one's output. The loss is their mean."""
    rollout_after: Natural | None = None
    """Steps with a single call before the rollout grows. By default `rollout_every`, or else none."""
    rollout_every: Count | None = None
    """The rollout grows by one call in this many steps. By default it grows at once."""
    rollout_gradients: Count | None = None
    """Only the last so many calls of a rollout have a loss and gradients. By default all."""
    recompute_calls: bool = False
    """Whether each call of a rollout is recomputed in the backward pass, and so takes memory alone."""
    freeze: list[str] = []
    """Nodes, or patterns on the names of weights, that do not train."""
    lora: Annotated[
        LoraSection | None,
        BeforeValidator(
            lambda value: {"nodes": value} if isinstance(value, list) else value,
            list[str] | LoraSection | None,
        ),
    ] = None
    """Trains a low-rank change of these linear maps (Hu et al. 2021), and freezes all weights."""
    unfreeze: list[str] = []
    """What trains in spite of `freeze` or `lora`."""
    statistics: Literal["inherited", "measured"] = "inherited"
    """With `--init-from`: whether the variables that both runs have keep the earlier run's statistics."""
    clip_norm: Positive | None = None
    """Gradients with a larger norm are scaled down to this."""
    clip_value: Positive | None = None
    """Each element of the gradient is then cut off at this size."""
    skip_norm: Positive | None = None
    """A step whose gradient has a larger norm than this changes nothing."""
    average: Rate | None = None
    """The decay of a moving average of the weights, such as 0.999. The average is validated and kept."""
    validate_every: Count | None = None
    """Steps between validations; by default one epoch. The weights that validate best are kept."""
    patience: Count | None = None
    """Stop after this many validations without improvement."""
    checkpoint_every: Count | None = None
    """Steps between checkpoints. By default, after each validation and at least every ten minutes."""
    precision: Literal["auto", "float32", "tf32", "bf16", "fp16"] = "auto"
    """`auto` is bf16 on a GPU that has it, and float32 elsewhere."""
    parallel: Literal["ddp", "fsdp", "hybrid"] = "ddp"
    """With several ranks, each holds the whole model, a shard of it, or a shard within a group of ranks."""
    shards: Count | None = None
    """The ranks in one group of `hybrid`. By default those of one node."""
    space: Count = Field(1, le=10**5)
    """The ranks that share each sample, each with a part of its points."""
    optimize: bool = True
    """Whether blocks take their cheaper forms. `--no-optimize` runs the graph as written."""
    compile: bool | Literal["auto"] = "auto"
    """Whether to hand the blocks to `torch.compile`. `auto` does in a run long enough to repay that.
    `false` also keeps passes from being recorded and replayed."""
    memory_budget: Bytes | None = None
    """What training may take on one device, such as `24GB`. Nodes are recomputed until it fits."""
    sinks: list[Literal["tensorboard", "wandb"]] = []
    """Where the log goes besides `log.jsonl`."""
    seed: Natural = Field(0, le=2**64 - 1)
    """Of the first weights, the order of samples and dropout."""

    _dump = left_out_unless_set(
        "objective",
        "rollout_gradients",
        "recompute_calls",
        "freeze",
        "lora",
        "unfreeze",
        "statistics",
        "space",
    )
