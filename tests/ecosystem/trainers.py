"""Four gloo ranks: each library's own clipping, beside ours and beside one process."""

import copy
import os
import runpy
import sys

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import compat
from helpers import ROOT, assert_same_bits_on_every_rank, join_ranks, leave_ranks

rank = join_ranks()
os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="4")
world = dist.group.WORLD
MAX_NORM = 0.1


def network(seed=0):
    torch.manual_seed(seed)
    return torch.nn.Sequential(torch.nn.Linear(6, 10), torch.nn.Tanh(), torch.nn.Linear(10, 3))


def loss_of(model):
    return model(torch.linspace(-2, 2, 30).view(5, 6)).pow(2).sum()


def backward(model):
    loss_of(model).backward()
    return list(model.parameters())


def in_one_process(*seeds):
    """The norm in double, and each network's clipped gradients."""
    grads = [[p.grad for p in backward(network(seed))] for seed in seeds]
    norm = torch.cat([grad.flatten() for each in grads for grad in each]).double().norm().item()
    assert norm > MAX_NORM
    return norm, [[grad * (MAX_NORM / norm) for grad in each] for each in grads]


def check(ours, theirs, expected):
    assert_same_bits_on_every_rank(ours)
    assert [ours.item(), float(theirs)] == pytest.approx([expected] * 2, rel=1e-5)


def sharded(mesh, seed=0):
    model = network(seed)
    fully_shard(model[0], mesh=mesh)
    return fully_shard(model, mesh=mesh)


def whole(parameters):
    return [p.grad.full_tensor() for p in parameters]


def fsdp2(mesh=None):
    mesh = mesh or init_device_mesh("cpu", (4,))
    expected, [clipped] = in_one_process(0)
    for group in (None, world):
        ours, theirs = backward(sharded(mesh)), backward(sharded(mesh))
        their_norm = torch.nn.utils.clip_grad_norm_(theirs, MAX_NORM).full_tensor()
        check(compat.clip_grad_norm_(ours, MAX_NORM, group=group), their_norm, expected)
        torch.testing.assert_close([whole(ours), whole(theirs)], [clipped, clipped])


def hsdp():
    fsdp2(init_device_mesh("cpu", (2, 2), mesh_dim_names=("replicate", "shard")))


def torchtitan():
    from torchtitan.distributed.utils import clip_grad_norm_

    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("pp", "dp"))
    stage = mesh["pp"].get_local_rank()
    expected, clipped = in_one_process(0, 1)
    ours, theirs = (backward(sharded(mesh["dp"], stage)) for _ in range(2))
    their_norm = clip_grad_norm_(theirs, MAX_NORM, pp_mesh=mesh["pp"])
    check(compat.clip_grad_norm_(ours, MAX_NORM, group=mesh["pp"]), their_norm, expected)
    torch.testing.assert_close([whole(ours), whole(theirs)], [clipped[stage]] * 2)


def oss():
    from fairscale.optim import OSS

    expected, [clipped] = in_one_process(0)
    ours, theirs = backward(network()), backward(network())
    optimizer = OSS(theirs, torch.optim.SGD, lr=0.1)
    [mine] = [group["params"] for group in optimizer.optim.param_groups]
    owned = [i for i, p in enumerate(theirs) if any(p is each for each in mine)]
    norm = compat.clip_grad_norm_([ours[i] for i in owned], MAX_NORM, group=world)
    check(norm, optimizer.clip_grad_norm(MAX_NORM), expected)
    for i in owned:
        torch.testing.assert_close([ours[i].grad, theirs[i].grad], [clipped[i]] * 2)


def engine_for(model, stage, clipping=MAX_NORM, **options):
    import deepspeed

    config = {
        "train_micro_batch_size_per_gpu": 5,
        "gradient_clipping": clipping,
        "zero_allow_untested_optimizer": True,
        "zero_optimization": {"stage": stage, "reduce_bucket_size": 1000, **options},
    }
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0, momentum=0.9)
    return deepspeed.initialize(model=model, optimizer=optimizer, config=config)[0]


def zero2():
    expected, [clipped] = in_one_process(0)
    engine = engine_for(network(), 2)
    before = copy.deepcopy([p.data for p in engine.parameters()])
    engine.backward(loss_of(engine))
    mine = [grad.clone() for grad in engine.optimizer.averaged_gradients[0]]
    norm = compat.clip_tensors_(mine, MAX_NORM, group=world)
    engine.step()
    check(norm, engine.get_global_grad_norm(), expected)
    # With a rate of 1, the first step is their clipped gradient.
    steps = [old - p.data for old, p in zip(before, engine.parameters())]
    torch.testing.assert_close(steps, clipped)
    everyone = [None] * 4
    dist.all_gather_object(everyone, torch.cat([grad.flatten() for grad in mine]))
    found, wanted = torch.cat(everyone), torch.cat([step.flatten() for step in steps])
    torch.testing.assert_close(found[found != 0].sort()[0], wanted.sort()[0])  # less the padding


