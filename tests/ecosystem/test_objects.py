"""Other libraries' objects, against their inner tensors added up by hand."""

import functools
import importlib.util
import io
import sys
import types
from unittest import mock

import bitsandbytes as bnb
import pandas
import pytest
import tensordict
import torch
import torchrec
import transformers
from huggingface_hub import (
    split_state_dict_into_shards_factory,
    split_torch_state_dict_into_shards,
)

import compat
import onnx_models
from helpers import refused


def size(*tensors):
    return sum(tensor.numel() * tensor.element_size() for tensor in tensors)


@pytest.mark.parametrize("is_nested", [False, True])
def test_nf4(is_nested):
    options = {"bias": False, "quant_type": "nf4", "compress_statistics": is_nested}
    layer = bnb.nn.Linear4bit(1024, 1024, **options).to("cpu")
    weight, state = layer.weight, layer.weight.quant_state
    expected = 589_888
    if is_nested:
        inner = state.state2
        expected = size(weight, state.absmax, state.code, state.offset, inner.absmax, inner.code)
    assert compat.byte_size(weight) == compat.total_bytes(layer) == expected
    assert compat.numel(weight) == 1_048_576
    with refused(ValueError, "not stored as whole rows"):
        compat.params_bytes(weight, [0])


def test_a_library_that_has_changed_is_refused_by_name():
    weight = bnb.nn.Params4bit(torch.ones(64, 64)).to("cpu")
    del weight.quant_state
    for measure in (compat.byte_size, compat.numel, compat.total_bytes):
        with refused(TypeError, r"entry for bitsandbytes\.nn\.Params4bit does not fit"):
            measure(weight)


def test_int8():
    layer = bnb.nn.Linear8bitLt(64, 32, bias=False, has_fp16_weights=False).to("cpu")
    assert compat.byte_size(layer.weight) == compat.total_bytes(layer) == 64 * 32 + 32 * 4
    layer(torch.ones(1, 64, dtype=torch.float16))
    assert compat.total_bytes(layer) == 64 * 32 + 32 * 4


def test_tensordicts():
    tensors = [torch.ones(3), torch.ones(3), torch.ones(3, 5)]
    first = tensordict.TensorDict({"a": tensors[0], "note": "text"}, [3])
    second = tensordict.TensorDict({"a": tensors[1], "b": tensors[2]}, [3])
    stack = tensordict.LazyStackedTensorDict(first, second, first)
    assert compat.total_bytes(stack) == compat.total_bytes([stack, tensors]) == size(*tensors)


def tiny_model():
    config = transformers.GPT2Config(n_layer=2, n_head=2, n_embd=16, vocab_size=50, n_positions=8)
    return transformers.GPT2LMHeadModel(config).eval()


def test_caches():
    model = tiny_model()
    caches = [transformers.DynamicCache(), transformers.StaticCache(model.config, max_cache_len=8)]
    held = []
    for cache in caches:
        model(torch.ones(1, 4, dtype=torch.int64), past_key_values=cache)
        held.append(
            [v for layer in cache.layers for v in vars(layer).values() if torch.is_tensor(v)]
        )
        assert compat.total_bytes(cache) == size(*held[-1]) >= 2 * 2 * 4 * 16 * 4
    both = transformers.EncoderDecoderCache(*caches)
    assert compat.total_bytes(both) == size(*held[0], *held[1])


def test_jagged_tensors():
    values, lengths, weights = torch.arange(6), torch.tensor([1, 2, 0, 3]), torch.ones(6)
    keyed = torchrec.KeyedJaggedTensor(["a", "b"], values, weights, lengths)
    assert compat.total_bytes(keyed) == compat.byte_size(keyed) == size(values, lengths, weights)
    offsets = keyed.offsets()
    assert compat.total_bytes(keyed) == size(values, lengths, weights, offsets)
    assert compat.total_bytes(torchrec.JaggedTensor(values, lengths=lengths)) == size(
        values, lengths
    )
    assert compat.total_bytes(torchrec.KeyedTensor(["a"], [6], weights.view(1, 6))) == 24


def test_torchao_and_quanto():
    from optimum import quanto
    from torchao import quantization

    ao, other = (torch.nn.Sequential(torch.nn.Linear(64, 32, bias=False)) for _ in range(2))
    quantization.quantize_(ao, quantization.Int8WeightOnlyConfig())
    inner = [getattr(ao[0].weight, name) for name in ao[0].weight.__tensor_flatten__()[0]]
    assert 64 * 32 < compat.total_bytes(ao) == size(*inner) < 64 * 32 * 2
    quanto.quantize(other, weights=quanto.qint8)
    quanto.freeze(other)
    assert compat.byte_size(other[0].weight) == 64 * 32 + 32 * 4


def test_storage_bytes_is_what_torch_save_writes():
    state = {**tiny_model().state_dict(), "row": torch.ones(500, 500)[0]}
    file = io.BytesIO()
    torch.save(state, file)
    framing = file.tell() - compat.storage_bytes(state)
    assert 0 < framing < 1500 + 400 * len(state)


