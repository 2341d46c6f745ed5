"""The originals, built to the shapes of our model and at their fastest settings, without recomputation."""

import importlib
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import Tensor, nn

from wxspec.compiler.model import Model
from wxspec.kernels.dispatch import tensors

FOLDER = Path(__file__).parents[2] / ".peers"


@dataclass
class Subject:
    module: nn.Module
    forward: Callable[[], Iterable[Tensor]]
    passes: int = 1
    """Calls in one step, for a model that takes one sample at a time."""
    regions: Iterable[nn.Module] = ()
    """What `torch.compile` is given."""


class _StandIns(MetaPathFinder, Loader):
    """For packages that a peer imports, and of which it calls little or nothing here."""

    def __init__(self, packages: dict[str, dict[str, Any]]) -> None:
        self.packages = packages

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name.split(".")[0] in self.packages else None

    def create_module(self, spec: ModuleSpec) -> Any:
        return mock.MagicMock(__path__=[], __name__=spec.name, **self.packages[spec.name.split(".")[0]])

    def exec_module(self, module: Any) -> None:
        pass


def imported(name: str, **stand_ins: dict[str, Any]) -> Any:
    sys.path.append(str(FOLDER))
    sys.meta_path.insert(0, _StandIns(stand_ins))
    return importlib.import_module(name)


_NEVER_CALLED = {name: {} for name in ("torchvision", "huggingface_hub", "s3fs", "git", "h5py", "nvtx")}
_NEVER_CALLED |= {name: {} for name in ("cartopy", "gcsfs", "imageio", "moviepy", "plotly", "zarrs")}


def without_extras(name: str, **stand_ins: dict[str, Any]) -> Any:
    sys.modules.setdefault("fme.sht_fix", mock.Mock())  # It patches an older torch-harmonics than ours.
    return imported(name, warp={"__version__": "1.20"}, **_NEVER_CALLED, **stand_ins)


def _of_kind(module: nn.Module, *names: str) -> list[nn.Module]:
    return [part for part in module.modules() if type(part).__name__ in names]


def _tuple_of(length: int) -> Callable[[Any], tuple]:
    return lambda value: tuple(value) if isinstance(value, tuple | list) else (value,) * length


_TIMM = {
    "__version__": "1.0.30",
    "Attention": nn.Module,
    "DropPath": nn.Identity,
    "to_2tuple": _tuple_of(2),
    "to_3tuple": _tuple_of(3),
    "trunc_normal_": nn.init.trunc_normal_,
}


def aurora(outline: Model, params: dict[str, Any], batch: int, device: torch.device) -> Subject:
    package, grid = imported("aurora", huggingface_hub={}, timm=_TIMM), outline.signature.grid
    depth, heads, levels = tuple(params["depth"]), tuple(params["heads"]), outline.signature.levels
    model = package.Aurora(
        embed_dim=params["width"],
        encoder_depths=depth,
        decoder_depths=depth[::-1],
        encoder_num_heads=heads,
        decoder_num_heads=heads[::-1],
        use_lora=False,
    ).to(device)

    def noise(names: str, *leading: int) -> dict[str, Tensor]:
        return {name: torch.randn(*leading, *grid.shape) for name in names.split()}

    inputs = package.Batch(
        noise("2t 10u 10v msl", batch, 2),
        noise("lsm z slt"),
        noise("z u v t q", batch, 2, len(levels)),
        package.Metadata(
            torch.tensor(grid.latitude),
            torch.tensor(grid.longitude),
            (datetime(2020, 1, 1),) * batch,
            tuple(map(int, levels)),
        ),
    )
    inputs = inputs.unnormalise(model.surf_stats).to(device)

    def forward() -> list[Tensor]:
        result = model(inputs)
        return [*result.surf_vars.values(), *result.atmos_vars.values()]

    return Subject(model, forward, regions=_of_kind(model, "Swin3DTransformerBlock", "PerceiverResampler"))


def _scatter(values: Tensor, index: Tensor, dim: int, dim_size: int, reduce: str) -> Tensor:
    """torch_scatter's sum, which is also this one call."""
    total = values.new_zeros(dim_size, values.shape[1])
    return total.scatter_add_(dim, index[:, None].expand_as(values), values)


def graphcast(outline: Model, params: dict[str, Any], batch: int, device: torch.device) -> Subject:
    imported("torch_geometric")  # before it could take the stand-ins for the real thing
    versions = imported(
        "physicsnemo.core.version_check",
        warp={"__version__": "1.20"},
        s3fs={},
        git={},
        h5py={},
        nvtx={},
        timm=_TIMM,
    )
    installed = versions.get_installed_version
    versions.get_installed_version = lambda name: (
        "2.1" if name in ("torch_scatter", "torch_sparse") else installed(name)
    )
    package = imported(
        "physicsnemo.models.graphcast.graph_cast_net", torch_scatter={"scatter": _scatter}, torch_sparse={}
    )
    channels, shape = _field(outline, "inputs").channels, outline.signature.grid.shape
    model = package.GraphCastNet(
        mesh_level=params["mesh_level"],
        input_res=shape,
        input_dim_grid_nodes=channels,
        output_dim_grid_nodes=len(outline.outputs),
        processor_layers=params["depth"],
        hidden_dim=params["width"],
        do_concat_trick=True,
    ).to(device)
    inputs = torch.randn(1, channels, *shape, device=device)
    return Subject(model, lambda: [model(inputs)], batch, [model])


