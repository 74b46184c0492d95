"""Four real ranks in a 2x2 grid: layouts, the manual's recipes, and staying in step."""

import functools
import importlib
import itertools
import math
import random
from unittest import mock

import pytest

import compat
from compat import Shards, clip_grad_norm_, clip_tensors_, get_total_norm
from helpers import (
    DEVICE,
    INF,
    assert_hears_of_a_refusal,
    assert_same_bits_on_every_rank,
    counted_collectives,
    counting_compiler,
    refused,
)
from ranks import grid, on_ranks, rank
from releases import has, require

torch = require("torch")
dist = torch.distributed
np = require("numpy")
on_four_ranks = on_ranks(4, on_device=True)


def dtensors():
    return importlib.import_module("torch.distributed._tensor")


@functools.lru_cache(maxsize=None)
def meshes():
    """Each mesh, the grid's axes that it covers, and a letter for each of its groups."""
    found = []
    if has("DTensor"):
        mesh_of = functools.partial(dtensors().DeviceMesh, DEVICE)
        found += [(mesh_of([[0, 1], [2, 3]]), "yx", "xy"), (mesh_of([0, 1, 2, 3]), "yx", "w")]
    if has("mesh slices"):
        named = mesh_of([[0, 1], [2, 3]], mesh_dim_names=("y", "x"))
        found += [(named[axis], axis, axis) for axis in "xy"]
    return found


