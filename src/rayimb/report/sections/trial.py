"""The section that describes one trial."""

from functools import partial

from rayimb.report.blocks import Banner, Block, KeyValueRow, LazyFigureCard, TableCard, Tone
from rayimb.report.formatting import format_bytes, format_number, format_parameter
from rayimb.report.run_metadata import format_metric_label
from rayimb.report.sections.methodology import build_config_card
from rayimb.report.tables import build_rungs_table
from rayimb.report.text_table import TextTable
from rayimb.storage.run_reader import RunReader
from rayimb.storage.run_state import Trial
from rayimb.text import MISSING_TEXT, format_duration

_RUNGS_CAPTION = (
    "A score on a subset of the folds is offset by the reference methods' difference between all folds and "
    "that subset. Training and scoring are CPU time."
)


def build_trial_section(reader: RunReader, trial: Trial) -> list[Block]:
    """Build the blocks of `trial`, without the losses or the synthetic rows if it has stored none."""
    details = reader.read_trial_details(trial.index)
    make_card = partial(LazyFigureCard, reader=reader, options={"trial": trial.index})
    blocks: list[Block] = [_build_headline_values(reader, trial)]
    if trial.reason:
        tone: Tone = "danger" if trial.status == "failed" else "neutral"
        blocks.append(Banner(trial.status.capitalize(), trial.reason, tone))
    if details.losses.get("epoch"):
        blocks.append(make_card("Losses", figure_name="losses", caption="On the first fold.", width="half"))
    blocks += [
        make_card(
            "Score by rung",
            figure_name="rungs",
            caption="Dashed lines are the reference methods on all folds.",
            width="half",
        ),
        make_card(
            "Score by classifier and fold",
            figure_name="folds",
            caption="At the latest rung.",
            width="full" if details.losses.get("epoch") else "half",
        ),
    ]
    if trial.rungs:
        blocks.append(TableCard("Rungs", build_rungs_table(trial), caption=_RUNGS_CAPTION))
    if details.histograms:
        subject = "rows" if details.label is None else f"rows of class {details.label}"
        caption = f"The fraction of the {subject} in each bin, on the first fold."
        blocks.append(make_card("Real against synthetic rows", figure_name="distributions", caption=caption))
    parameters = [(name, format_parameter(value)) for name, value in trial.params.items()]
    caption = "" if parameters else "This trial has no hyperparameters."
    blocks.append(
        TableCard("Hyperparameters", TextTable.from_pairs(parameters), caption=caption, width="half")
    )
    blocks.append(build_config_card(reader, trial))
    return blocks


def _build_headline_values(reader: RunReader, trial: Trial) -> KeyValueRow:
    return KeyValueRow(
        [
            (format_metric_label(reader.manifest), format_number(trial.score, ".4f")),
            ("Method", trial.method),
            ("Status", trial.status),
            ("Time", format_duration(trial.seconds)),
            ("Device", trial.rungs[-1].device if trial.rungs else MISSING_TEXT),
            ("Peak memory", format_bytes(trial.peak_memory_bytes)),
        ]
    )