def clip_zero_1_or_2(engine):
    partitions = [grad for group in engine.optimizer.averaged_gradients.values() for grad in group]
    return compat.clip_tensors_(partitions, MAX_NORM, group=engine.data_parallel_group)


def clip_zero_3(engine):
    from deepspeed.utils import safe_get_local_grad, safe_set_local_grad

    parameters = [p for p in engine.parameters() if p.requires_grad]
    partitions = [safe_get_local_grad(p).clone() for p in parameters]
    norm = compat.clip_tensors_(partitions, MAX_NORM, group=engine.data_parallel_group)
    for parameter, partition in zip(parameters, partitions):
        safe_set_local_grad(parameter, partition)
    return norm


def zero_training(stage):
    """Twelve steps of the example's transformer, with DeepSpeed's own clipping off."""
    import deepspeed

    example = runpy.run_path(str(ROOT / "examples" / "transformer_training.py"))
    reference, model = example["Transformer"](), example["Transformer"]()
    optimizer = torch.optim.SGD(reference.parameters(), lr=1.0, momentum=0.9)
    engine = engine_for(model, stage, clipping=0.0)
    for words in example["batches"]("cpu"):
        optimizer.zero_grad()
        reference(words).backward()
        expected = torch.nn.utils.clip_grad_norm_(reference.parameters(), MAX_NORM).item()
        optimizer.step()

        engine.backward(engine(words.chunk(4)[rank]))
        for given in (engine, engine.parameters()):
            with pytest.warns(UserWarning, match="DeepSpeed keeps"):
                compat.clip_grad_norm_(given, MAX_NORM, group=world)
        norm = clip_zero_3(engine) if stage == 3 else clip_zero_1_or_2(engine)
        engine.step()
        assert norm.item() == pytest.approx(expected, rel=1e-3) and expected > MAX_NORM
    with deepspeed.zero.GatheredParameters(list(model.parameters())):
        weights = [list(each.parameters()) for each in (model, reference)]
        torch.testing.assert_close(*weights, rtol=1e-3, atol=1e-4)

    # Its optimizer holds the parameters, a float32 partition, and a momentum as large as that.
    inner = engine.optimizer.optimizer
    momenta = [state["momentum_buffer"] for state in inner.state.values()]
    total = compat.total_bytes(engine.optimizer)
    assert momenta and total >= 2 * size(*momenta)
    held = [inner, [group["params"] for group in inner.param_groups], momenta]
    assert compat.total_bytes([engine.optimizer, held]) == total


def zero_trainings():
    for stage in (1, 2, 3):
        zero_training(stage)


def size(*tensors):
    return sum(tensor.numel() * tensor.element_size() for tensor in tensors)


def zero3_sizes():
    import deepspeed

    layer = torch.nn.Linear(100, 100, bias=False)
    engine = engine_for(layer, 3, stage3_param_persistence_threshold=0)
    weight = layer.weight
    assert (weight.numel(), size(weight.ds_tensor)) == (0, 10_000)
    assert (compat.numel(weight), compat.dense_bytes(weight)) == (10_000, 40_000)
    assert compat.byte_size(weight) == compat.total_bytes(layer) == 10_000
    with deepspeed.zero.GatheredParameters(weight):
        assert (compat.byte_size(weight), compat.total_bytes(layer)) == (40_000, 50_000)

    engine.backward(engine(torch.ones(5, 100)).sum())
    engine.step()
    inner = engine.optimizer
    momenta = [state["momentum_buffer"] for state in inner.optimizer.state.values()]
    held = [weight.ds_tensor, *inner.fp32_partitioned_groups_flat, *momenta]
    walked = compat.total_bytes(engine, unknown="walk")
    assert walked >= size(*held) == 30_000
    assert compat.total_bytes([engine, held], unknown="walk") == walked


def optimizer_sizes():
    from fairscale.optim import OSS
    from torch.distributed.optim import ZeroRedundancyOptimizer

    for wrap in (OSS, ZeroRedundancyOptimizer):
        parameters = backward(network())
        optimizer = wrap(parameters, torch.optim.Adam, lr=0.1)
        optimizer.step()
        state = [tensor for each in optimizer.optim.state.values() for tensor in each.values()]
        assert state and compat.total_bytes(optimizer) == size(*parameters, *state)


def fsdp2_sizes():
    model = torch.nn.Sequential(torch.nn.Linear(6, 8))
    gathered = size(*model.parameters())
    fully_shard(model, mesh=init_device_mesh("cpu", (4,)))
    assert compat.total_bytes(model) == gathered // 4
    loss = loss_of(model)
    assert compat.total_bytes(model) == gathered + gathered // 4
    loss.backward()
    assert compat.total_bytes(model, gradients=True) == gathered // 2


def bucket_sizes():
    model, found = torch.nn.parallel.DistributedDataParallel(network()), []

    def hook(state, bucket):
        found.append((compat.total_bytes(bucket), compat.byte_size(bucket)))
        future = torch.futures.Future()
        future.set_result(bucket.buffer())
        return future

    model.register_comm_hook(None, hook)
    assert [(size(*backward(model)),) * 2] == found


globals()[sys.argv[4]]()
leave_ranks()
