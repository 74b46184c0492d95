"""Each row of replacements.toml. Its own code is run on the installed release, and scanned."""

import importlib
import io
import math
import re

import pytest

from compat._cli.releases import index
from compat._cli.releases.history import history, named
from compat._cli.releases.mends import replacements
from helpers import quietly
from releases import has, require

torch = require("torch")
nn = torch.nn
MINOR = index.minor_of(torch.__version__)


def close(first, second):
    return torch.allclose(first.double(), torch.as_tensor(second).double(), atol=1e-4)


def code_of(row):
    """The row's expression, and the imports that it says must come first."""
    pieces = re.findall("`(.*?)`", row.use)
    imports = [piece for piece in pieces if piece.startswith("import ")]
    return "\n".join(["import torch", *imports]), pieces[0] if pieces else "function"


def runner_of(row):
    """A function that gives the value of the row's code, with its keywords as the variables."""
    imports, expression = code_of(row)

    def advice(**variables):
        exec(imports, variables)
        return eval(expression, variables)

    return advice


def matrix():
    """Symmetric, with eigenvalues 1 and 3."""
    return torch.tensor([[2.0, 1.0], [1.0, 2.0]])


def doubled(x):
    return 2 * x


def is_a_relu(module):
    return close(module(matrix() - 1.5), [[0.5, 0], [0, 0.5]])


def saved(advice):
    file = io.BytesIO()
    advice(module=nn.ReLU(), args=(matrix(),), file=file)
    return io.BytesIO(file.getvalue())


def loaded(advice):
    file = saved(
        lambda module, args, file: torch.export.save(torch.export.export(module, args), file)
    )
    return is_a_relu(advice(file=file))


def is_compiling(advice):
    [row] = [row for row in replacements() if row.names == ["torch.compiler.is_compiling"]]
    assert advice() is False
    plus_the_answer = eval(f"lambda x: x + {code_of(row)[1]}")
    return torch.compile(plus_the_answer, backend="eager")(torch.zeros(1)).item() == 1


def custom_function(custom_fwd, custom_bwd):
    class Doubling(torch.autograd.Function):
        forward = staticmethod(custom_fwd(lambda context, x: 2 * x))
        backward = staticmethod(custom_bwd(lambda context, gradient: 2 * gradient))

    x = torch.ones(1, requires_grad=True)
    Doubling.apply(x).backward()
    return x.grad.item() == 2


def attention_with_a_scale(advice):
    q, allowed = matrix().unsqueeze(0), torch.tensor([[True, False], [True, True]])
    ours = nn.functional.scaled_dot_product_attention(advice(q=q, scale=3.0), q, q, allowed)
    scores = (q @ q.transpose(-2, -1) * 3).masked_fill(~allowed, -math.inf)
    return close(ours, scores.softmax(-1) @ q)


def only_the_math_kernel(advice):
    cuda = torch.backends.cuda
    with advice(flash=False, math=True, efficient=False):
        are_on = cuda.flash_sdp_enabled(), cuda.math_sdp_enabled(), cuda.mem_efficient_sdp_enabled()
    return are_on == (False, True, False)


def rms_norm(advice):
    """The square of 300 overflows float16, which has no arithmetic on the CPU of old releases."""
    dtypes = [torch.float32, torch.float16] if has("torch.compile") else [torch.float32]
    for dtype in dtypes:
        x, weight = torch.tensor([[300.0, 2100.0], [5.0, 10.0]]).to(dtype)
        result = advice(x=x, eps=1e-6, weight=weight)
        assert result.dtype == dtype and result.tolist() == pytest.approx([1, 14], rel=1e-3)
    return True


def layer_norm_without_bias(advice):
    layer = nn.LayerNorm(2)
    advice(layer=layer)
    return len(list(layer.parameters())) == 1 and close(layer(matrix()), [[1, -1], [-1, 1]])


def tied_weights_and_shared_layers(advice):
    shared = nn.BatchNorm1d(1)
    model = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False), shared, shared)
    model[1].weight = model[0].weight
    names = [name for name, _ in advice(model=model)]
    return names == "0.weight 1.weight 2.weight 2.bias 3.weight 3.bias".split()


def assigned_to_a_frozen_layer(advice):
    layer, tensor = nn.Linear(2, 2), matrix().double()
    layer.weight.requires_grad = False
    advice(layer=layer, name="weight", tensor=tensor)
    weight = dict(layer.named_parameters())["weight"]
    return weight.data_ptr() == tensor.data_ptr() and not weight.requires_grad


def scheduler(advice):
    class Halved(advice()):
        def get_lr(self):
            return [rate / 2 for rate in self.base_lrs]

    optimizer = torch.optim.SGD(nn.Linear(1, 1).parameters(), lr=1)
    Halved(optimizer).step()
    return optimizer.param_groups[0]["lr"] == 0.5


