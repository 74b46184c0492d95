"""The hard cases, beside other libraries. Every answer comes from running the library named."""

import math
import warnings
from unittest import mock

import torch
from accelerate.utils import compute_module_sizes, is_torch_version
from accelerate.utils.versions import parse
from huggingface_hub import get_torch_storage_size, split_torch_state_dict_into_shards
from lightning_utilities.core.imports import compare_version

import compat
from compat.testing import override_version


def show(case, expected, answers):
    print(f"\n{case}: {expected}")
    for who, ask in answers.items():
        try:
            answer = ask()
            verdict = "right" if math.isclose(answer, expected, rel_tol=1e-6) else "WRONG"
        except Exception as error:
            answer, verdict = type(error).__name__, "FAILS"
        print(f"  {who:24} {verdict}  {answer}")


def sizes(case, expected, tensor):
    holder = torch.nn.Module()
    holder.register_buffer("value", tensor)
    answers = {
        "compat": lambda: compat.byte_size(tensor),
        "numel * element_size": lambda: tensor.numel() * tensor.element_size(),
        "accelerate": lambda: compute_module_sizes(holder)[""],
        "huggingface_hub": lambda: get_torch_storage_size(tensor),
    }
    show(f"bytes of {case}", expected, answers)


def tied_weights():
    model = torch.nn.Sequential(torch.nn.Embedding(10, 10), torch.nn.Linear(10, 10, bias=False))
    model[1].weight = model[0].weight
    state = model.state_dict()
    answers = {
        "compat": lambda: compat.total_bytes(state),
        "numel * element_size": lambda: sum(t.numel() * t.element_size() for t in state.values()),
        "accelerate": lambda: compute_module_sizes(model)[""],
        "huggingface_hub": lambda: split_torch_state_dict_into_shards(state).metadata["total_size"],
    }
    show("bytes of two layers with one tied 10x10 weight", 400, answers)


def gates(text):
    """Each library is shown the version string in the place where it looks for one."""
    answers = {
        "compat": lambda: compat.at_least("torch", "2.1"),
        "torch.__version__ >=": lambda: torch.torch_version.TorchVersion(text) >= "2.1",
        "accelerate": lambda: is_torch_version(">=", "2.1"),
        "lightning-utilities": lambda: compare_version("torch", lambda a, b: a >= b, "2.1"),
    }
    in_accelerate = mock.patch("accelerate.utils.versions.torch_version", parse(text))
    with override_version("torch", text), mock.patch("torch.__version__", text), in_accelerate:
        print(f"\n{text} passes a gate on 2.1, by each one's policy:")
        for who, ask in answers.items():
            print(f"  {who:24} {ask()}")


def norms(case, expected, grad):
    answers = {
        "compat": lambda: compat.get_total_norm(grad).item(),
        "torch": lambda: torch.nn.utils.get_total_norm(grad).item(),
    }
    show(f"norm of {case}", expected, answers)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sizes("100 bools", 100, torch.ones(100, dtype=torch.bool))
    sizes("100 quint4x2", 50, torch.quantize_per_tensor(torch.ones(100), 1.0, 0, torch.quint4x2))
    sizes("COO eye(100)", 2000, torch.eye(100).to_sparse())
    sizes("CSR eye(100)", 2008, torch.eye(100).to_sparse_csr())
    tied_weights()
    gates("2.1.0.dev20230905+cu121")
    gates("2.1.0a0+b5021ba")
    norms("float32 [3e19, 4e19]", 5e19, torch.tensor([3e19, 4e19]))
    norms("float16 [6e4, 6e4]", 6e4 * 2**0.5, torch.tensor([6e4, 6e4]).half())
    tenths = torch.full((50_000_000,), 0.1)
    norms("50 million float32 elements of 0.1", tenths[0].item() * 5e7**0.5, tenths)
