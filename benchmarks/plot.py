"""Plot the stored results for the documentation.

python benchmarks/plot.py
"""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from quality import BASELINES, read_means
from tables import ALL_DATASETS, RESULTS_DIRECTORY, UNSEEN_DATASETS

TUNING_COLOR = "#2a6fbb"
UNSEEN_COLOR = "#d9822b"
IMAGE_PATH = Path(__file__).resolve().parents[1] / "docs" / "images" / "benchmarks.png"


def plot_bars(axes, title, values, label_format):
    colors = [UNSEEN_COLOR if name in UNSEEN_DATASETS else TUNING_COLOR for name in values.index]
    bars = axes.barh(values.index, values, color=colors)
    axes.bar_label(bars, fmt=label_format, padding=3, fontsize=9)
    axes.set_title(title, loc="left", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(x=0.25)
    axes.locator_params(axis="x", nbins=5)
    axes.use_sticky_edges = values.min() > 0


def main():
    dataset_names = list(reversed(ALL_DATASETS))
    seconds = pd.read_csv(RESULTS_DIRECTORY / "speed-scaled.csv", index_col="case").loc[dataset_names]
    f1 = read_means()["f1_macro"].unstack().loc[dataset_names]
    figure, axes = plt.subplots(1, 3, figsize=(12, 4.2), sharey=True, layout="constrained")
    plot_bars(axes[0], "Times faster than SDV", seconds["sdv"] / seconds["ours"], "%.0f")
    plot_bars(axes[1], "Macro F1 over SDV", f1["ctgan"] - f1["sdv-ctgan"], "%+.3f")
    baseline_margins = f1["ctgan"] - f1[list(BASELINES)].max(axis=1)
    plot_bars(axes[2], "Macro F1 over the table's best baseline", baseline_margins, "%+.3f")
    figure.supxlabel("Default ctgan. Its defaults were chosen on the blue tables.", fontsize=10)
    figure.savefig(IMAGE_PATH, dpi=100)


if __name__ == "__main__":
    main()
