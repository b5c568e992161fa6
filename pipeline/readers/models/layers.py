"""The matmuls that one chip runs in one step of a decoder."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from pipeline.errors import InputError
from pipeline.hardware.arithmetic import ceil_div
from pipeline.readers.models.config import Decoder, Experts, GroupedQuery, Latent

BLOCKS = ("attention", "mlp", "experts", "lm_head")
DECODE, PREFILL, BOTH = "decode", "prefill", "both"


class Layout(NamedTuple):
    """How the model is spread over chips, and the type of each block's linear layers."""

    tp: Mapping[str, int]
    ep: int
    dtypes: Mapping[str, str]
    unquantised: str  # The type of the other matmuls.


class Matmul(NamedTuple):
    part: str
    calls: int  # In one step.
    m: int
    k: int
    n: int
    dtype: str
    form: Literal["linear", "heads", "heads_to_tokens", "groups"] = "linear"
    batch: int = 1  # Heads, or groups.
    routed_rows: int = 0  # Of all groups. Their m is only the room for rows, which is what a profile shows.
    phase: str = BOTH
    has_bias: bool = False


def step_matmuls(model: Decoder, tokens: int, layout: Layout) -> Iterator[Matmul]:
    """Attention's own two products are not among them: they run inside a fused attention operator."""
    if layout.ep > 1 and not model.experts:
        raise InputError(f"{model.origin}: has no experts, so ep must be 1")
    if model.ngram_tables:
        yield Matmul(
            "ngram", model.ngram_tables, tokens, model.hidden // model.ngram_tables, model.hidden, layout.unquantised
        )
    if isinstance(model.attention, Latent):
        yield from _latent_attention(model, model.attention, tokens, layout)
    else:
        yield from _grouped_query_attention(model, model.attention, tokens, layout)
    if model.dense_layers:
        yield from _mlp("", model, model.dense_layers, model.dense_width, tokens, layout)
    if experts := model.experts:
        dtype = experts.router_dtype or layout.unquantised
        yield Matmul("router", experts.layers, tokens, model.hidden, experts.choices, dtype)
        if experts.shared_width:
            yield from _mlp("shared_", model, experts.layers, experts.shared_width, tokens, layout)
        yield from _routed_experts(model, experts, tokens, layout)
    if model.vocabulary:  # A prompt needs it for its last token alone.
        words = ceil_div(model.vocabulary, layout.tp["lm_head"])
        yield Matmul("lm_head", 1, tokens, model.hidden, words, layout.dtypes["lm_head"], phase=DECODE)


def _share(model: Decoder, total: int, what: str, chips: int, option: str = "tp") -> int:
    if total % chips:
        raise InputError(f"{model.origin}: {option} {chips} does not divide its {total} {what}")
    return total // chips


def _grouped_query_attention(model: Decoder, sizes: GroupedQuery, tokens: int, layout: Layout) -> Iterator[Matmul]:
    tp, dtype, calls = layout.tp["attention"], layout.dtypes["attention"], model.attention_layers
    heads = _share(model, model.heads, "attention heads", tp)
    kv_heads = 1 if tp % sizes.kv_heads == 0 else _share(model, sizes.kv_heads, "key and value heads", tp)
    width = (heads + 2 * kv_heads) * sizes.head_dim
    yield Matmul("qkv", calls, tokens, model.hidden, width, dtype, has_bias=sizes.has_bias)
    yield Matmul("o", calls, tokens, heads * sizes.head_dim, model.hidden, dtype)


def _latent_attention(model: Decoder, sizes: Latent, tokens: int, layout: Layout) -> Iterator[Matmul]:
    """While decoding, kv_b is absorbed into the queries and the output, head by head. It is never quantised."""
    heads = _share(model, model.heads, "attention heads", layout.tp["attention"])
    step, dtype = (model.attention_layers, tokens), layout.dtypes["attention"]
    q_rank, kv_rank, nope, rope, value = sizes
    yield Matmul("qkv_a" if q_rank else "kv_a", *step, model.hidden, q_rank + kv_rank + rope, dtype)
    yield Matmul("q_b" if q_rank else "q", *step, q_rank or model.hidden, heads * (nope + rope), dtype)
    yield Matmul("kv_b", *step, kv_rank, heads * (nope + value), layout.unquantised, phase=PREFILL)
    yield Matmul("absorb_k", *step, nope, kv_rank, layout.unquantised, "heads", heads, phase=DECODE)
    yield Matmul("absorb_v", *step, kv_rank, value, layout.unquantised, "heads_to_tokens", heads, phase=DECODE)
    yield Matmul("o", *step, heads * value, model.hidden, dtype)


def _mlp(prefix: str, model: Decoder, calls: int, width: int, tokens: int, layout: Layout) -> Iterator[Matmul]:
    width = _share(model, width, "MLP columns", layout.tp["mlp"])
    yield Matmul(f"{prefix}gate_up", calls, tokens, model.hidden, 2 * width, layout.dtypes["mlp"])
    yield Matmul(f"{prefix}down", calls, tokens, width, model.hidden, layout.dtypes["mlp"])


def _routed_experts(model: Decoder, experts: Experts, tokens: int, layout: Layout) -> Iterator[Matmul]:
    """Each token is taken to choose its experts evenly at random, so this chip gets its even share of the rows."""
    tp, ep = layout.tp["experts"], layout.ep
    if max(tp, ep) % min(tp, ep):
        raise InputError(f"{model.origin}: one of tp {tp} and ep {ep} must divide the other")
    groups = _share(model, experts.routed, "experts", ep, "ep")
    width = _share(model, experts.width, "columns of an expert", max(1, tp // ep))
    all_tokens = tokens * max(1, ep // tp)  # The chips beyond tp are further replicas, with tokens of their own.
    rows = max(1, round(all_tokens * experts.per_token * groups / experts.choices))
    capacity = all_tokens * min(groups, experts.per_token)
    for part, k, n in (("experts_gate_up", model.hidden, 2 * width), ("experts_down", width, model.hidden)):
        yield Matmul(part, experts.layers, capacity, k, n, layout.dtypes["experts"], "groups", groups, rows)
