import pytest

from scanning import cases

# The code, its range, and its one finding.
REPORTED = {
    "a decorator": (
        """
        @torch.jit.script
        def f(): ...
        """,
        "torch",
        "torch.jit.script was removed in 2.16, so this fails on torch 2.16: ",
    ),
    "an import": ("from torch._six import inf", "torch>=1.8", "torch._six.inf was removed in 2.0"),
    "a stub": ("torch.solve(b, a)", "torch>=1.8", "torch.solve was removed in 1.12"),
    "a name that no allowed release has": (
        "torch.symeig(x)",
        "torch>=2.4",
        "torch.symeig was removed in 2.0, so this fails on torch 2.4 to 2.16: ",
    ),
    "a name that came back": (
        """
        class Mine(torch.optim.Optimizer):
            def step(self):
                self._cuda_graph_capture_health_check()
        """,
        "torch>=2.1",
        "torch.optim.Optimizer._cuda_graph_capture_health_check is missing from 2.11,",
    ),
    "a parameter that became positional-only": (
        "torch.set_default_dtype(d=torch.float64)",
        "torch>=2.1",
        "torch.set_default_dtype(d=) was removed",
    ),
    "a constructor that is gone": (
        """
        class Mine(torch.utils.data.Sampler):
            def __init__(self, rows):
                super().__init__(rows)
        """,
        "torch>=2.1",
        "torch.utils.data.Sampler with 1 positional argument was removed",
    ),
    "an attribute of the FSDP wrapper": (
        """
        from torch.distributed.fsdp import FullyShardedDataParallel
        def handles(model: FullyShardedDataParallel):
            return model._handles, model.process_group, model.mixed_precision, model.my_layer
        """,
        "torch>=2.0",
        "torch.distributed.fsdp.FullyShardedDataParallel._handles was removed in 2.1",
    ),
    "with no range": (
        "torch.jit.script",
        None,
        "torch.jit.script was removed in 2.16, so this fails on torch 2.16: ",
    ),
}


@cases(REPORTED)
def test_reported(findings, case):
    code, spec, start = case
    [found] = findings(code, requires=spec)
    assert found.startswith(f"CP302 {start}")


def test_an_upper_bound_keeps_a_name(findings):
    assert findings("torch.jit.script", requires="torch>=2.1,<2.16") == []


def test_a_lazy_base_class_has_lost_nothing(findings):
    code = "from torch.utils.cpp_extension import BuildExtension\nBuildExtension.user_options"
    assert findings(code) == []


@pytest.mark.parametrize(
    ("use", "keyword"),
    [
        ("nn.TransformerEncoder(Mine(), 2)", "is_causal"),
        (
            "layer = Mine(); nn.TransformerDecoder(decoder_layer=layer, num_layers=2)",
            "tgt_is_causal",
        ),
        ("nn.Transformer(custom_decoder=Mine())", "tgt_is_causal"),
    ],
)
def test_an_object_that_stands_in_for_one_of_torchs(findings, use, keyword):
    code = "from torch import nn\nclass Mine(nn.Module):\n    def forward(self, x{}): ...\n" + use
    [found] = findings(code.format(""))
    assert found.startswith("CP302") and f"without {keyword}" in found
    assert findings(code.format(f", {keyword}=None")) == findings(code.format(", **more")) == []
