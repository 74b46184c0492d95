"""A real DeepSpeed engine on two gloo ranks, against one process that uses torch alone."""

import copy
import runpy

import deepspeed
import pytest
import torch
import torch.distributed as dist
from engines import PRECISIONS, allow_float16, each_stage, each_zero, engine_for, weights_of
from small_training import (
    MAX_NORM,
    STEPS,
    backward,
    batch,
    check,
    in_one_process,
    loss_of,
    network,
    size,
    torchs_clip,
    trained_in_one_process,
)

import compat
from helpers import INF, ROOT, counting_compiler, new_storage_bytes, refused
from ranks import on_ranks, rank


def train(engine, clip, accumulation=1):
    """The whole weights after training, and what each `clip` gave."""
    results, dtype = [], next(engine.parameters()).dtype
    for step in range(STEPS):
        for turn in range(accumulation):
            engine.backward(engine(batch(step, 2 * turn + rank(), dtype)).float().pow(2).sum())
            if engine.is_gradient_accumulation_boundary():
                results.append(clip(engine))
            engine.step()
    return weights_of(engine, torch.float32), results


def our_clip(engine):
    return compat.clip_grad_norm_(engine, MAX_NORM).item()


def check_training(engine, clip=our_clip, theirs=torchs_clip, accumulation=1):
    tolerance = 1e-5 if next(engine.parameters()).dtype is torch.float32 else 2e-2
    weights, norms = train(engine, clip, accumulation)
    true_weights, true_norms = trained_in_one_process(2 * accumulation, theirs)
    assert norms == pytest.approx(true_norms, rel=2 * tolerance)
    torch.testing.assert_close(weights, true_weights, rtol=tolerance, atol=tolerance / 5)


@pytest.mark.parametrize("accumulation", [1, 2], ids=["one batch", "accumulating"])
@pytest.mark.parametrize("offload", [False, True], ids=["on the device", "offloaded"])
@pytest.mark.parametrize("precision", PRECISIONS)
@each_zero
@on_ranks(2)
def test_an_engine_trains_as_in_one_process(stage, precision, offload, accumulation):
    settings = {**PRECISIONS[precision], "gradient_accumulation_steps": accumulation}
    engine = engine_for(network(), stage, offload=offload, **settings)
    check_training(engine, accumulation=accumulation)
    assert compat.numel(engine) == 103


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@on_ranks(2)
def test_an_engine_without_zero(precision):
    check_training(engine_for(network(), 0, **PRECISIONS[precision]))


@pytest.mark.parametrize("offload", [False, True], ids=["on the device", "offloaded"])
@each_zero
@on_ranks(2)
def test_calls_that_need_no_norm(stage, offload):
    def both(module, given):
        module.clip_grads_with_norm_(given, 1.0, torch.tensor(4.0))
        module.clip_grad_value_(given, 0.01)
        return 0

    engine = engine_for(network(), stage, offload=offload)
    check_training(engine, lambda e: both(compat, e), lambda p: both(torch.nn.utils, p))


@each_stage
@on_ranks(2)
def test_a_compiled_clip(stage):
    clip, graphs = counting_compiler(lambda engine: compat.clip_grad_norm_(engine, MAX_NORM))
    check_training(engine_for(network(), stage), lambda engine: clip(engine).item())
    assert len(graphs) == 1


@each_stage
@on_ranks(2)
def test_an_engine_inside_another_module(stage):
    engine = engine_for(network(), stage)
    check_training(engine, lambda engine: our_clip(torch.nn.ModuleList([engine])))


@pytest.mark.parametrize("offload", [False, True], ids=["on the device", "offloaded"])
@each_zero
@on_ranks(2)
def test_an_engine_with_no_gradients_is_refused(stage, offload):
    engine = engine_for(network(), stage, offload=offload)
    for _ in range(2):
        with refused(RuntimeError, "between engine.backward"):
            our_clip(engine)
        train(engine, our_clip)


