"""What a plan needs that the stock kernels cannot do, whatever tiling they are given."""

import numpy as np
import pyarrow as pa

from pipeline.bmm.plans import ITER_BATCH, MERGE_BATCH, PER_ITEM, SPECIAL, STREAM_K, STREAMED
from pipeline.bmm.tables.plan_columns import named
from pipeline.hardware.dtypes import FP32
from pipeline.records import Records


def beyond_stock(cases: Records, plans: Records, timings: Records, is_vendor: np.ndarray) -> pa.Array:
    """A note for each plan; empty where new tiling values are all it takes."""
    iterates, merges = plans.branch == ITER_BATCH, plans.branch == MERGE_BATCH
    special, slices = plans.branch == SPECIAL, plans.branch == STREAM_K
    holds_both = (plans.hold_a == PER_ITEM) & (plans.hold_b == PER_ITEM)
    streams_both = (plans.hold_a == STREAMED) & (plans.hold_b == STREAMED)
    one_tile = (plans.base_m >= cases.m) & (plans.base_n >= cases.n)
    batched = (cases.batch > 1) & ~plans.fold_batch
    cut = (plans.tail_m_main > 0) | (plans.tail_k_cnt > 1)
    two_stages_only = (iterates & holds_both) | merges | slices | special
    stages_matter = timings.full_rounds + (timings.rest > 0) > np.where(special | holds_both, 1, 0)
    needs = {
        "a cut last round in a batched kernel": cut & batched,
        "last-round pieces over several rounds": cut & (timings.last_pieces > plans.used_core_num),
        "an evenly spread last round in IterBatch": iterates & plans.spread_tail,
        "one operand resident in IterBatch": iterates & ~holds_both & ~streams_both,
        "several streamed tiles a batch on one core": iterates & streams_both & ~one_tile,
        "the unit flag in a kernel of whole batches": (merges | (iterates & holds_both)) & plans.fixpipe_unitflag,
        "another number of L1 or UB stages": stages_matter
        & (plans.l1_stages != 2)
        & (two_stages_only | (plans.l1_stages != 4)),
        "a K chunk that is not whole K steps": ~special
        & (plans.k_l1 < np.minimum(plans.single_core_k, cases.k))
        & (plans.k_l1 % plans.base_k.clip(1) > 0),
        "another window height": ~special & (timings.n_cnt > 1) & (timings.m_cnt > 4) & (plans.swizzle_w != 4),
        "MergeBatch in true fp32": merges & (cases.dtype_a == FP32),
        "StreamK with a broadcast or a batched bias": slices
        & batched
        & ((cases.batch_a != cases.batch_b) | cases.bias_batched),
        "a vector kernel with a bias or with parts of a matrix": special
        & (cases.has_bias | ((cases.k == 1) & (timings.m_cnt * timings.n_cnt > 1))),
    }
    codes = sum((needed & ~is_vendor).astype(np.int64) << bit for bit, needed in enumerate(needs.values()))
    distinct, inverse = np.unique(codes, return_inverse=True)
    lists = [", ".join(text for bit, text in enumerate(needs) if code >> bit & 1) for code in distinct.tolist()]
    return named(inverse, [text and f"beyond the stock kernels: {text}" for text in lists])
