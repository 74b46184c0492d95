"""torchrec's sharded tables, on two gloo ranks."""

import pytest
import torch
import torchrec
from torchrec.distributed.embeddingbag import EmbeddingBagCollectionSharder
from torchrec.distributed.model_parallel import DistributedModelParallel
from torchrec.distributed.planner import EmbeddingShardingPlanner, ParameterConstraints, Topology

import compat
from helpers import INF, refused
from ranks import on_ranks, rank

WHOLE = 2 * 20 * 4 + 8 * 3 + 3


class Recommender(torch.nn.Module):
    def __init__(self):
        super().__init__()
        tables = [
            torchrec.EmbeddingBagConfig(20, 4, name=name, feature_names=[name]) for name in "ab"
        ]
        self.tables = torchrec.EmbeddingBagCollection(tables, device=torch.device("meta"))
        self.dense = torch.nn.Linear(8, 3)

    def forward(self, features):
        return self.dense(self.tables(features).values())


def sharded(how):
    model = Recommender()
    assert compat.numel(model) == WHOLE
    constraints = {name: ParameterConstraints(sharding_types=[how]) for name in "ab"}
    planner = EmbeddingShardingPlanner(Topology(2, "cpu"), constraints=constraints)
    plan = planner.plan(model, [EmbeddingBagCollectionSharder()])
    return DistributedModelParallel(model, plan=plan, device=torch.device("cpu"))


@on_ranks(2)
def test_the_size_of_tables():
    with refused(ValueError, "before you shard it"):
        compat.numel(sharded("table_wise"))
    assert compat.numel(sharded("data_parallel")) == WHOLE


@on_ranks(2)
def test_fused_tables_are_refused_and_the_way_out_clips_the_dense_layers():
    model = sharded("table_wise")
    ids, lengths = torch.tensor([rank(), 5]), torch.tensor([1, 1])
    model(torchrec.KeyedJaggedTensor(["a", "b"], ids, lengths=lengths)).sum().backward()
    tables = [p for p in model.parameters() if hasattr(p, "_in_backward_optimizers")]
    world = torch.distributed.group.WORLD
    for given in (model, [model, *tables], [model, compat.Shards(tables, over=world)]):
        with pytest.raises(compat.CompatError, match=r"fused tables|another rank refused"):
            compat.clip_grad_norm_(given, INF)
    others = [p for p in model.parameters() if not hasattr(p, "_in_backward_optimizers")]
    expected = torch.nn.utils.clip_grad_norm_(model.module.dense.parameters(), INF)
    assert compat.clip_grad_norm_(others, INF).item() == pytest.approx(expected.item())