@pytest.mark.parametrize("precision", ["float32", "bfloat16 with float32 sums"])
@each_zero
@on_ranks(2)
def test_what_is_not_the_engine_is_refused(stage, precision):
    engine = engine_for(network(), stage, **PRECISIONS[precision])
    engine.backward(engine(batch(0, 0, next(engine.parameters()).dtype)).sum())
    compiled, _ = counting_compiler(lambda given: compat.clip_grad_norm_(given, 1), fullgraph=False)
    for given in (engine.module, list(engine.parameters())):
        for call in (
            compiled,
            lambda given: compat.clip_grad_norm_(given, INF),
            lambda given: compat.clip_grad_norm_(given, 1, group=dist.group.WORLD),
            lambda given: compat.clip_grad_value_(given, 1),
        ):
            with refused(ValueError, "pass the engine"):
                call(given)


@each_stage
@on_ranks(2)
def test_an_engine_between_boundaries_is_refused(stage):
    engine = engine_for(network(), stage, gradient_accumulation_steps=2)
    engine.backward(loss_of(engine))
    with refused(RuntimeError, "is_gradient_accumulation_boundary"):
        our_clip(engine)


@each_stage
@on_ranks(2)
def test_an_engine_in_float16_is_refused_and_its_own_clipping_trains(stage):
    allow_float16()
    with pytest.raises(ValueError, match="loss scale") as refusal:
        our_clip(engine_for(network(), stage, fp16={"enabled": True}))
    assert ("use ZeRO stage 1" in str(refusal.value)) == (stage == 0)
    float16 = {"enabled": True, "loss_scale": 64}
    engine = engine_for(network(), max(stage, 1), fp16=float16, gradient_clipping=MAX_NORM)
    weights, _ = train(engine, lambda engine: None)
    true_weights, _ = trained_in_one_process(2, torchs_clip)
    torch.testing.assert_close(weights, true_weights, rtol=2e-2, atol=4e-3)


@on_ranks(2)
def test_without_zero_deepspeed_divides_by_a_scale_that_it_never_applied():
    """Once this fails, the refusal need no longer ask for ZeRO."""
    allow_float16()
    engine = engine_for(network(), 0, fp16={"enabled": True, "loss_scale": 64}, gradient_clipping=0)
    bias = engine.module[-1].bias
    before = bias.detach().float().clone()
    engine.backward(engine(batch(0, rank(), torch.float16)).float().sum())
    engine.step()
    true_step = 5  # the gradient of a sum over five rows, at a learning rate of 1
    assert (before - bias).tolist() == pytest.approx([true_step / 64] * 3, rel=1e-2)


@on_ranks(2)
def test_leaves_of_the_users_own_in_a_job_that_runs_deepspeed():
    engine_for(network(), 2)
    log_alpha, gains = torch.zeros(1, requires_grad=True), torch.zeros(2, requires_grad=True)
    (3 * log_alpha + gains @ torch.tensor([3.0, 4.0])).sum().backward()
    assert compat.clip_grad_norm_([log_alpha], INF).item() == 3
    with refused(ValueError, r"make them Parameters, or pass compat.Shards\(tensors, over=\[\]\)"):
        compat.clip_grad_norm_([gains], INF)
    parameter = torch.nn.Parameter(gains.detach())
    parameter.grad = gains.grad
    for way_out in (parameter, compat.Shards([gains], over=[])):
        assert compat.clip_grad_norm_(way_out, INF).item() == 5
    with refused(ValueError, "pass their gradients to clip_tensors_"):
        compat.clip_grad_norm_(torch.nn.Linear(1, 1), 1)
    assert compat.clip_tensors_([p.grad for p in torch.nn.Linear(1, 1).parameters()], 1).item() == 0