def aifs(outline: Model, params: dict[str, Any], batch: int, device: torch.device) -> Subject:
    package, graph = imported("anemoi.models.models"), imported("torch_geometric.data").HeteroData()
    for name in ("mapper", "processor"):
        layers = imported(f"anemoi.models.layers.{name}")
        layers.checkpoint = lambda call, *args, use_reentrant, **named: call(*args, **named)
    for name, node in (("data", "inputs"), ("hidden", "hidden")):
        graph[name].x = torch.from_numpy(np.deg2rad(_field(outline, node).domain.coordinates).T).float()
    for (sender, receiver), node in ((("data", "hidden"), "encode"), (("hidden", "data"), "decode")):
        geometry, edges = _field(outline, f"{node}.geometry"), graph[sender, "to", receiver]
        edges.edge_index = torch.from_numpy(geometry.domain.pairs)
        edges.geometry = torch.randn(geometry.shape[2:])
    shared = {"num_chunks": 1, "num_heads": params["heads"], "mlp_hidden_ratio": 4, "layer_kernels": {}}
    mapper = shared | {
        "trainable_size": params["learned"],
        "sub_graph_edge_attributes": ["geometry"],
        "shard_strategy": "heads",
    }
    parts = {
        "encoder": mapper | {"_target_": "anemoi.models.layers.mapper.GraphTransformerForwardMapper"},
        "decoder": mapper | {"_target_": "anemoi.models.layers.mapper.GraphTransformerBackwardMapper"},
        "processor": shared
        | {
            "_target_": "anemoi.models.layers.processor.TransformerProcessor",
            "num_layers": params["depth"],
            "window_size": params["reach"],
            "attention_implementation": "scaled_dot_product_attention",
        },
    }
    learned = {"hidden": params["learned"]}
    config = {
        "graph": {"data": "data", "hidden": "hidden"},
        "training": {"multistep_input": 2},
        "model": parts | {"num_channels": params["width"], "trainable_parameters": learned, "bounding": []},
    }
    predicted = len(outline.signature.state)
    channels = (_field(outline, "inputs").channels - _field(outline, "points").channels) // 2
    indices = SimpleNamespace(
        input=_Channels(channels, predicted), output=_Channels(len(outline.outputs), predicted)
    )
    model = package.AnemoiModelEncProcDec(
        model_config=config,
        data_indices=SimpleNamespace(model=indices),
        statistics={},
        graph_data=graph,
        truncation_data={},
    ).to(device)
    inputs = torch.randn(batch, 2, 1, outline.signature.grid.size, channels, device=device)
    return Subject(model, lambda: [model(inputs)], regions=[model])


class _Channels(list):
    def __init__(self, count: int, prognostic: int) -> None:
        super().__init__(range(count))
        self.full, self.prognostic, self.diagnostic = self, self[:prognostic], self[prognostic:]


def _on_images(model: nn.Module, outline: Model, channels: int, batch: int, device: torch.device) -> Subject:
    inputs = torch.randn(batch, channels, *outline.signature.grid.shape, device=device)
    return Subject(model.to(device), lambda: tensors(model(inputs)), regions=[model])


def pangu_physicsnemo(outline: Model, params: dict[str, Any], batch: int, device: torch.device) -> Subject:
    kind, signature = without_extras("physicsnemo.models.pangu.pangu").Pangu, outline.signature
    model = kind(signature.grid.shape, (2, *params["patch"]), params["width"])
    for layer in _of_kind(model, "DropPath"):
        layer.drop_prob = 0.0
    return _on_images(model, outline, len(signature.state + signature.static), batch, device)


def fourcastnet(outline: Model, params: dict[str, Any], batch: int, device: torch.device) -> Subject:
    kind, channels = without_extras("physicsnemo.models.afno.afno").AFNO, len(outline.outputs)
    sizes = list(outline.signature.grid.shape), channels, channels, [params["patch"]] * 2, params["width"]
    return _on_images(
        kind(*sizes, depth=params["depth"], num_blocks=params["blocks"]), outline, channels, batch, device
    )


def sfno(outline: Model, params: dict[str, Any], batch: int, device: torch.device) -> Subject:
    """Makani's, as ACE holds it. Its degrees are a third of the rows."""
    kind = without_extras("fme.ace.models.makani.sfnonet").SphericalFourierNeuralOperatorNet
    shape, channels = outline.signature.grid.shape, _field(outline, "inputs").channels
    ends = {"inp_shape": shape, "out_shape": shape, "inp_chans": channels, "out_chans": len(outline.outputs)}
    model = kind(**ends, scale_factor=3, embed_dim=params["width"], num_layers=params["depth"])
    return _on_images(model, outline, channels, batch, device)


def transforms(outline: Model, params: dict[str, Any], batch: int, device: torch.device) -> Subject:
    package, shape = imported("torch_harmonics"), outline.signature.grid.shape
    spectrum, width = _field(outline, "analyse").domain, _field(outline, "lift").channels
    sizes = {"lmax": spectrum.degrees, "mmax": spectrum.orders, "grid": "equiangular"}
    model = nn.Sequential(
        nn.Conv2d(1, width, 1),
        package.RealSHT(*shape, **sizes).float(),
        package.InverseRealSHT(*shape, **sizes).float(),
        nn.Conv2d(width, 1, 1),
    ).to(device)
    inputs = torch.randn(batch, 1, *shape, device=device)
    return Subject(model, lambda: [model(inputs)], regions=[model])


def _field(outline: Model, path: str) -> Any:
    return dict(outline.walk())[path].outputs["x"]


PEERS = {
    peer.__name__: peer
    for peer in (aurora, graphcast, aifs, pangu_physicsnemo, fourcastnet, sfno, transforms)
}
