from scanning import cases

USE = "import torch\ntorch.distributed.tensor.DTensor\n"
LOADING = {
    "an import of the submodule": "import torch.distributed.tensor",
    "an import from it": "from torch.distributed.tensor import Shard",
    "an import of it from its package": "from torch.distributed import tensor",
    "an import of a module inside it": "import torch.distributed.tensor.parallel",
    "an import that loads it": "from torch.distributed.fsdp import fully_shard",
}


def test_a_submodule_that_nothing_imports(findings):
    [found] = findings(USE, requires="torch>=2.6")
    assert found.startswith("CP305 torch.distributed.tensor is not loaded by `import torch`, so")
    assert "add `import torch.distributed.tensor`" in found


@cases(LOADING)
def test_an_import_in_any_file_will_do(findings, case):
    files = {"a.py": USE, "b.py": case}
    assert (
        findings(files, requires="torch>=2.6")
        == findings(files, "a.py", requires="torch>=2.6")
        == []
    )


def test_a_submodule_that_only_newer_releases_load(findings):
    assert "on torch 2.4" in findings("torch.utils.checkpoint.checkpoint", requires="torch>=2.4")[0]
    assert findings("torch.utils.checkpoint.checkpoint", requires="torch>=2.16") == []
    assert findings("torch.utils.checkpoint.checkpoint", requires="torch") == []


def test_a_submodule_that_torch_loads_on_demand(findings):
    assert findings("torch._dynamo.reset(), torch.onnx.is_in_onnx_export()") == []


def test_a_submodule_that_one_on_demand_loads(findings):
    inductor = "torch._inductor.config.debug"
    assert findings(f"torch._dynamo.config.verbose\n{inductor}", requires="torch>=2.4") == []
    assert "CP305" in findings(inductor, requires="torch>=2.4")[0]


def test_a_submodule_that_its_package_deletes(findings):
    [found] = findings("import torch.optim.adam\ntorch.optim.adam.Adam")
    assert "torch.optim.adam is deleted by torch.optim" in found
    assert (
        findings("from torch.optim.adam import Adam\nfrom torch.optim import adam\nadam.Adam") == []
    )