@pytest.mark.parametrize("offload", [False, True], ids=["on the device", "offloaded"])
@each_zero
@on_ranks(2)
def test_the_partition_of_a_single_number_is_still_refused(stage, offload):
    model = torch.nn.Linear(1, 1, bias=False)
    optimizer = torch.optim.SGD(model.parameters(), lr=1)
    engine = engine_for(model, stage, offload=offload, optimizer=optimizer)
    engine.backward(engine(torch.ones(5, 1)).sum())
    with refused(ValueError, "pass the engine"):
        compat.clip_grad_norm_([p for g in engine.optimizer.param_groups for p in g["params"]], 1)


@each_zero
@on_ranks(2)
def test_an_engine_that_has_changed_is_refused_by_name(stage):
    engine = engine_for(network(), stage)
    del engine.optimizer.averaged_gradients
    with refused(TypeError, "DeepSpeedEngine.*averaged_gradients"):
        our_clip(engine)
    engine.optimizer.__class__ = type("NewOptimizer", (type(engine.optimizer),), {})
    with refused(TypeError, "NewOptimizer"):
        our_clip(engine)


@each_stage
@on_ranks(2)
def test_a_limit_that_the_engine_would_undercut_is_refused(stage):
    engine = engine_for(network(), stage)
    engine.backward(loss_of(engine))
    for limit, order in ((5, 2), (0.5, INF)):
        with refused(ValueError, '"gradient_clipping": 0'):
            compat.clip_grad_norm_(engine, limit, order)
    with refused(ValueError, '"gradient_clipping": 0'):
        compat.clip_grads_with_norm_(engine, 5, 10.0)
    expected, _ = in_one_process(0)
    assert compat.clip_grad_norm_(engine, 1).item() == pytest.approx(expected, rel=1e-5)

    engine = engine_for(network(), stage, gradient_clipping=0.0)
    engine.backward(loss_of(engine))
    compat.clip_grad_norm_(engine, 5)
    assert compat.clip_grad_norm_(engine, INF).item() == pytest.approx(5, rel=1e-5)


@each_zero
@on_ranks(2)
def test_an_optimizer_that_lacks_some_trained_layers(stage):
    for is_frozen in (False, True):
        model = network()
        model[0].requires_grad_(not is_frozen)
        engine = engine_for(model, stage, optimizer=torch.optim.SGD(model[2].parameters(), lr=1))
        engine.backward(loss_of(engine))
        if is_frozen:
            expected = torch.cat([p.grad.flatten() for p in backward(network())[2:]]).norm().item()
            assert our_clip(engine) == pytest.approx(expected, rel=1e-5)
        else:
            with refused(ValueError, "optimizer lacks"):
                our_clip(engine)


@pytest.mark.parametrize("is_frozen", [False, True], ids=["not frozen", "frozen"])
@on_ranks(2)
def test_a_policy_beside_a_reference_engine(is_frozen):
    config = {"train_micro_batch_size_per_gpu": 5, "zero_optimization": {"stage": 3}}
    model = network(1).requires_grad_(not is_frozen)
    reference, *_ = deepspeed.initialize(model=model, config=config)
    with torch.no_grad():
        loss_of(reference)
    policy = engine_for(network(), 2)
    check_training(policy, lambda policy: our_clip(torch.nn.ModuleList([policy, reference])))


@each_stage
@on_ranks(2)
def test_an_engine_in_a_group_that_it_spans(stage):
    engine = engine_for(network(), stage)
    world = dist.group.WORLD
    check_training(engine, lambda e: compat.clip_grad_norm_(e, MAX_NORM, group=world).item())


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        pytest.param("enable_backward_allreduce", False, "cannot either", id="1-bit Adam"),
        pytest.param("amp_enabled", object, "apex.*max_grad_norm$", id="apex amp"),
    ],
)
@on_ranks(2)
def test_what_needs_other_hardware_is_refused_by_its_flag(name, value, cause):
    """These cannot start on the CPU, so the engine gets the attribute that each would set."""
    engine = engine_for(network(), 0)
    engine.backward(loss_of(engine))
    setattr(engine, name, value)
    with refused(ValueError, cause):
        our_clip(engine)


