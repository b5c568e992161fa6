import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline.errors import InputError
from pipeline.readers.cases.read import read_cases
from pipeline.readers.models.config import read_decoder
from pipeline.readers.models.read import Step, model_cases
from pipeline.readers.sweeps.sweep_file import load_sweep
from pipeline.resources import read_config

BUNDLED = read_config("models.toml")
LLAMA, QWEN_MOE, DEEPSEEK = (BUNDLED[name] for name in ("llama-3-8b", "qwen3-30b-a3b", "deepseek-v3"))
LONGCAT_LITE = {
    "architectures": ["LongcatFlashNgramForCausalLM"],
    "num_layers": 14,
    "hidden_size": 3072,
    "ffn_hidden_size": 6144,
    "num_attention_heads": 32,
    "n_routed_experts": 256,
    "zero_expert_num": 128,
    "moe_topk": 12,
    "expert_ffn_hidden_size": 1024,
    "vocab_size": 131072,
    "emb_neighbor_num": 4,
    "emb_split_num": 4,
} | {
    key: DEEPSEEK[key] for key in ("q_lora_rank", "kv_lora_rank", "qk_nope_head_dim", "qk_rope_head_dim", "v_head_dim")
}


@pytest.fixture
def saved(tmp_path):
    def save(config):
        (tmp_path / "config.json").write_text(json.dumps(config))
        return tmp_path / "config.json"

    return save


@pytest.fixture
def parts(saved):
    def expand(config, tokens=4, **settings):
        cases = model_cases(read_decoder(saved(config)), [Step(tokens, **settings)])
        return {case["part"]: case for case in cases.to_pylist()}

    return expand


def sizes(case):
    return case["calls"], case["batch_b"], case["m"], case["k"], case["n"]


def test_a_dense_model_on_16_chips_repeats_its_key_heads(parts):
    assert {part: sizes(case) for part, case in parts(LLAMA, tp=16).items()} == {
        "qkv": (32, 1, 4, 4096, (2 + 1 + 1) * 128),
        "o": (32, 1, 4, 2 * 128, 4096),
        "gate_up": (32, 1, 4, 4096, 2 * 896),
        "down": (32, 1, 4, 896, 4096),
        "lm_head": (1, 1, 4, 4096, 8016),
    }


@pytest.mark.parametrize(
    ("name", "billions"),
    [
        ("llama-3-8b", 8.03),
        ("qwen3-32b", 32.8),
        ("qwen3-30b-a3b", 30.5),
        ("qwen3-235b-a22b", 235),
        ("deepseek-v3", 671),
    ],
)
def test_the_weights_add_up_to_the_published_parameter_count(parts, name, billions):
    config = BUNDLED[name]
    weights = sum(
        case["calls"] * case["batch_b"] * case["k"] * case["n"] for case in parts(config, phase="decode").values()
    )
    assert weights + config["vocab_size"] * config["hidden_size"] == pytest.approx(billions * 1e9, rel=0.002)


def test_latent_attention_differs_between_the_phases(parts):
    decode, prefill = (parts(DEEPSEEK, tp=8, ep=8, phase=phase) for phase in ("decode", "prefill"))
    assert (decode.keys() - prefill, prefill.keys() - decode) == ({"absorb_k", "absorb_v", "lm_head"}, {"kv_b"})
    assert sizes(prefill["kv_b"]) == (61, 1, 4, 512, 16 * 256)
    assert (sizes(decode["absorb_v"]), decode["absorb_v"]["pitch_c"]) == ((61, 16, 4, 512, 128), 16 * 128)
    assert [decode[part]["calls"] for part in ("down", "shared_down", "experts_down")] == [3, 58, 58]


def test_experts_are_dealt_out_by_ep_and_cut_by_tp(parts):
    # 8 replicas of 12 tokens choose 8 experts each, and an eighth of those are on this chip.
    dealt = parts(QWEN_MOE, 12, ep=8)["experts_gate_up"]
    assert (sizes(dealt), dealt["group_sizes"]) == ((48, 16, 768, 2048, 1536), "uniform rows 96")
    assert sizes(parts(QWEN_MOE, 12, tp=4)["experts_down"]) == (48, 128, 96, 192, 2048)


def test_a_config_gives_the_kernels_of_its_models_real_profile(parts, shared_data):
    def kernel(case, steps=1):
        return steps * case["calls"], *sizes(case)[1:], case["dtype_a"]

    cases = parts(LONGCAT_LITE, tp="4,mlp=1,lm_head=8", ep=8, dtype="int8,attention=bf16", phase="decode")
    prolog = [sizes(cases.pop(part))[1:] for part in ("qkv_a", "q_b", "absorb_k")]  # MlaPrologV3 fuses these.
    assert prolog == [(1, 4, 3072, 1536 + 576), (1, 4, 1536, 1536), (8, 4, 128, 512)]
    profile = read_cases(shared_data / "board" / "kernel_details_llm_decode.csv.gz").to_pylist()
    assert sorted(kernel(case, steps=5) for case in cases.values()) == sorted(map(kernel, profile))


