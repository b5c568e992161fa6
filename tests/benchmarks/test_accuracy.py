"""The scoreboard: every set of real timings, cross-validated by shape, beside a fitted roofline."""

import tomllib
from collections import defaultdict

import numpy as np
import pytest

from pipeline.calibration.shipped.architectures import ASCEND_910B, ASCEND_950
from pipeline.calibration.shipped.copies import TimedCopies
from pipeline.calibration.shipped.files import rebuild
from pipeline.calibration.shipped.fit import Fit
from pipeline.calibration.shipped.kernels import Source, read_kernels
from pipeline.resources import config_path
from tests.benchmarks.harness import show
from tests.calibration import scoreboard
from tests.calibration.scoreboard import default_us, errors_pct

FOLD_SEED = 17  # No term was chosen on these folds.
SERIES = {3510: "950", 2201: "910B"}
OTHER_OPERATORS = (
    Source("fp4 by the wall clock", "measurements/950pr_silicon_wallclock.csv", 0, "wall clock", plain=False),
    Source("int8 by device events", "measurements/910b_silicon.csv", 0, "device events", plain=False),
)
# The most cross-validated error, in percent.
LIMITS = {
    "950 device times": 3.5,
    "950 device times, odd pitch": 5.2,
    "910B inside models": 15,
    "910B batched": 15,
    "910B stated tilings": 15,
}


def columns_of(part, held_out_us):
    shapes = np.column_stack([part.cases[name] for name in ("batch", "m", "n", "k")])
    terms = scoreboard.roofline_terms(part)
    return part.measured_us, default_us(part), held_out_us, shapes, terms, part.tilings_of


@pytest.fixture(scope="module")
def data_sets(shared_data):
    """For each title: measured, `default` and held-out µs, shapes, roofline terms and groups of tilings."""
    found, copies = defaultdict(list), []
    for architecture in (ASCEND_950, ASCEND_910B):
        fit = Fit(architecture, shared_data)
        ends = np.cumsum([len(part.measured_us) for part in fit.parts])
        for part, held_out_us in zip(fit.parts, np.split(fit.held_out_us(FOLD_SEED), ends[:-1]), strict=True):
            title = f"{SERIES[part.machine.device.npu_arch]} {part.source.title}"
            if isinstance(part, TimedCopies):
                copies += [errors_pct(default_us(part), part.measured_us)] * (part.source.title == "copies")
                continue
            found[title].append(columns_of(part, held_out_us))
            if title == "910B batched" and not part.source.method:
                found[f"{title}, from a cold L2"].append(found[title][-1])
            if title == "950 device times":
                odd = scoreboard.has_odd_pitch(part.cases)
                found[f"{title}, odd pitch"].append([column[odd] for column in found[title][-1]])
    for part in read_kernels(shared_data, OTHER_OPERATORS):
        measured, modelled, _, shapes, *rest = columns_of(part, None)
        # No fit has seen these, so only a method's launch cost is left to cross-validate.
        ours = scoreboard.held_out(modelled.__add__, [10], measured, shapes)
        found[f"{SERIES[part.machine.device.npu_arch]} {part.source.title}"].append(
            (measured, modelled, ours, shapes, *rest)
        )
    joined = {title: [np.concatenate(column) for column in zip(*parts, strict=True)] for title, parts in found.items()}
    return joined, np.concatenate(copies)


def test_scoreboard(data_sets):
    print(
        "\n\n| Chip and data | Rows | `default` | Cross-validated | Nine in ten below | Roofline |\n" + "|---" * 6 + "|"
    )
    errors = {}
    for title, (measured, default, ours, shapes, terms, _) in data_sets[0].items():
        errors[title] = errors_pct(ours, measured)
        roofline = (
            errors_pct(scoreboard.roofline_us(terms, measured, shapes), measured).mean()
            if len(np.unique(shapes, axis=0)) > 3
            else np.nan
        )
        figures = errors_pct(default, measured).mean(), errors[title].mean(), np.quantile(errors[title], 0.9), roofline
        print(f"| {title} | {len(measured)} | " + " | ".join(f"{x:.1f}".replace("nan", "-") for x in figures) + " |")
    assert {title: errors[title].mean() for title, limit in LIMITS.items() if errors[title].mean() > limit} == {}


def test_tilings_and_copies(data_sets):
    stated = [columns for title, columns in data_sets[0].items() if title.endswith("tilings")]
    measured, default, ours, _, _, groups = (np.concatenate(column) for column in zip(*stated, strict=True))
    for name, modelled in (("`default`", default), ("cross-validated", ours)):
        order, speed = scoreboard.ranking(modelled, measured, groups)
        show(
            f"timed tilings, {name}",
            order,
            f"% in the right order; our choice has {speed:.1f}% of the best speed",
            "95%, 98%",
        )
        assert order >= 90 and speed >= 98
    show("bare copies, which the fit has seen", np.median(data_sets[1]), "% off in the median", "10%")
    assert np.median(data_sets[1]) < 10


def test_the_defaults_are_what_the_data_gives_today(shared_data, tmp_path):
    rebuild(shared_data, tmp_path)
    for path in config_path("parameters").glob("fitted_*.toml"):
        shipped, rebuilt = (tomllib.loads(file.read_text()) for file in (path, tmp_path / path.name))
        for name, value in rebuilt["parameters"].items():
            interval = shipped["provenance"][name]
            assert interval["low"] <= value <= interval["high"], f"{path.name}, {name}: run `make parameters`"