@on_ranks(2)
def test_gradients_on_nvme_are_refused_by_their_flag():
    """test_deepspeed_ways_out.py has the real thing, where libaio is installed."""
    engine = engine_for(network(), 3)
    engine.backward(loss_of(engine))
    engine.optimizer.swap_optimizer = True
    with refused(ValueError, "NVMe"):
        our_clip(engine)


@on_ranks(2)
def test_our_norm_is_the_engines_own():
    expected, [clipped] = in_one_process(0)
    engine = engine_for(network(), 2, gradient_clipping=MAX_NORM)
    before = copy.deepcopy([p.data for p in engine.parameters()])
    engine.backward(loss_of(engine))
    norm = compat.clip_grad_norm_(engine, INF)
    engine.step()
    check(norm, engine.get_global_grad_norm(), expected)
    # With a rate of 1, the first step is their clipped gradient.
    steps = [old - p.data for old, p in zip(before, engine.parameters())]
    torch.testing.assert_close(steps, clipped)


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


@pytest.mark.parametrize("given", ["the engine", "its partitions"])
@each_zero
@on_ranks(2)
def test_twelve_steps_of_the_examples_transformer(stage, given):
    example = runpy.run_path(str(ROOT / "examples" / "transformer_training.py"))
    reference, model = example["Transformer"](), example["Transformer"]()
    optimizer = torch.optim.SGD(reference.parameters(), lr=1.0, momentum=0.9)
    engine = engine_for(model, stage, gradient_clipping=0.0)
    for words in example["batches"]("cpu"):
        optimizer.zero_grad()
        reference(words).backward()
        expected = torch.nn.utils.clip_grad_norm_(reference.parameters(), MAX_NORM).item()
        optimizer.step()

        engine.backward(engine(words.chunk(2)[rank()]))
        if given == "the engine":
            norm = compat.clip_grad_norm_(engine, MAX_NORM)
        else:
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


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@each_stage
@on_ranks(2)
def test_the_total_of_an_engine_is_what_is_alive(stage, precision):
    alive = new_storage_bytes()
    model = torch.nn.Sequential(torch.nn.Linear(100, 100), torch.nn.Linear(100, 100))
    optimizer = torch.optim.Adam(model.parameters())
    engine = engine_for(model, stage, optimizer=optimizer, **PRECISIONS[precision])
    engine.backward(engine(torch.ones(5, 100, dtype=getattr(torch, precision))).sum())
    engine.step()
    for unknown in ("raise", "walk"):
        assert compat.total_bytes(engine, unknown=unknown) == alive()


@on_ranks(2)
def test_the_sizes_of_a_zero_3_parameter():
    layer = torch.nn.Linear(100, 100, bias=False)
    engine = engine_for(layer, 3, zero={"stage3_param_persistence_threshold": 0})
    weight = layer.weight
    assert (weight.numel(), size(weight.ds_tensor)) == (0, 20_000)
    assert (compat.numel(weight), compat.dense_bytes(weight)) == (10_000, 40_000)
    assert compat.byte_size(weight) == compat.total_bytes(layer) == 20_000
    with deepspeed.zero.GatheredParameters(weight):
        assert (compat.byte_size(weight), compat.total_bytes(layer)) == (40_000, 60_000)

    engine.backward(engine(torch.ones(5, 100)).sum())
    engine.step()
    inner = engine.optimizer
    momenta = [state["momentum_buffer"] for state in inner.optimizer.state.values()]
    held = [weight.ds_tensor, *inner.fp32_partitioned_groups_flat, *momenta]
    walked = compat.total_bytes(engine, unknown="walk")
    assert walked >= size(*held) == 60_000
    assert compat.total_bytes([engine, held], unknown="walk") == walked
