"""The sizes of what is split over two real ranks."""

import importlib
import time
from unittest import mock

import pytest

import compat
from helpers import new_storage_bytes, refused
from ranks import on_ranks, rank, strictly
from releases import require

torch = require("torch")
dist = torch.distributed
MODEL_BYTES = 2 * 4 * 10_100


@pytest.mark.needs("DTensor")
@pytest.mark.parametrize(
    ("rows", "dim", "local_bytes"),
    [
        pytest.param(5, 0, (48, 32), id="by rows"),
        pytest.param(5, 1, (40, 40), id="by columns"),
        pytest.param(5, None, (80, 80), id="replicated"),
        pytest.param(1, 0, (16, 0), id="an empty shard", marks=pytest.mark.needs("empty shards")),
    ],
)
@on_ranks(2)
def test_a_dtensor(rows, dim, local_bytes):
    dt = importlib.import_module("torch.distributed._tensor")
    placement = dt.Replicate() if dim is None else dt.Shard(dim)
    value = dt.distribute_tensor(torch.ones(rows, 4), dt.DeviceMesh("cpu", [0, 1]), [placement])
    local = local_bytes[rank()]

    def check():
        assert compat.byte_size(value) == compat.total_bytes([value, value.to_local()]) == local
        assert compat.dense_bytes(value) == 4 * compat.numel(value) == rows * 16
        assert compat.storage_bytes(value) == value.to_local().untyped_storage().nbytes()
        assert compat.byte_size(torch.nn.Parameter(value)) == local

    strictly(check)


@pytest.mark.needs("ShardedTensor")
@pytest.mark.parametrize(("rows", "local_bytes"), [(5, (48, 32)), (1, (16, 0))], ids=str)
@on_ranks(2)
def test_a_sharded_tensor(rows, local_bytes):
    specs = importlib.import_module("torch.distributed._shard.sharding_spec")
    spec = specs.ChunkShardingSpec(dim=0, placements=["rank:0/cpu", "rank:1/cpu"])
    value = importlib.import_module("torch.distributed._shard.sharded_tensor").ones(spec, rows, 4)
    local, whole = local_bytes[rank()], rows * 16

    def check():
        assert compat.byte_size(value) == compat.storage_bytes(value) == local
        assert compat.total_bytes({"weight": value}) == local
        assert compat.dense_bytes(value) == whole
        assert compat.element_size(value) * compat.numel(value) == whole

    strictly(check)


def pending_sum():
    collectives = importlib.import_module("torch.distributed._functional_collectives")
    pending = collectives.all_reduce(torch.tensor([1.0 + rank()]), "sum", dist.group.WORLD)
    assert isinstance(pending, collectives.AsyncCollectiveTensor)
    return pending


@pytest.mark.needs("pending collectives")
@on_ranks(2)
def test_the_result_of_a_running_collective():
    pending = pending_sum()
    assert strictly(compat.byte_size, pending) == strictly(compat.storage_bytes, pending) == 4
    assert strictly(compat.as_double, pending) == 3


@pytest.mark.needs("pending collectives")
@on_ranks(2)
def test_clipping_waits_for_a_running_collective():
    time.sleep(rank())  # rank 1 comes late, so rank 0 reads its own number unless it waits
    pending = pending_sum()
    with mock.patch.object(type(pending), "__torch_dispatch__", side_effect=AssertionError):
        assert strictly(compat.clip_tensors_, pending, 1.5).item() == 3
    assert abs((pending + 0).item() - 1.5) < 1e-5


def two_layers():
    return torch.nn.Sequential(torch.nn.Linear(100, 100), torch.nn.Linear(100, 100))


def wrapped(**options):
    wrapper = importlib.import_module("torch.distributed.fsdp").FullyShardedDataParallel
    return wrapper(two_layers(), device_id=torch.device("cpu"), **options)


@pytest.mark.needs("FSDP on the CPU")
@pytest.mark.parametrize("use_orig_params", [False, True], ids=["flat", "original"])
@on_ranks(2)
def test_an_fsdp_wrapper_counts_what_is_alive(use_orig_params):
    alive = new_storage_bytes()
    model = wrapped(use_orig_params=use_orig_params)
    assert compat.total_bytes(model) == pytest.approx(MODEL_BYTES / 2, abs=16)
    with torch.no_grad():
        model(torch.ones(100))
    assert compat.storage_bytes(model) == alive() == pytest.approx(1.5 * MODEL_BYTES, abs=32)
    assert compat.total_bytes(model) == alive()
    model(torch.ones(100)).sum().backward()
    assert compat.storage_bytes(model, gradients=True) == alive()
    assert compat.total_bytes(model) == pytest.approx(MODEL_BYTES / 2, abs=16)


@pytest.mark.needs("FSDP on the CPU")
@on_ranks(2)
def test_a_shard_of_an_fsdp_wrapper_gives_its_whole_size_or_is_refused():
    assert sum(map(compat.numel, wrapped().parameters())) == 20_200
    assert sum(map(compat.dense_bytes, wrapped().parameters())) == MODEL_BYTES
    for shard in wrapped(use_orig_params=True).parameters():
        with refused(ValueError, r"compat.numel\(model\)"):
            compat.numel(shard)


@pytest.mark.needs("fully_shard on the CPU")
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@on_ranks(2)
def test_fsdp2_while_it_accumulates(dtype):
    fsdp = importlib.import_module("torch.distributed.fsdp")
    policy = fsdp.MixedPrecisionPolicy(getattr(torch, dtype), reduce_dtype=torch.float32)
    mesh = dist.init_device_mesh("cpu", (2,))
    alive = new_storage_bytes()
    model = fsdp.fully_shard(two_layers(), mesh=mesh, mp_policy=policy)
    model.set_requires_gradient_sync(False)
    model(torch.ones(100)).sum().backward()
    assert compat.total_bytes(model) == MODEL_BYTES / 2
    assert compat.total_bytes(model, gradients=True) == alive() == 1.5 * MODEL_BYTES
    assert (compat.numel(model), compat.dense_bytes(model)) == (20_200, MODEL_BYTES)


@pytest.mark.needs("fully_shard on the CPU")
@pytest.mark.parametrize("kind", ["FSDP2", "flat", "original"])
@on_ranks(2)
def test_mixed_precision_does_not_change_the_dense_size(kind):
    fsdp = importlib.import_module("torch.distributed.fsdp")
    if kind == "FSDP2":
        policy, mesh = fsdp.MixedPrecisionPolicy(torch.bfloat16), dist.init_device_mesh("cpu", (2,))
        model = fsdp.fully_shard(two_layers(), mesh=mesh, mp_policy=policy)
    else:
        policy = fsdp.MixedPrecision(torch.bfloat16)
        model = wrapped(use_orig_params=kind == "original", mixed_precision=policy)
    assert compat.dense_bytes(model) == MODEL_BYTES
    model(torch.ones(100))
    assert compat.dense_bytes(model) == compat.dense_bytes([model]) == MODEL_BYTES
