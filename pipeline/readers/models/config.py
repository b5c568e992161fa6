"""A Hugging Face config.json as the sizes of a decoder."""

import json
import logging
import re
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.bmm.cases import MAX_DIMENSION
from pipeline.errors import InputError, did_you_mean
from pipeline.file_guard import reads
from pipeline.hardware.dtypes import dtype_name
from pipeline.readers.sheets.cells import name_key, quoted
from pipeline.resources import read_config

MAX_CONFIG_BYTES = 16 * 2**20
MAX_LAYERS = 10_000

_MLA: dict[str, Any] = {"latent": True, "routed": True, "router_dtype": "fp32"}
# Other architectures use the same keys for layers that are built otherwise, so only these are read.
# Each has the keys that its config may leave out, and keys of our own for what no config states.
_ARCHITECTURES: dict[str, dict[str, Any]] = {
    "llama mistral ministral granite phi3 olmo2 internlm2 minicpm": {},
    "qwen2 qwen2_vl qwen2_5_vl glm glm4": {"attention_bias": True},
    "qwen3 qwen3_vl": {"head_dim": 128},
    "gemma gemma2 gemma3": {"head_dim": 256},
    "mixtral olmoe minimax_m2": {"routed": True, "expert_key": "intermediate_size"},
    "qwen2_moe": {"routed": True, "attention_bias": True},
    "qwen3_moe qwen3_vl_moe": {"routed": True},
    "deepseek glm4_moe glm4v_moe bailing_moe bailing_moe_v2": {"routed": True, "router_dtype": "fp32"},
    "deepseek_v2 deepseek_v3 kimi_k2": _MLA,
    "longcat_flash longcat_flash_ngram": _MLA
    | {"double_layers": True, "mlp_key": "ffn_hidden_size", "expert_key": "expert_ffn_hidden_size"},
}
_TRAITS = {name: traits for names, traits in _ARCHITECTURES.items() for name in names.split()}
_TRAITS_BY_KEY = {name_key(name): traits for name, traits in _TRAITS.items()}
_CLASS_ENDING = re.compile(r"(For[A-Z][A-Za-z]*|Model|_text)$")
_NEVER_QUANTISED = re.compile(r"lm_head|gate\W*$|router|norm|embed|vis(ual|ion)|bias|absorb")


class GroupedQuery(NamedTuple):
    kv_heads: int
    head_dim: int
    has_bias: bool


class Latent(NamedTuple):
    q_rank: int  # 0 where the queries are not compressed.
    kv_rank: int
    nope_dim: int
    rope_dim: int
    value_dim: int


class Experts(NamedTuple):
    layers: int
    routed: int
    choices: int  # Of the router, which may also choose experts that compute nothing.
    per_token: int
    width: int
    shared_width: int
    router_dtype: str | None  # Where it is not the model's.


class Decoder(NamedTuple):
    origin: str
    hidden: int
    vocabulary: int  # 0 if the config does not say.
    attention_layers: int
    heads: int
    attention: GroupedQuery | Latent
    dense_layers: int
    dense_width: int
    experts: Experts | None
    ngram_tables: int  # Each has a projection to the hidden size.
    dtype: str  # Of what is not quantised.
    quantisation: dict[str, Any]


class _Keys:
    def __init__(self, origin: str, values: dict[str, Any]) -> None:
        self.origin, self.values = origin, values

    def size(self, *names: str, default: int | None = None, most: int = MAX_DIMENSION) -> int:
        """Under the first of these names that the config has. One with a default may be 0."""
        name = next((name for name in names if name in self.values), None)
        if name is None:
            if default is None:
                raise InputError(f"{self.origin}: no {names[0]}, which this architecture needs")
            return default
        value, least = self.values[name], int(default is None)
        if type(value) not in (int, float) or not least <= value <= most or value % 1:
            problem = f"must be a whole number from {least} to {most:,}, not {quoted(json.dumps(value))}"
            raise InputError(f"{self.origin}, {name}: {problem}")
        return int(value)


def read_decoder(source: Path, folder: Path = Path()) -> Decoder:
    """From a config, a model's folder, or the name of a bundled model."""
    path, bundled = folder / source.expanduser(), read_config("models.toml")
    path = path / "config.json" if path.is_dir() else path
    if not path.exists():
        if (name := str(source).lower()) in bundled:
            return _decoder(name, bundled[name])
        hint = did_you_mean(name, bundled)
        raise InputError(f"{path}: no such file, and not a bundled model{hint}: {', '.join(bundled)}")
    reads(path)
    try:
        with path.open("rb") as file:
            data = file.read(MAX_CONFIG_BYTES + 1)
        if len(data) > MAX_CONFIG_BYTES:
            raise ValueError(f"it is above the limit of {MAX_CONFIG_BYTES >> 20} MiB")
        if not isinstance(config := json.loads(data), dict):
            raise ValueError("it must be one JSON object")
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a model's config.json: {error}") from None
    if isinstance(text := config.get("text_config"), dict):
        logging.getLogger("npupipe").info("%s: only the text model is read, without its image or audio parts.", path)
        config = {key: config[key] for key in config.keys() & {"torch_dtype", "dtype", "quantization_config"}} | text
    return _decoder(str(path), config)


def _traits(origin: str, config: dict[str, Any]) -> dict[str, Any]:
    classes = config.get("architectures") or []
    names = [
        str(name) for name in (*(classes if isinstance(classes, list) else [classes]), config.get("model_type")) if name
    ]
    if not names:
        raise InputError(f"{origin}: names no architecture; a model's config has `architectures` or `model_type`")
    keys = [name_key(_CLASS_ENDING.sub("", name[:200])) for name in names]
    if unknown := [quoted(name) for name, key in zip(names, keys, strict=True) if key not in _TRAITS_BY_KEY]:
        raise InputError(
            f"{origin}: unknown architecture {' or '.join(unknown[:3])}; give its shapes or a profile instead. "
            f"Known: {', '.join(sorted(_TRAITS))}"
        )
    return _TRAITS_BY_KEY[keys[0]]


