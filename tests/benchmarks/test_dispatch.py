"""What 32 rules keep on shapes that they never saw, and how long learning takes."""

import numpy as np
import pyarrow.parquet as pq

import pipeline
from tests.benchmarks.harness import run_python
from tests.deploy.dispatch.examples import llm_cases
from tests.deploy.dispatch.test_header import assert_header_agrees


def test_32_rules_keep_most_of_the_gain(tmp_path):
    cases = llm_cases(13_000, seed=2027)
    pq.write_table(cases.slice(0, 3000), tmp_path / "cases.parquet")
    judged = cases.slice(3000, 1000)
    # The pick may be a near tie, and the gain to keep is that of the fastest plan.
    searched = pipeline.recommend(judged, top=2).group_by("case_id", use_threads=False).aggregate([("t_total", "min")])
    for name in ("rules.json", "rules.h"):
        usage = run_python("-m", "pipeline", "dispatch", "cases.parquet", "--max-rules", 32, "-o", name, cwd=tmp_path)
    ruled = pipeline.recommend(judged, rules=tmp_path / "rules.json")
    stock, own = ruled["vendor_t_total"].to_numpy(), ruled["t_total"].to_numpy()
    best = searched["t_total_min"].to_numpy()  # In another order, which no sum below minds.
    kept = np.log(stock / own).sum() / np.log(stock / best).sum(), (stock - own).sum() / (stock - best).sum()
    behind = (own >= 1.05 * stock).mean()
    print(
        f"\n{usage.out}\nkept {kept[0]:.1%} of the mean gain and {kept[1]:.1%} of the time saved; {behind:.1%} behind"
    )
    print(f"{usage.wall_s:.1f} s, {usage.cpu_s:.1f} s of CPU, {usage.peak_mb:.0f} MB")
    assert min(kept) >= 0.75 and behind <= 0.005 and all(ruled["feasible"].to_pylist()) and usage.cpu_s < 20
    assert assert_header_agrees(tmp_path, cases.slice(3000)) > 7000
