import base64
import io
import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from urllib.parse import unquote
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
import torch
from PIL import Image

import wxspec
from tests.forecasts import untrained_run, weather
from tests.helpers import command
from wxspec import files

NAME = "<img src=x onerror=document.title='hacked'>\"&amp; $\\frac$ [b]"


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))
        self.images = [
            base64.b64decode(each["src"].partition(",")[2]) for tag, each in self.tags if tag == "img"
        ]

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def pixels(content):
    return np.asarray(Image.open(io.BytesIO(content)).convert("RGB"), dtype=float)


@pytest.fixture(scope="module")
def run(small_run, tmp_path_factory):
    changes = {"evaluate.leads": [6, 12], "evaluate.features": ["mix.0"], "evaluate.point": [-30, 100]}
    return wxspec.run(small_run.spec_path, out=tmp_path_factory.mktemp("report") / NAME, overrides=changes)


def test_a_run_ends_with_a_report_that_needs_no_other_file(run):
    page = Parsed(run.report_path)
    addresses = [each[key] for _, each in page.tags for key in ("src", "href") if key in each]
    assert all(address.startswith(("data:image/", "#")) for address in addresses)
    for said in (NAME, run.spec.data.path[0], "8×16", "33.75°S 90°E", "Coastlines are the land mask's"):
        assert said in page.text
    assert "simulated" not in page.text


def test_every_figure_is_also_a_file(run):
    saved = {path.name: path.read_bytes() for path in (run.path / "figures").iterdir()}
    shown = Parsed(run.report_path).images
    assert len(shown) == len(saved)
    previews = [pixels(each) for each in shown if each.startswith(b"RIFF")]
    for name, content in saved.items():
        if name.endswith(".svg"):
            assert content in shown
        else:  # The page holds a lossy copy.
            exact = pixels(content)
            assert min(np.abs(each - exact).mean() for each in previews if each.shape == exact.shape) < 6
    plots = "rmse acc scorecard point level_correlations level_series spectra loss diagram"
    assert {name for name in saved if name.endswith(".svg")} == {f"{name}.svg" for name in plots.split()}
    assert {"features_mix_0.png", "map_geopotential_850_hpa_12_h.png"} < saved.keys()
    labels = " ".join(ElementTree.fromstring(saved["rmse.svg"]).itertext())
    assert all(label in labels for label in ("RMSE (m² s⁻²)", "RMSE (K)", "persistence", "climatology"))


def test_a_comparison_has_one_report_with_every_run(run, small_run, tmp_path, capsys):
    other = untrained_run(
        tmp_path / "_other", weather(), {"evaluate.leads": [12], "evaluate.ensemble.members": 2}
    )
    settings = dict(matplotlib.rcParams)
    assert command(capsys, "compare", run.path, other.path, "--out", tmp_path / "out")[0] == 0
    assert NAME in Parsed(tmp_path / "out" / "report.html").text
    labels = [
        text.strip()
        for text in ElementTree.parse(tmp_path / "out" / "figures" / "crps.svg").getroot().itertext()
    ]
    assert {NAME, "_other", "persistence"} < set(labels)
    assert dict(matplotlib.rcParams) == settings


@pytest.mark.parametrize(
    "data",
    [
        {"data.grid": {"healpix": 2}, "evaluate.ensemble.members": 2},
        {"data.grid": {"latlon": [16, 32]}, "data.region": "europe"},
        {"data.grid": {"latitude": [50], "longitude": [10]}},
    ],
    ids=["healpix", "region", "one point"],
)
def test_any_grid_is_drawn_and_simulated_data_is_marked(tmp_path, data):
    small = {"data.length": "3d", "data.surface": ["t2m"], "data.upper": [], "evaluate.leads": [6]}
    run = untrained_run(tmp_path / "run", "simulated", small | data)
    wxspec.evaluate(run)
    assert "The data is simulated" in Parsed(run.report_path).text
    assert b"simulated data" in (run.path / "figures" / "rmse.svg").read_bytes()
    assert (run.path / "figures" / "map_2m_temperature_6_h.png").exists()


def test_a_forecast_that_blows_up_and_a_constant_field_are_reported(tmp_path, capsys):
    data = weather(steps=20)
    data["2m_temperature"][:] = 280
    run = untrained_run(tmp_path / "run", data, {"evaluate.leads": [6, 18]})
    files.write_tensors(
        run.weights_path, {name: 1e8 * torch.ones_like(w) for name, w in run.weights().items()}
    )
    status, out, _ = command(capsys, "evaluate", run.path, "--json")
    assert status == 0
    assert None in [row["value"] for row in json.loads(out)["scores"]]
    assert "n/a" in Parsed(run.report_path).text


DRIVER = """<body><iframe src="report.html"></iframe><script>
onload = () => {
  const page = frames[0].document, slider = page.querySelector("input");
  const images = [...page.querySelectorAll(".stepper img")];
  const shown = () => images.filter((image) => image.checkVisibility()).map((image) => image.alt);
  const before = shown();
  page.querySelector("select").selectedIndex = 2;
  slider.value = 1;
  slider.dispatchEvent(new Event("input", {bubbles: true}));
  document.body.textContent = encodeURIComponent(JSON.stringify({
    title: page.title,
    heading: page.querySelector("h1").textContent,
    label: page.querySelector("output").textContent,
    before,
    after: shown(),
    broken: [...page.images].filter((image) => !image.naturalWidth).length,
  }));
};
</script></body>"""


@pytest.mark.slow
def test_the_report_works_alone_in_a_browser(run, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("no Chromium on the PATH")
    shutil.copy(run.report_path, tmp_path)
    (tmp_path / "driver.html").write_text(DRIVER)
    flags = "headless dump-dom disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync allow-file-access-from-files"
    flags += " no-sandbox" * (os.geteuid() == 0)
    words = [browser, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    page = subprocess.run(
        [*words, (tmp_path / "driver.html").as_uri()], capture_output=True, text=True, timeout=300
    )
    assert json.loads(unquote(re.search(r"<body>([^<]*)", page.stdout)[1])) == {
        "title": NAME,
        "heading": NAME,
        "label": "12 h",
        "before": ["2m_temperature, 6 h"],
        "after": ["geopotential 850 hPa, 12 h"],
        "broken": 0,
    }