def _decoder(origin: str, config: dict[str, Any]) -> Decoder:
    traits = _traits(origin, config)
    keys = _Keys(origin, traits | {key: value for key, value in config.items() if value is not None})
    hidden, heads = keys.size("hidden_size"), keys.size("num_attention_heads")
    try:
        dtype = dtype_name(str(keys.values.get("torch_dtype", keys.values.get("dtype", "bf16"))))
    except InputError as problem:
        raise InputError(f"{origin}, torch_dtype: {problem}") from None
    if traits.get("double_layers"):  # Two attention blocks and two dense MLPs, beside one set of experts.
        layers = keys.size("num_layers", most=MAX_LAYERS)
        attention_layers, dense_layers, routed_layers = 2 * layers, 2 * layers, layers
    else:
        attention_layers = keys.size("num_hidden_layers", most=MAX_LAYERS)
        routed_layers = _routed_layers(keys, attention_layers) if traits.get("routed") else 0
        dense_layers = attention_layers - routed_layers
    quantisation = keys.values.get("quantization_config") or {}
    return Decoder(
        origin=origin,
        hidden=hidden,
        vocabulary=keys.size("vocab_size", default=0),
        attention_layers=attention_layers,
        heads=heads,
        attention=_latent(keys) if traits.get("latent") else _grouped_query(keys, hidden, heads),
        dense_layers=dense_layers,
        dense_width=keys.size(traits.get("mlp_key", "intermediate_size")) if dense_layers else 0,
        experts=_experts(keys, traits, routed_layers) if routed_layers else None,
        ngram_tables=max(keys.size("emb_neighbor_num", default=1) - 1, 0) * keys.size("emb_split_num", default=0),
        dtype=dtype,
        quantisation=quantisation if isinstance(quantisation, dict) else {"quant_method": quantisation},
    )


def _grouped_query(keys: _Keys, hidden: int, heads: int) -> GroupedQuery:
    head_dim = keys.size("head_dim", default=0)
    if not head_dim and hidden % heads:
        raise InputError(f"{keys.origin}: no head_dim, and {heads} heads do not divide a hidden_size of {hidden}")
    flags = (keys.values[name] for name in ("qkv_bias", "use_qkv_bias", "attention_bias") if name in keys.values)
    return GroupedQuery(
        keys.size("num_key_value_heads", default=0) or heads, head_dim or hidden // heads, bool(next(flags, 0))
    )


def _latent(keys: _Keys) -> Latent:
    sizes = map(keys.size, ("kv_lora_rank", "qk_nope_head_dim", "qk_rope_head_dim", "v_head_dim"))
    return Latent(keys.size("q_lora_rank", default=0), *sizes)


def _routed_layers(keys: _Keys, layers: int) -> int:
    """DeepSeek's rule counts layers from 0, and Qwen's from 1."""
    first = keys.size("first_k_dense_replace", default=0)
    every, step = (keys.size(name, default=1) or 1 for name in ("moe_layer_freq", "decoder_sparse_step"))
    dense = keys.values.get("mlp_only_layers", [])
    if not isinstance(dense, list) or not all(type(layer) is int for layer in dense):
        raise InputError(f"{keys.origin}, mlp_only_layers: must be a list of layer numbers")
    return len({layer for layer in range(first, layers) if layer % every == (layer + 1) % step == 0} - set(dense))


def _experts(keys: _Keys, traits: dict[str, Any], layers: int) -> Experts:
    routed = keys.size("num_experts", "n_routed_experts", "num_local_experts")
    choices = routed + keys.size("zero_expert_num", default=0)
    width = keys.size(traits.get("expert_key", "moe_intermediate_size"))
    shared = keys.size("n_shared_experts", "num_shared_experts", default=0)
    shared *= keys.size("moe_shared_expert_intermediate_size", default=width)
    return Experts(
        layers=layers,
        routed=routed,
        choices=choices,
        per_token=keys.size("num_experts_per_tok", "moe_topk", most=choices),
        width=width,
        shared_width=keys.size("shared_expert_intermediate_size", default=shared),
        router_dtype=traits.get("router_dtype"),
    )


def linear_dtype(decoder: Decoder) -> str:
    """The type of the linear layers' inputs, or `activations;weights`, as the config's quantisation gives it."""
    scheme = decoder.quantisation
    if not scheme:
        return decoder.dtype
    method = str(scheme.get("quant_method"))
    try:
        spared = (
            name for key in ("ignore", "ignored_layers", "modules_to_not_convert") for name in scheme.get(key) or ()
        )
        if all(_NEVER_QUANTISED.search(name[-200:]) for name in spared):
            if method == "fp8":
                return "fp8"
            (group,) = scheme["config_groups"].values()
            weights, inputs = (
                {("int", 8): "int8", ("float", 8): "fp8"}[side["type"], side["num_bits"]] if side else decoder.dtype
                for side in (group["weights"], group.get("input_activations"))
            )
            return weights if weights == inputs else f"{inputs};{weights}"
    except (AttributeError, KeyError, TypeError, ValueError):
        pass
    raise InputError(
        f"{decoder.origin}, quantization_config: this form of {quoted(method)} is not read; say what you run with "
        "dtype, such as bf16, int8 or int8,attention=bf16"
    )
