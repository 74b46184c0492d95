"""Each row of replacements.toml, written out and run on the installed release."""

import importlib
import io
import math

import pytest

from compat._cli.releases import index
from compat._cli.releases.history import history, named
from compat._cli.releases.mends import replacements
from helpers import quietly
from releases import require

torch = require("torch")
nn = torch.nn
MINOR = index.minor_of(torch.__version__)


def close(first, second):
    return torch.allclose(first, torch.as_tensor(second, dtype=first.dtype), atol=1e-4)


def matrix():
    """Symmetric, with eigenvalues 1 and 3."""
    return torch.tensor([[2.0, 1.0], [1.0, 2.0]])


def doubled(x):
    return 2 * x


def dynamo():
    return importlib.import_module("torch._dynamo")


def exported():
    return torch.export.export(nn.ReLU(), (matrix(),))


def saved_and_loaded():
    file = io.BytesIO()
    torch.export.save(exported(), file)
    file.seek(0)
    return runs(torch.export.load(file))


def runs(program):
    module = program.module() if hasattr(program, "module") else program
    return close(module(matrix() - 1.5), [[0.5, 0], [0, 0.5]])


def is_compiling():
    answer = torch.compile(lambda x: x + torch._dynamo.is_compiling(), backend="eager")
    return not dynamo().is_compiling() and answer(torch.zeros(1)).item() == 1


def custom_function():
    class Doubling(torch.autograd.Function):
        forward = staticmethod(torch.cuda.amp.custom_fwd(lambda context, x: 2 * x))
        backward = staticmethod(torch.cuda.amp.custom_bwd(lambda context, gradient: 2 * gradient))

    x = torch.ones(1, requires_grad=True)
    Doubling.apply(x).backward()
    return x.grad.item() == 2


def attention_by_hand():
    q = k = v = matrix()
    weight = 1 / (1 + math.exp(-(5 - 4) / math.sqrt(2)))  # of each row for itself
    ours = (q @ k.transpose(-2, -1) / q.size(-1) ** 0.5).softmax(-1) @ v
    return close(ours, [[1 + weight, 2 - weight], [2 - weight, 1 + weight]])


def attention_with_a_scale():
    q, scale = matrix().unsqueeze(0), 3.0
    ours = nn.functional.scaled_dot_product_attention(q * scale * q.size(-1) ** 0.5, q, q)
    return close(ours, (q @ q.transpose(-2, -1) * scale).softmax(-1) @ q)


def only_the_math_kernel():
    with torch.backends.cuda.sdp_kernel(enable_flash=False):
        return not torch.backends.cuda.flash_sdp_enabled()


def rms_norm():
    x, eps, weight = torch.tensor([1.0, 7.0]), 0.0, torch.tensor([5.0, 10.0])
    return close(x * (x.pow(2).mean(-1, keepdim=True) + eps).rsqrt() * weight, [1, 14])


def layer_norm_without_bias():
    layer = nn.LayerNorm(2)
    layer.bias = None
    return len(list(layer.parameters())) == 1 and close(layer(matrix()), [[1, -1], [-1, 1]])


def tied_weights_twice():
    model = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
    model[1].weight = model[0].weight
    return sum(len(list(layer.named_parameters(recurse=False))) for layer in model.modules()) == 2


def assigned():
    layer, tensor = nn.Linear(2, 2), matrix().double()
    layer.weight = nn.Parameter(tensor)
    return dict(layer.named_parameters())["weight"].data_ptr() == tensor.data_ptr()


def scheduler():
    class Halved(torch.optim.lr_scheduler._LRScheduler):
        def get_lr(self):
            return [rate / 2 for rate in self.base_lrs]

    optimizer = torch.optim.SGD(nn.Linear(1, 1).parameters(), lr=1)
    Halved(optimizer).step()
    return optimizer.param_groups[0]["lr"] == 0.5


def custom_operator(with_a_fake=False):
    name = "with_a_fake" if with_a_fake else "plain"
    library = importlib.import_module("torch.library").Library(f"compat_{name}", "DEF")
    library.define("doubled(Tensor x) -> Tensor")
    library.impl("doubled", doubled, "CPU")
    operator = getattr(torch.ops, f"compat_{name}").doubled
    if with_a_fake:
        torch.library.impl_abstract(f"compat_{name}::doubled", lambda x: torch.empty_like(x))
        return operator(torch.ones(3, device="meta")).shape == (3,)
    return operator(torch.ones(1)).item() == 2