def pieces(draw, axes, shape=None):
    """Different numbers for each place along the axes. Gives this rank's, and all of them."""
    here = {"y": rank() // 2, "x": rank() % 2}
    state = np.random.RandomState(draw.randrange(2**32))
    axes = sorted(set(axes))
    places = itertools.product((0, 1), repeat=len(axes))
    found = {place: state.standard_normal(shape or state.randint(3)) for place in places}
    return found[tuple(here[axis] for axis in axes)], [each.ravel() for each in found.values()]


def owner(grad):
    parameter = torch.nn.Parameter(grad.clone())
    parameter.grad = grad
    return parameter


def local(grad):
    return np.array((grad.to_local() + 0 if hasattr(grad, "to_local") else grad).tolist())


@pytest.mark.parametrize("seed", range(120))
@on_four_ranks
def test_a_random_layout_against_its_distinct_elements(seed):
    draw, (x, y) = random.Random(seed), grid()
    spans = [(x, "x", "x"), (y, "y", "y"), (dist.group.WORLD, "yx", "w"), ([x, y], "yx", "xy")]
    group, outer, groups = draw.choice([(None, "", ""), *spans, *meshes()])
    given, parameters, elements = [], [], []
    for _ in range(draw.randint(1, 5)):
        kind = draw.choice(["plain", "shards", "dtensor"] if meshes() else ["plain", "shards"])
        over, axes, used = (None, "", "")
        if kind != "plain":
            over, axes, used = draw.choice(meshes() if kind == "dtensor" else spans + meshes())
        if kind == "dtensor":
            dt = dtensors()
            mine, everyone = pieces(draw, set(outer) - set(axes), (8, 4))
            placements = [draw.choice([dt.Replicate(), dt.Shard(dim)]) for dim in range(over.ndim)]
            new = [owner(dt.distribute_tensor(torch.tensor(mine), over, placements))]
        else:
            mine, everyone = pieces(draw, outer + axes)
            new = [owner(torch.tensor([number], dtype=torch.float64)) for number in mine]
        given += [Shards(new, over)] if kind == "shards" else new
        parameters += new
        elements += everyone
        groups += used

    p = draw.choice([1, 2, 2.5, INF])
    expected = np.linalg.norm(np.concatenate([*elements, [0.0]]), p)
    before = [local(parameter.grad) for parameter in parameters]
    with counted_collectives() as count:
        norm = clip_grad_norm_(given, 0.25, p, group=group)
    assert count() == len(set(groups))
    assert norm.item() == pytest.approx(expected, rel=1e-13)
    assert_same_bits_on_every_rank(norm)
    for parameter, numbers in zip(parameters, before):
        scaled = numbers * min(1, 0.25 / (expected + 1e-6))
        np.testing.assert_allclose(local(parameter.grad), scaled, rtol=1e-12)


def next_step_is_right():
    x, y = grid()
    assert get_total_norm([Shards(torch.ones(1), x)], group=y).item() == pytest.approx(2)


@pytest.mark.parametrize("case", ["a name", "None inside", "nested groups", "one group twice"])
@on_four_ranks
def test_a_bad_group(case):
    x, _ = grid()
    group, error, message = {
        "a name": ("world", TypeError, "must be a process group"),
        "None inside": ([x, None], ValueError, "holds None"),
        "nested groups": ([x, dist.group.WORLD], ValueError, "share only this rank"),
        "one group twice": ((x, x), ValueError, "share only this rank"),
    }[case]
    with refused(error, message):
        get_total_norm(torch.ones(1), group=group)
    with refused(error, message):
        get_total_norm(Shards(torch.ones(1), over=group))


@on_four_ranks
def test_a_tensor_that_is_listed_twice():
    (x, y), ones = grid(), torch.ones(1)
    with refused(ValueError, "two Shards"):
        get_total_norm([Shards(ones, x), Shards(ones, y)])
    with refused(TypeError, "cannot hold another"):
        get_total_norm(Shards(Shards(ones, x), y))
    assert get_total_norm([ones, Shards(ones, dist.group.WORLD)]).item() == 2


@pytest.mark.parametrize("fault", ["integers", "a name", "the limit"])
@on_four_ranks
def test_a_rank_that_shares_no_group_with_the_refusing_one_still_hears(fault):
    (x, y), mine = grid(), torch.ones(2)
    bad, limit, error = {
        "integers": (torch.arange(2), 1, TypeError),
        "a name": ("bias", 1, TypeError),
        "the limit": (None, -1, ValueError),
    }[fault]
    if rank() == 3:
        with refused(error, "but one is|max_norm"):
            clip_tensors_([bad, Shards(mine, x)], limit, group=y)
    else:
        assert_hears_of_a_refusal(lambda: clip_tensors_([None, Shards(mine, x)], 1, group=y))
    if rank() == 3 or DEVICE == "cpu":
        assert mine.tolist() == [1, 1]
    next_step_is_right()


@on_four_ranks
def test_a_rank_with_a_main_grad_joins_the_collective_before_it_refuses():
    weight = owner(torch.ones(1))
    if rank() == 2:
        weight.main_grad = torch.ones(1)
        with refused(ValueError, "main_grad"):
            clip_grad_norm_(weight, 1, group=dist.group.WORLD)
    else:
        assert_hears_of_a_refusal(lambda: clip_grad_norm_(weight, 1, group=dist.group.WORLD))
    next_step_is_right()


@on_four_ranks
def test_where_raising_would_take_a_sync_the_other_ranks_get_nan():
    with mock.patch("compat._clipping.devices.is_host", lambda tensor: False):
        if rank() == 1:
            with refused(TypeError, "int64"):
                get_total_norm(torch.arange(2), group=dist.group.WORLD)
        else:
            assert math.isnan(get_total_norm(torch.ones(1), group=dist.group.WORLD).item())
        next_step_is_right()


@on_four_ranks
def test_a_loss_scale_and_a_given_norm():
    (x, y), flat = grid(), torch.full((1,), 100.0)
    assert clip_tensors_(flat, 1, group=(x, y), loss_scale=100).item() == pytest.approx(2)
    assert flat.item() == pytest.approx(0.5)
    with counted_collectives() as count:
        clip_tensors_(Shards(flat, x), 1, group=y, total_norm=2)
    assert (count(), flat.item()) == (0, pytest.approx(0.25))


@pytest.mark.needs("backend configs")
@on_four_ranks
def test_a_group_whose_backend_names_its_device():
    assert get_total_norm(torch.ones(1), group=dist.new_group(backend="cpu:gloo")).item() == 2


def sixteen_ones():
    dt = dtensors()
    mesh = dt.DeviceMesh(DEVICE, [0, 1, 2, 3])
    return dt.DTensor.from_local(torch.ones(4), mesh, [dt.Shard(0)], run_check=False)


@pytest.mark.needs("DTensor")
@on_four_ranks
def test_a_dtensor_counts_once_in_any_group():
    (x, y), world, sixteen = grid(), dist.group.WORLD, sixteen_ones()
    for group in (None, world, sixteen.device_mesh, x, (x, y)):
        assert get_total_norm(sixteen, group=group).item() == pytest.approx(4)
    assert get_total_norm([sixteen, torch.full((1,), 1.5)], group=world).item() == pytest.approx(5)
    assert get_total_norm(Shards(sixteen, x)).item() == pytest.approx(4)


@pytest.mark.needs("DTensor")
@on_four_ranks
def test_a_dtensor_with_no_gradient_on_one_rank():
    weight = owner(sixteen_ones())
    if rank() == 2:
        weight.grad = None
    assert clip_grad_norm_(weight, 1).item() == pytest.approx(12**0.5)
    next_step_is_right()


@pytest.mark.needs("partial products")
@on_four_ranks
def test_a_partial_product_is_measured_and_not_scaled():
    dt, weight, other = dtensors(), owner(sixteen_ones()), owner(torch.ones(1))
    placements = importlib.import_module("torch.distributed._tensor.placement_types")
    product, twos = [placements.Partial("product")], torch.full((16,), 2.0)
    weight.grad = dt.DTensor.from_local(twos, weight.device_mesh, product, run_check=False)
    with refused(ValueError, "partial product"):
        clip_grad_norm_([other, weight], 0.1)
    assert other.grad.item() == 1
    assert get_total_norm(weight.grad).item() == 64


def weights(count):
    """Each has one element, whose gradient is 1."""
    return [owner(torch.ones(1)) for _ in range(count)]


def check_ones(norm, count, tensors):
    assert norm.item() == pytest.approx(count**0.5)
    assert [each.item() for each in tensors] == pytest.approx([count**-0.5] * len(tensors), 1e-5)


@on_four_ranks
def test_the_recipe_for_experts():
    tensor_group, expert_group = grid()
    attention_weights, expert_weights, routers = weights(1), weights(rank()), weights(3)
    dense = compat.Shards(attention_weights, over=tensor_group)
    experts = compat.Shards(expert_weights, over=(expert_group, tensor_group))
    norm = compat.clip_grad_norm_([dense, experts, *routers], 1.0)
    everything = attention_weights + expert_weights + routers
    check_ones(norm, 2 + 6 + 3, [each.grad for each in everything])


@on_four_ranks
def test_the_recipe_for_partitions():
    my_partitions, data_group = [torch.ones(1)], dist.group.WORLD
    norm = compat.clip_tensors_(my_partitions, 1.0, group=data_group)
    check_ones(norm, 4, my_partitions)


@on_four_ranks
def test_the_recipe_for_your_own_reduction():
    parameters = weights(2)
    squares = compat.get_total_norm([p.grad for p in parameters]).reshape(1) ** 2
    dist.all_reduce(squares)  # or Horovod's, or MPI's
    compat.clip_grads_with_norm_(parameters, 1.0, squares.sqrt())
    check_ones(squares.sqrt(), 8, [each.grad for each in parameters])


@on_four_ranks
def test_the_clip_that_the_architecture_page_works_through():
    tensor_group, pipeline_group = grid()
    halves = torch.tensor([1.0, 2.0, 4.0, 0.0][rank()])
    gain = torch.tensor([2.0, 12.0][rank() // 2])
    norm = get_total_norm([Shards(halves, tensor_group), gain], group=pipeline_group)
    assert norm.item() == pytest.approx(13)


@on_four_ranks
def test_a_refusal_reaches_only_the_ranks_whose_norm_depends_on_it():
    row, _ = grid()
    mine = torch.arange(1) if rank() == 3 else torch.ones(1)
    if rank() < 2:
        check_ones(clip_tensors_(mine, 1.0, group=row), 2, [mine])
    elif rank() == 2:
        assert_hears_of_a_refusal(lambda: clip_tensors_(mine, 1.0, group=row))
    else:
        with refused(TypeError, "int64"):
            clip_tensors_(mine, 1.0, group=row)


@on_four_ranks
def test_the_same_norms_give_the_same_bits_whichever_rank_holds_which():
    torch.manual_seed(0)
    for numbers in torch.rand(50, 4, dtype=torch.float64):
        turns = [numbers[(rank() + turn) % 4] for turn in range(4)]
        assert len({get_total_norm(each, 1, group=dist.group.WORLD).item() for each in turns}) == 1


@on_four_ranks
def test_groups_keep_their_order_when_only_some_ranks_list_a_shards():
    (x, y), mine = grid(), torch.full((1,), rank() + 1.0)
    given, pair = [Shards(mine * 2, [y, x])], 0
    if rank() in (0, 1):
        given, pair = [Shards(mine, x), *given], 5
    assert get_total_norm(given).item() == pytest.approx((pair + 4 * 30) ** 0.5)


@functools.lru_cache(maxsize=None)
def named_mesh():
    """The mesh, and the ranks of this rank's row and column."""
    mesh = dist.init_device_mesh(DEVICE, (2, 2), mesh_dim_names=("y", "x"))
    return mesh, [rank() & 2, rank() | 1], [rank() & 1, rank() | 2]


def my_number():
    return torch.full((1,), rank() + 1.0)


def norm_of(ranks):
    return math.sqrt(sum((each + 1) ** 2 for each in ranks))


def check_compiled(clip, tensor, group, expected):
    norm = clip(tensor, group)
    mine = tensor.to_local() if hasattr(tensor, "to_local") else tensor
    assert [norm.item(), mine.item()] == pytest.approx(
        [expected, (rank() + 1) / expected / 2], 1e-5
    )


@pytest.mark.needs("traced clipping")
@pytest.mark.parametrize("given_as", ["group", "Shards"])
@on_four_ranks
def test_one_compiled_function_follows_one_group_after_another(given_as):
    (mesh, row, column), everyone = named_mesh(), range(4)
    x, y = mesh["x"].get_group(), mesh["y"].get_group()
    groups = [(x, row), (y, column), (dist.group.WORLD, everyone), (mesh, everyone)]
    groups += [(mesh["y"], column), ([x, y], everyone)]
    calls = {
        "group": lambda tensor, group: clip_tensors_(tensor, 0.5, group=group),
        "Shards": lambda tensor, group: clip_tensors_(Shards([tensor], over=group), 0.5),
    }
    clip, graphs = counting_compiler(calls[given_as])
    for group, ranks in groups * 2:
        check_compiled(clip, my_number(), group, norm_of(ranks))
    assert len(graphs) == len(groups)


@pytest.mark.needs("traced clipping")
@on_four_ranks
def test_one_compiled_function_follows_one_mesh_after_another():
    dt, (mesh, row, column) = dtensors(), named_mesh()
    clip, graphs = counting_compiler(lambda t, group: clip_tensors_([t], 0.5, group=group))
    for on, placements, group, expected in [
        (mesh["x"], [dt.Shard(0)], None, norm_of(row)),
        (mesh["y"], [dt.Shard(0)], None, norm_of(column)),
        (mesh["x"], [dt.Shard(0)], mesh["y"], norm_of(range(4))),
        (mesh, [dt.Shard(0), dt.Shard(0)], dist.group.WORLD, norm_of(range(4))),
        (mesh, [dt.Replicate(), dt.Shard(0)], None, norm_of([0, 1])),
        (mesh["x"], [dt.Partial()], None, sum(row) + 2),
    ]:
        for _ in range(2):
            tensor = dt.DTensor.from_local(my_number(), on, placements)
            check_compiled(clip, tensor, group, expected)
    assert len(graphs) == 6


@pytest.mark.needs("traced clipping")
@on_four_ranks
def test_a_compiled_clamp_of_a_pending_sum():
    dt, (mesh, row, _) = dtensors(), named_mesh()
    weight = torch.nn.Parameter(dt.DTensor.from_local(my_number(), mesh["x"], [dt.Replicate()]))
    weight.grad = dt.DTensor.from_local(my_number(), mesh["x"], [dt.Partial()])
    clamp, _ = counting_compiler(lambda weight: compat.clip_grad_value_([weight], 5.0))
    clamp(weight)
    assert weight.grad.full_tensor().item() == min(5, sum(row) + 2)
