"""One HTML file that needs no other. Every string that goes in is treated as text."""

import base64
import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path

from matplotlib.figure import Figure

from wxspec.files import write_text
from wxspec.outputs import FIGURES, REPORT_POLICY, Written, claim, report_titled, saving
from wxspec.report.style import Picture, render


class Page:
    """Parts are added from top to bottom. Each picture is also saved in `figures/`, beside the page.

    A picture takes another name where the user has a file of its own. Pages that share a folder save none.
    """

    def __init__(self, path: Path, title: str, simulated: bool = False, saves_figures: bool = True) -> None:
        self.path, self.title, self.simulated, self.saves_figures = path, title, simulated, saves_figures
        self.pictures: dict[str, bytes] = {}
        self.written = Written(path.parent)
        self._sections: list[str] = []
        self._parts: list[str] = []

    def opening(self, result: str, warnings: Iterable[str]) -> None:
        self._parts.append(f'<p class="result">{escape(result)}</p>')
        self._parts += [f'<p class="warning">{escape(text)}</p>' for text in dict.fromkeys(warnings)]

    def section(self, heading: str) -> None:
        self._drop_empty_section()
        self._parts.append(f'<h2 id="section-{len(self._sections)}">{escape(heading)}</h2>')
        self._sections.append(heading)

    def _drop_empty_section(self) -> None:
        if self._parts and self._parts[-1].startswith("<h2"):
            del self._parts[-1], self._sections[-1]

    def text(self, *sentences: str) -> None:
        self._parts.append(f"<p>{escape(' '.join(sentences))}</p>")

    def listing(self, summary: str, text: str) -> None:
        self._drop_empty_section()
        self._parts.append(
            f"<details><summary>{escape(summary)}</summary><pre>{escape(text)}</pre></details>"
        )

    def facts(self, facts: Mapping[str, str]) -> None:
        self._parts.append(
            f"<dl>{''.join(_tags('dt', [k]) + _tags('dd', [v]) for k, v in facts.items())}</dl>"
        )

    def table(
        self, header: Sequence[str], rows: Iterable[Sequence[str]], folded_as: str | None = None
    ) -> None:
        body = "".join(f"<tr>{_tags('td', row)}</tr>" for row in rows)
        table = f'<div class="wide"><table><tr>{_tags("th", header)}</tr>{body}</table></div>'
        self._parts.append(
            f"<details>{_tags('summary', [folded_as])}{table}</details>" if folded_as else table
        )

    def figure(self, name: str, figure: Figure | Picture, caption: str) -> None:
        picture = figure if isinstance(figure, Picture) else render(figure, simulated=self.simulated)
        image, file = self._image(name, picture, caption)
        caption = escape(caption) + f" <code>figures/{file}</code>" * self.saves_figures
        self._parts.append(
            f'<figure><div class="wide">{image}</div><figcaption>{caption}</figcaption></figure>'
        )

    def stepper(
        self, name: str, pictures: Mapping[str, Mapping[str, Picture]], control: str, caption: str
    ) -> None:
        """One picture at a time: a menu chooses the outer key, and a slider named `control` the inner."""
        steps = list(next(iter(pictures.values())))
        frames = ""
        for choice, (key, by_step) in enumerate(pictures.items()):
            for step, (label, picture) in enumerate(by_step.items()):
                image, _ = self._image(f"{name} {key} {label}", picture, f"{key}, {label}")
                place = f'data-choice="{choice}" data-step="{step}" data-label="{escape(label)}"'
                frames += f"<div {place}{' hidden' if choice or step else ''}>{image}</div>"
        self._parts.append(
            f'<figure class="stepper"><p><select aria-label="field">{_tags("option", pictures)}</select>'
            f'<label>{escape(control)} <input type="range" min="0" max="{len(steps) - 1}" value="0"></label>'
            f"{_tags('output', steps[:1])}</p>{frames}"
            f"<figcaption>{escape(caption)} <code>figures/{_file_name(name)}_*</code></figcaption></figure>"
        )

    def _image(self, name: str, picture: Picture, description: str) -> tuple[str, str]:
        stem = _file_name(name)
        while (file := f"{stem}.{picture.kind}") in self.pictures or self._is_foreign(file):
            stem += "_"
        self.pictures[file] = picture.content
        media, shown = ("webp", picture.preview) if picture.preview else ("svg+xml", picture.content)
        address = f"data:image/{media};base64,{base64.b64encode(shown).decode()}"
        return f'<img alt="{escape(description)}" src="{address}">', file

    def _is_foreign(self, file: str) -> bool:
        path = self.path.parent / FIGURES / file
        return os.path.lexists(path) and not self.written.holds(path)

    def html(self) -> str:
        self._drop_empty_section()
        style, script = (Path(__file__).with_suffix(end).read_text("utf-8") for end in (".css", ".js"))
        digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        policy = f"{REPORT_POLICY}{digest}'"
        links = "".join(f'<a href="#section-{n}">{escape(name)}</a>' for n, name in enumerate(self._sections))
        warning = "The data is simulated: these results say nothing of real weather."
        lines = [
            '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{escape(self.title)}</title><style>{style}</style></head>",
            f"<body><h1>{escape(self.title)}</h1><nav>{links}</nav>",
            f'<p class="warning">{warning}</p>' if self.simulated else "",
            *self._parts,
            f"<script>{script}</script></body></html>\n",
        ]
        return "\n".join(lines)

    def write(self) -> None:
        claim(self.path, "a report", report_titled())
        with saving(self.path):
            if self.saves_figures:
                self.written.drop_figures()
                for file, content in self.pictures.items():
                    self.written.write(self.path.parent / FIGURES / file, content)
            write_text(self.path, self.html())


def _tags(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)


def _file_name(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", name.lower())[:100].strip("_")
