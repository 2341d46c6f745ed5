"""What is written and shown once a model has been scored: its scores, their sums and the report."""

from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from wxspec.amounts import with_prefix
from wxspec.blocks.basic.named import Select
from wxspec.compiler.cost.count import count_model
from wxspec.compiler.model import Model
from wxspec.compiler.plan import input_key
from wxspec.data.samples.samples import Samples
from wxspec.experiment.cautions import in_words, seen
from wxspec.experiment.folder import RunFolder
from wxspec.inference.features import node_features
from wxspec.scoring.matching import LAND_MASK
from wxspec.scoring.scorer import Scorer
from wxspec.scoring.scores import Scores
from wxspec.scoring.table import verdict
from wxspec.tasks.task import Task
from wxspec.train.distributed.ranks import Ranks

_MOST_SUSPECTS = 5


def write_scores(folder: RunFolder, scores: Scores) -> None:
    """`scores.json`, and the sums for each case that the report and `wxspec compare` work from."""
    scores.write(folder.sums_path)
    folder.write_scores(folder.scores_path, scores.to_json())


def report_from(ranks: Ranks, path: Path, write: Callable[[Path], None]) -> None:
    """By the first rank. It runs the model, so those that share its samples go through the same steps."""
    if ranks.group.rank and not ranks.share[0]:
        with TemporaryDirectory(prefix="wxspec-") as folder:
            write(Path(folder, path.name))
    ranks.on_first(lambda: write(path))


def write_report(
    path: Path,
    title: str,
    task: type[Task],
    scorer: Scorer,
    scores: Scores,
    of: tuple[RunFolder, Model] | None,
) -> None:
    """`of` is given if the scores are those of one run's model."""
    from wxspec.report import training
    from wxspec.report.page import Page
    from wxspec.report.raster import Raster
    from wxspec.report.style import drawing

    page, signature = Page(path, title, scores.metadata.simulated), scorer.samples.signature
    land = dict(zip(signature.static, scorer.samples.store.static.T, strict=True)).get(LAND_MASK)
    raster = Raster(signature.grid, land)
    facts = (run_facts(of[0], scorer.samples) if of else {}) | scores.metadata.facts() | task.facts(scorer)
    facts["Other inputs"] = ", ".join(_other_inputs(of[1])) if of else ""
    of_the_data = (
        f"{each['file']}: {each['cause']}." for each in scorer.samples.store.suspects[:_MOST_SUSPECTS]
    )
    of_the_spec = of[0].record.get("warnings", ()) if of else ()
    page.opening(verdict(scores), [*scores.metadata.warnings, *of_the_spec, *of_the_data])
    page.facts({name: text for name, text in facts.items() if text})
    with drawing():
        task.report(page, scorer, scores, raster)
        if of:
            run, model = of
            training.add_losses(page, run.log())
            training.add_model(page, model, count_model(run.spec, run.signature), run.spec.name)
            page.listing("The spec as it was run", run.spec_path.read_text(encoding="utf-8"))
            maps = {n: node_features(model, scorer.first_batch(model), n) for n in scorer.section.features}
            training.add_features(page, raster, maps)
    page.write()


def _other_inputs(model: Model) -> Iterator[str]:
    """The forcings and static fields that its graph reads."""
    for source in ("forcing", "static"):
        readers = [node.module for node in model.live_nodes if input_key(source) in node.reads]
        picked = {
            name for each in readers if isinstance(each, Select) for name in each.pick.output.flat_names
        }
        takes_all = any(not isinstance(each, Select) for each in readers)
        yield from (name for name in getattr(model.signature, source) if takes_all or name in picked)


def run_facts(run: RunFolder, at_hand: Samples | None = None) -> dict[str, str]:
    facts = {"Spec": f"{run.spec.name}, profile {run.spec.profile}"}
    record = run.record
    if origin := record.get("init_from") or record.get("imported_from"):
        facts["Started from"] = origin
    if periods := [each for each in seen(run, at_hand) or () if "run" not in each]:
        facts["Periods"] = in_words(periods)
    for last in run.log()[-1:]:
        cost = f"{last['samples']:,} samples, {with_prefix(last['flops'], 'FLOP')}, {last['seconds']:,.0f} s"
        facts["Training"] = f"{last['step']:,} steps: {cost}"
    return facts


def outcome(run: RunFolder) -> Iterator[str]:
    result = run.record["result"]
    if result["validation_loss"] is not None:
        best = f"The best validation loss was {result['validation_loss']:.4g}"
        yield f"{best}, at step {result['kept_step']} of {result['steps']}. Those weights are kept."
    yield f"Results{' from simulated data' * run.simulated} are in {run}. The report is {run.report_path}"