def factors(first, second):
    return close(first @ second, matrix())


def cholesky():
    lower = torch.linalg.cholesky(matrix())
    return lower[0, 1] == 0 and factors(lower, lower.t())


SUMS = [[4.0], [5.0]]  # of matrix() times [1, 2]
# By the first name of each row, with its keyword.
PROBES = {
    "torch.compile": lambda: doubled(torch.ones(1)).item() == 2,
    "torch.compiler.disable": lambda: dynamo().disable(doubled)(2) == 4,
    "torch.compiler.is_compiling": is_compiling,
    "torch.jit.script": lambda: doubled(torch.ones(1)).item() == 2,
    "torch.jit.trace": lambda: runs(exported()),
    "torch.jit.save": saved_and_loaded,
    "torch.jit.load": saved_and_loaded,
    "torch.amp.GradScaler": lambda: torch.cuda.amp.GradScaler(enabled=False).get_scale() == 1,
    "torch.amp.custom_fwd": custom_function,
    "torch.amp.custom_bwd": custom_function,
    "torch.nn.functional.scaled_dot_product_attention": attention_by_hand,
    "torch.nn.functional.scaled_dot_product_attention scale": attention_with_a_scale,
    "torch.nn.attention.sdpa_kernel": only_the_math_kernel,
    "torch.nn.RMSNorm": rms_norm,
    "torch.nn.LayerNorm bias": layer_norm_without_bias,
    "torch.nn.Module().named_parameters remove_duplicate": tied_weights_twice,
    "torch.nn.Module().load_state_dict assign": assigned,
    "torch.dtype().itemsize": lambda: torch.empty(0, dtype=torch.int16).element_size() == 2,
    "torch.Tensor().untyped_storage": lambda: matrix()[0].storage().size() == 4,
    "torch.optim.lr_scheduler.LRScheduler": scheduler,
    "torch.get_default_device": lambda: torch.empty(0).device.type == "cpu",
    "torch.get_device_module": lambda: getattr(torch, torch.device("cuda:1").type) is torch.cuda,
    "torch.xpu.is_available": lambda: (hasattr(torch, "xpu") and torch.xpu.is_available()) is False,
    "torch.xpu.device_count": lambda: (
        (torch.xpu.device_count() if hasattr(torch, "xpu") else 0) == 0
    ),
    "torch.accelerator.is_available": lambda: (
        torch.cuda.is_available() == bool(torch.cuda.device_count())
    ),
    "torch.library.register_fake": lambda: custom_operator(with_a_fake=True),
    "torch.library.custom_op": custom_operator,
    "torch.symeig": lambda: close(torch.linalg.eigh(matrix().triu(), UPLO="U")[0], [1, 3]),
    "torch.eig": lambda: close(torch.linalg.eig(matrix())[0].real.sort()[0], [1, 3]),
    "torch.solve": lambda: close(torch.linalg.solve(matrix(), torch.tensor(SUMS)), [[1], [2]]),
    "torch.lstsq": lambda: close(
        torch.linalg.lstsq(matrix(), torch.tensor(SUMS)).solution, [[1], [2]]
    ),
    "torch.matrix_rank": lambda: torch.linalg.matrix_rank(torch.ones(2, 2)).item() == 1,
    "torch.qr": lambda: factors(*torch.linalg.qr(matrix())),
    "torch.cholesky": cholesky,
    "torch._six.inf": lambda: getattr(getattr(torch, "_six", None), "inf", math.inf) == math.inf,
    "torch._six.string_classes": lambda: isinstance(
        "", getattr(getattr(torch, "_six", None), "string_classes", (str, bytes))
    ),
}


def key_of(row):
    return f"{row.names[0]} {row.keyword}".strip()


@pytest.mark.slow
@pytest.mark.parametrize("row", replacements(), ids=key_of)
def test_a_replacement_works_where_it_is_advised(row):
    if row.needs and MINOR not in history(named(row.needs)).present.minors():
        pytest.skip(f"torch {MINOR} lacks {row.needs}")
    with quietly():
        assert PROBES[key_of(row)]()


@pytest.mark.parametrize("row", replacements(), ids=key_of)
def test_a_row_names_what_some_release_has(row):
    assert all(history(named(name)).present for name in filter(None, [*row.names, row.needs]))