def test_keys_of_other_families(parts):
    mixtral = LLAMA | {"model_type": "mixtral", "num_local_experts": 8, "num_experts_per_tok": 2}
    assert ("down" in parts(mixtral), sizes(parts(mixtral)["experts_down"])) == (False, (32, 8, 8, 14336, 4096))
    qwen2 = QWEN_MOE | {"model_type": "qwen2_moe", "intermediate_size": 64, "shared_expert_intermediate_size": 96}
    cases = parts(qwen2 | {"decoder_sparse_step": 2, "mlp_only_layers": [0, 1]})
    assert (cases["down"]["calls"], sizes(cases["shared_down"]), cases["qkv"]["has_bias"]) == (
        25,
        (23, 1, 4, 96, 2048),
        True,
    )
    assert sizes(parts(DEEPSEEK | {"q_lora_rank": None})["q"]) == (61, 1, 4, 7168, 128 * 192)
    nested = {"model_type": "gemma3", "torch_dtype": "float16", "text_config": LLAMA | {"model_type": "gemma3_text"}}
    assert (parts(nested)["o"]["k"], parts(nested)["o"]["dtype_a"]) == (32 * 256, "fp16")


def test_quantisation_reaches_only_the_linear_layers(parts):
    cases = parts(DEEPSEEK | {"quantization_config": {"quant_method": "fp8"}})
    types = {part: case["dtype_b"] for part, case in cases.items() if case["dtype_b"] != "fp8"}
    assert types == {"router": "fp32"} | dict.fromkeys(("kv_b", "absorb_k", "absorb_v", "lm_head"), "bf16")
    assert [parts(LLAMA, dtype=name)["down"]["scale_kind"] for name in ("fp8", "MXFP8")] == ["per_token", "mx"]
    scheme = {"config_groups": {"all": {"weights": {"type": "int", "num_bits": 8}}}, "ignore": ["lm_head"]}
    down = parts(LLAMA | {"quantization_config": scheme})["down"]
    assert (down["dtype_a"], down["dtype_b"], down["op_type"]) == ("bf16", "int8", "WeightQuantBatchMatmulV2")
    assert parts(LLAMA | {"quantization_config": {"quant_method": "awq"}}, dtype="fp16")["lm_head"]["dtype_a"] == "fp16"


@pytest.mark.parametrize(
    ("changes", "settings", "message"),
    [
        ({"architectures": ["Qwen3NextForCausalLM"]}, {}, "unknown architecture 'Qwen3NextForCausalLM'"),
        ({"model_type": "mamba"}, {}, "unknown architecture 'mamba'"),
        ({"model_type": None}, {}, "names no architecture"),
        ({"hidden_size": None}, {}, "no hidden_size"),
        ({"num_hidden_layers": 10**9}, {}, "num_hidden_layers: must be a whole number from 1 to 10,000"),
        ({"quantization_config": {"quant_method": "awq"}}, {}, "'awq' is not read"),
        ({}, {"tp": 3}, "tp 3 does not divide its 32 attention heads"),
        ({}, {"tp": "2,atention=1"}, "attention"),
        ({}, {"ep": 8}, "has no experts"),
        ({}, {"tokens": 0}, "tokens must be a whole number"),
    ],
)
def test_refusals(parts, changes, settings, message):
    with pytest.raises(InputError, match=message):
        parts(LLAMA | changes, **settings)


@given(
    key=st.sampled_from(
        sorted({*DEEPSEEK, "architectures", "text_config", "quantization_config", "mlp_only_layers", "torch_dtype"})
    ),
    value=st.sampled_from([0, -1, 1.5, 2**31 - 1, 1e400, "8", True, [], [[1]], {"a": 1}]),
)
def test_an_odd_value_is_read_or_refused_cleanly(tmp_path_factory, key, value):
    (path := tmp_path_factory.getbasetemp() / "odd.json").write_text(json.dumps(DEEPSEEK | {key: value}))
    try:
        assert model_cases(read_decoder(path), [Step(4)]).num_rows
    except InputError as error:
        assert "odd.json" in str(error)


def test_recommend_takes_a_config_or_its_folder(saved):
    path = saved(LLAMA)
    result = pipeline.recommend(path.parent, tokens=[1, 16], tp=8, phase="prefill")
    assert result["case_id"].to_pylist() == [
        f"{part}_t{n}" for n in (1, 16) for part in ("qkv", "o", "gate_up", "down")
    ]
    assert set(result["calls"].to_pylist()) == {32}
    with pytest.raises(InputError, match="a model's config; give it to `recommend` with --tokens"):
        pipeline.recommend(path)


def test_a_family_crosses_its_settings_and_names_the_cases_apart(saved):
    family = '[[family]]\nname = "f"\nmodel = "config.json"\ntokens = "1..4 pow2"\ntp = [1, 8]\nb_nz = true\n'
    (sweep := saved(LLAMA).with_name("sweep.toml")).write_text(family)
    cases = {case["case_id"]: case for case in load_sweep(sweep).cases.to_pylist()}
    assert len(cases) == 3 * 2 * 5
    assert (sizes(cases["f_down_t2_tp8"]), cases["f_down_t2_tp8"]["b_nz"]) == ((32, 1, 2, 1792, 4096), True)
