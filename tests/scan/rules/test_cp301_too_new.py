"""The facts are from each release's notes. test_real_releases.py has torch itself judge."""

from scanning import cases

# The code, its range, and how its one finding starts.
REPORTED = {
    "an attribute": (
        "torch.amp.custom_fwd",
        "torch>=2.1",
        "torch.amp.custom_fwd is new in 2.4, so this fails on torch 2.1 to 2.3: ",
    ),
    "an import, and not its later use": (
        """
        from torch.amp import custom_fwd as f
        f()
        """,
        "torch>=2.1",
        "torch.amp.custom_fwd is new",
    ),
    "through an alias": (
        """
        amp = torch.amp
        amp.custom_fwd.x
        """,
        "torch~=2.3.0",
        "torch.amp.custom_fwd is new in 2.4, so this fails on torch 2.3: ",
    ),
    "a module": (
        "import torch.distributed.device_mesh",
        "torch>=2.0",
        "torch.distributed.device_m",
    ),
    "a module whose name was a function's": (
        "torch.fft.fft(x)",
        "torch>=1.5",
        "torch.fft.fft is new in 1.8",
    ),
    "a class's attribute": (
        """
        import torch.distributed as dist
        dist.ReduceOp.AVG
        """,
        "torch>=1.8.0",
        "torch.distributed.ReduceOp.AVG is new in 1.11",
    ),
    "a property": ("torch.Tensor.itemsize", "torch>=2", "torch.Tensor.itemsize is new in 2.1"),
    "a keyword": (
        "torch.optim.SGD(p, lr=1, fused=True)",
        "torch>=2.1",
        "torch.optim.SGD(fused=) is new in 2.3",
    ),
    "a builtin's position": (
        "torch.is_autocast_enabled('cpu')",
        "torch>=2.1",
        "torch.is_autocast_enabled with 1 positional argument is new in 2.4",
    ),
    "a keyword in place of a required argument": (
        "torch.distributed.broadcast(x, group_src=0)",
        "torch>=2.4",
        "torch.distributed.broadcast(group_src=) is new in 2.6",
    ),
    "a setting that is read": (
        "torch.backends.cuda.matmul.fp32_precision",
        "torch>=2.1",
        "torch.backends.cuda.matmul.fp32_precision is new in 2.9",
    ),
    "onnxruntime's": (
        """
        import onnxruntime
        onnxruntime.OrtValue
        """,
        "onnxruntime-gpu>=1.4",
        "onnxruntime.OrtValue is new in 1.6",
    ),
}
SILENT = {
    "inside the range": ("torch.amp.custom_fwd", "torch>=2.4"),
    "no lower bound": ("torch.amp.custom_fwd", "torch<2.10"),
    "the other framework's range": ("torch.amp.custom_fwd", "onnxruntime>=1.4"),
    "a vendor's names": ("torch.npu.is_available(), torch.version.cann", "torch>=2.1"),
    "an operator that no release has": ("torch.ops.aten.made_up", "torch>=2.1"),
    "another namespace of operators": ("torch.ops.mkldnn._nbytes", "torch>=2.1"),
    "a keyword that no release has": ("torch.ones(1, made_up=1)", "torch>=2.1"),
    "a module that a function hides": (
        "from torch.export.unflatten import UnflattenedModule",
        "torch>=2.4",
    ),
    "a name that the file supplies": (
        """
        torch.compile = lambda f: f
        torch.compile(g)
        """,
        "torch>=1.13",
    ),
    "a name that another file supplies": (
        """
        import patches
        torch.compile(g)
        # file: patches.py
        import torch
        torch.compile = lambda f: f
        """,
        "torch>=1.13",
    ),
}


@cases(REPORTED)
def test_reported(findings, case):
    code, spec, start = case
    [found] = findings(code, requires=spec)
    assert found.startswith(f"CP301 {start}")


@cases(SILENT)
def test_silent(findings, case):
    code, spec = case
    assert findings(code, requires=spec) == []


def test_each_name_of_one_import(findings):
    first, second = findings("from torch.amp import autocast, custom_fwd, GradScaler")
    assert "custom_fwd is new in 2.4" in first and "GradScaler is new in 2.3" in second