def custom_operator(kind, namespace):
    """The library, which must stay alive, and its operator."""
    library = kind(namespace, "DEF")
    library.define("doubled(Tensor x) -> Tensor")
    library.impl("doubled", doubled, "CPU")
    return library, getattr(torch.ops, namespace).doubled


def plain_operator(advice):
    _library, operator = custom_operator(advice(), "compat_plain")
    return operator(torch.ones(1)).item() == 2


def operator_with_a_fake(advice):
    kind = importlib.import_module("torch.library").Library
    _library, operator = custom_operator(kind, "compat_fake")
    advice()("compat_fake::doubled", lambda x: torch.empty_like(x))
    return operator(torch.ones(3, device="meta")).shape == (3,)


def factors(first, second):
    return close(first @ second, matrix())


def cholesky(advice):
    lower = advice(a=matrix())
    return lower[0, 1] == 0 and factors(lower, lower.t())


def solves(advice):
    return close(
        advice(a=torch.tensor([[2.0, 1.0], [0.0, 2.0]]), b=torch.full((2, 1), 4.0)), [[1], [2]]
    )


# By the first name of each row, with its keyword. Each gets a function that runs the row's code.
PROBES = {
    "torch.compile": lambda advice: advice(function=doubled)(torch.ones(1)).item() == 2,
    "torch.compiler.disable": lambda advice: advice()(doubled)(2) == 4,
    "torch.compiler.is_compiling": is_compiling,
    "torch.jit.script": lambda advice: advice(function=doubled)(torch.ones(1)).item() == 2,
    "torch.jit.trace": lambda advice: is_a_relu(advice(module=nn.ReLU(), args=(matrix(),))),
    "torch.jit.save": lambda advice: is_a_relu(torch.export.load(saved(advice)).module()),
    "torch.jit.load": loaded,
    "torch.amp.GradScaler": lambda advice: advice().scale(torch.ones(1)).item() in (1, 2**16),
    "torch.amp.custom_fwd": lambda advice: custom_function(advice(), torch.cuda.amp.custom_bwd),
    "torch.amp.custom_bwd": lambda advice: custom_function(torch.cuda.amp.custom_fwd, advice()),
    "torch.nn.functional.scaled_dot_product_attention scale": attention_with_a_scale,
    "torch.nn.attention.sdpa_kernel": only_the_math_kernel,
    "torch.nn.RMSNorm": rms_norm,
    "torch.nn.LayerNorm bias": layer_norm_without_bias,
    "torch.nn.Module().named_parameters remove_duplicate": tied_weights_and_shared_layers,
    "torch.nn.Module().load_state_dict assign": assigned_to_a_frozen_layer,
    "torch.dtype().itemsize": lambda advice: advice(dtype=torch.int16) == 2,
    "torch.Tensor().untyped_storage": lambda advice: advice(x=matrix()[0]).size() == 4,
    "torch.optim.lr_scheduler.LRScheduler": scheduler,
    "torch.get_default_device": lambda advice: advice().type == "cpu",
    "torch.get_device_module": lambda advice: advice(device="cuda:1") is torch.cuda,
    "torch.xpu.is_available": lambda advice: advice() is False,
    "torch.xpu.device_count": lambda advice: advice() == 0,
    "torch.accelerator.is_available": lambda advice: advice() == bool(torch.cuda.device_count()),
    "torch.library.register_fake": operator_with_a_fake,
    "torch.library.custom_op": plain_operator,
    "torch.symeig": lambda advice: close(advice(a=matrix().triu())[0], [1, 3]),
    "torch.eig": lambda advice: close(advice(a=matrix())[0].real.sort()[0], [1, 3]),
    "torch.solve": solves,
    "torch.lstsq": solves,
    "torch.matrix_rank": lambda advice: advice(a=torch.ones(2, 2)).item() == 1,
    "torch.qr": lambda advice: factors(*advice(a=matrix())),
    "torch.cholesky": cholesky,
    "torch._six.inf": lambda advice: advice() == math.inf,
    "torch._six.string_classes": lambda advice: all(isinstance(s, advice()) for s in ("", b"")),
}


def key_of(row):
    return f"{row.names[0]} {row.keyword}".strip()


@pytest.mark.slow
@pytest.mark.parametrize("row", replacements(), ids=key_of)
def test_a_replacement_works_where_it_is_advised(row):
    if row.needs and MINOR not in history(named(row.needs)).present.minors():
        pytest.skip(f"torch {MINOR} lacks {row.needs}")
    with quietly():
        assert PROBES[key_of(row)](runner_of(row))


@pytest.mark.parametrize("row", replacements(), ids=key_of)
def test_a_replacement_scans_clean_where_it_is_advised(findings, row):
    minors = history(named(row.needs or "torch")).present.minors()
    requires = f"torch>={minors[0]},<={minors[-1]}.99"
    assert findings("\n".join(code_of(row)), requires=requires) == []


@pytest.mark.parametrize("row", replacements(), ids=key_of)
def test_a_row_names_what_some_release_has(row):
    assert all(history(named(name)).present for name in filter(None, [*row.names, row.needs]))