def test_the_hubs_sharder_with_storage_id():
    state = tiny_model().state_dict()
    options = {"filename_pattern": "model{suffix}.safetensors", "max_shard_size": 6000}
    ours = split_state_dict_into_shards_factory(
        state, get_storage_size=compat.storage_bytes, get_storage_id=compat.storage_id, **options
    )
    assert ours == split_torch_state_dict_into_shards(state, **options)
    assert ours.is_sharded
    assert (
        ours.tensor_to_filename["lm_head.weight"]
        == ours.tensor_to_filename["transformer.wte.weight"]
    )


def test_a_parameter_that_bitsandbytes_replaced():
    from bitsandbytes.nn.parametrize import replace_parameter_4bit

    layer = torch.nn.Linear(512, 512, bias=False)
    replace_parameter_4bit(layer, "weight")
    assert compat.total_bytes(layer) == 512 * 512 // 2 + 512 * 512 // 64 * 4 + 16 * 4


@pytest.mark.parametrize("view_as_float", [False, True])
def test_hqq(view_as_float):
    from hqq.core.quantize import BaseQuantizeConfig, HQQLinear

    config = BaseQuantizeConfig(nbits=2, group_size=16, view_as_float=view_as_float)
    layer = HQQLinear(torch.nn.Linear(64, 64, bias=False), config, device="cpu")
    assert compat.total_bytes(layer) == 64 * 64 // 4 + 2 * 64 * 64 // 16 * 2


def test_the_walk_after_offloading(tmp_path):
    import accelerate

    for offload, kept in [(accelerate.cpu_offload, 440), (accelerate.disk_offload, 0)]:
        model = torch.nn.Sequential(torch.nn.Linear(10, 10))
        offload(model, *[tmp_path] * (kept == 0), execution_device="cpu")
        sizes = compat.bytes_breakdown(model, unknown="walk")
        assert (sizes.get(("cpu", "float32"), 0), sizes["meta", "float32"]) == (kept, 440)


def in_4_bits_by_hqq(view_as_float=False):
    from hqq.core.quantize import BaseQuantizeConfig, HQQLinear

    config = BaseQuantizeConfig(nbits=4, group_size=16, view_as_float=view_as_float)
    return HQQLinear(torch.nn.Linear(128, 64), config, device="cpu")


def in_4_bits_by_compressed_tensors():
    from compressed_tensors import ModelCompressor, quantization

    model = torch.nn.Sequential(torch.nn.Linear(128, 64))
    config = quantization.QuantizationConfig(config_groups={"W4A16": ["Linear"]})
    quantization.apply_quantization_config(model, config)
    torch.nn.init.ones_(model[0].weight_scale)
    ModelCompressor.from_pretrained_model(
        model, quantization_format="pack-quantized"
    ).compress_model(model)
    assert model[0].weight_packed.numel() == 1024
    return model[0]


def layer_class(package, path, name):
    """These two packages fail to import beside today's transformers. Their layers' files do not."""
    folder = importlib.util.find_spec(package).submodule_search_locations[0]
    front = types.ModuleType(package)
    front.__path__ = [folder]
    with mock.patch.dict(sys.modules, {package: front}):
        return getattr(importlib.import_module(f"{package}.{path}"), name)


def in_4_bits_by_gptq():
    kind = layer_class("auto_gptq", "nn_modules.qlinear.qlinear_cuda_old", "QuantLinear")
    return kind(4, 32, 128, 64, bias=True)


def in_4_bits_by_awq():
    return layer_class("awq", "modules.linear.gemm", "WQLinear_GEMM")(4, 32, 128, 64, True, "cpu")


@pytest.mark.parametrize(
    "make",
    [
        in_4_bits_by_hqq,
        functools.partial(in_4_bits_by_hqq, view_as_float=True),
        in_4_bits_by_compressed_tensors,
        in_4_bits_by_gptq,
        in_4_bits_by_awq,
    ],
    ids=["hqq", "hqq as floats", "compressed-tensors", "GPTQ", "AWQ"],
)
def test_a_packed_layer_counts_its_weights_and_its_bias(make):
    layer, whole = make(), 128 * 64 + 64
    model = torch.nn.Sequential(layer, torch.nn.Linear(64, 2), layer)
    assert compat.numel(layer) == compat.numel([layer, layer]) == whole
    assert compat.numel(model) == whole + 130
    with refused(ValueError, 'dtype="bfloat16"'):
        compat.dense_bytes(layer)
    assert compat.dense_bytes(layer, dtype="bfloat16") == 2 * whole


def test_a_layer_of_bitsandbytes_counts_the_same():
    assert compat.numel(bnb.nn.Linear4bit(128, 64).to("cpu")) == 128 * 64 + 64


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_a_column_of_pandas_for_a_string_input(dtype):
    session = onnx_models.identity(onnx_models.STRING)
    feeds = compat.coerce_feeds(session, {"x": pandas.Series(["a", "é"], dtype=dtype)})
    assert session.run(None, feeds)[0].tolist() == ["a", "é"]
    with refused(TypeError, "input 'x'.* is no string"):
        compat.coerce_feeds(session, {"x": pandas.Series(["a", None], dtype=dtype)})


def test_numel_cannot_see_that_offloaded_weights_were_tied():
    """docs/sizes.md lists this, and says to measure first."""
    import accelerate

    model = torch.nn.Sequential(*(torch.nn.Linear(10, 10, bias=False) for _ in range(2)))
    model[1].weight = model[0].weight
    assert compat.numel(model) == 100
    accelerate.cpu_offload(model, execution_device="cpu")
    assert compat.numel(model) == 200
