"""How many public reports of "it broke on another torch" the scan finds, and how many mypy finds.

    python public_reports.py [PYTHON...]

Each report is rebuilt as a few lines, with a range that allows the release that failed. For mypy's
column, give the Python of an environment for each release in REPORTS. mypy counts if it has any
error in those lines, on a release where they fail.
"""

import json
import subprocess
import sys
import tempfile
import textwrap
from collections import Counter
from pathlib import Path

HEADER = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n"
DDP = "class Parallel(nn.parallel.DistributedDataParallel):\n    def step(self): "
# By kind: the report on GitHub, a release that it fails on, and the code.
REPORTS = {
    "A module or a function": [
        ("huggingface/transformers#38639", "2.4", "from torch.distributed.tensor import DTensor"),
        (
            "meta-pytorch/torchtune#1259",
            "2.0",
            "from torch.utils._python_dispatch import return_and_correct_aliasing",
        ),
        ("mehta-lab/VisCy#174", "2.0", "torch.amp.custom_fwd(device_type='cuda')"),
        ("Comfy-Org/ComfyUI#7234", "2.0", "torch.library.custom_op('a::b', mutates_args=())"),
        ("ethnhe/FFB6D#103", "1.8", "torch.library.Library('a', 'DEF')"),
        ("microsoft/torchscale#92", "2.0", "from torch._six import inf"),
        ("jiangtaoxie/SoT#3", "2.0", "from torch._six import container_abcs"),
        ("ermongroup/ddim#39", "2.0", "def f(root): isinstance(root, torch._six.string_classes)"),
        ("zh217/torch-dct#26", "1.8", "def f(v): torch.rfft(v, 1, onesided=False)"),
        ("jonkhler/s2cnn#61", "1.1", "def f(x): torch.fft.fft(x)"),
        ("zhengchen1999/DAT#73", "1.8", "torch.fx.wrap('f')"),
    ],
    "A method or an attribute": [
        ("harritaylor/torchvggish#15", "1.1", "def f(x): torch.as_tensor(x).T"),
        ("ultralytics/yolov5#336", "1.1", "def f(xy, g): ((xy % 1.0 < g) & (xy > 1.0)).T"),
        ("cornellius-gp/gpytorch#1254", "1.1", "def f(left_vecs): left_vecs.ndim == 1"),
        ("ssssshwan/TLDR#5", "1.8", "def f(x):\n    u, e, v = torch.linalg.svd(x)\n    v.mH"),
        (
            "castorini/docTTTTTquery#16",
            "1.1",
            "def f(ids, end): ids.new(2).fill_(1).mul(end.long()).bool()",
        ),
        ("open-mmlab/mmcv#1629", "2.0", f"{DDP}self._sync_params()"),
        ("TonyHongtaoWu/RainMamba#6", "2.4", f"{DDP}self._use_replicated_tensor_module"),
        (
            "JongMokKim/mix-unmix#5",
            "2.0",
            """
            class Trainer:
                def __init__(self, model):
                    self.model = nn.parallel.DistributedDataParallel(model)
                def resume(self):
                    self.model._sync_params_and_buffers()
            """,
        ),
    ],
    "An argument": [
        ("pytorch/pytorch#43203", "1.1", "def f(x, g): F.grid_sample(x, g, align_corners=True)"),
        (
            "QwenLM/Qwen-Image#65",
            "2.4",
            "def f(q): F.scaled_dot_product_attention(q, q, q, enable_gqa=False)",
        ),
        (
            "weigertlab/spotiflow#30",
            "2.9",
            "def f(optimizer): torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, verbose=True)",
        ),
        (
            "MIC-DKFZ/Skeleton-Recall#5",
            "2.9",
            """
            class Poly(torch.optim.lr_scheduler._LRScheduler):
                def __init__(self, optimizer):
                    super().__init__(optimizer, -1, False)
            """,
        ),
        ("kornia/kornia#4043", "2.0", "def f(x: torch.Tensor): x.any(dim=(-2, -1))"),
    ],
    "What torch passes to the project's code": [
        (
            "idiap/nvib#1",
            "2.0",
            """
            class Layer(nn.Module):
                def forward(self, src, src_mask=None, src_key_padding_mask=None): ...
            nn.TransformerEncoder(Layer(), 2)
            """,
        ),
        (
            "gwinndr/MusicTransformer-Pytorch#21",
            "2.4",
            """
            class NoDecoder(nn.Module):
                def forward(self, tgt, memory, tgt_mask, memory_mask): ...
            nn.Transformer(custom_decoder=NoDecoder())
            """,
        ),
        (
            "huggingface/pytorch-image-models#1724",
            "2.0",
            "import argparse\nargparse.ArgumentParser().add_argument('--local_rank')",
        ),
    ],
    "A changed meaning": [
        ("tencent-ailab/SongGeneration#63", "2.9", "def f(path): torch.load(path)"),
        ("prophesier/diff-svc#180", "2.0", "def f(y): torch.stft(y, 1024, onesided=True)"),
        (
            "pyro-ppl/pyro#3207",
            "2.0",
            "def f(kind): issubclass(kind, torch.optim.lr_scheduler._LRScheduler)",
        ),
        ("openai/DALL-E#75", "2.0", "import pickle\ndef f(file, x): pickle.load(file)(x)"),
    ],
}


def printed(folder, *command):
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


def is_found(folder, name, release):
    """Whether the scan has a fault for a range that reaches the release from either side."""
    scan = [sys.executable, "-m", "compat", "scan", name, "--format", "json", "--requires"]
    ranges = [f"torch>={release},<={release}.9", f"torch>=1.0,<={release}.9"]
    results = [json.loads(printed(folder, *scan, each))["findings"] for each in ranges]
    return bool(results[0]) or any(each["code"] == "CP304" for each in results[1])


def mypy_errors(folder, python):
    """The release in an environment, and what mypy says there."""
    version = printed(folder, python, "-c", "import torch; print(torch.__version__)")
    options = ["--check-untyped-defs", "--cache-dir=/dev/null", "--python-executable", python]
    return ".".join(version.split(".")[:2]), printed(folder, "mypy", *options, ".")


def main(pythons):
    rows = [(kind, *row) for kind, reports in REPORTS.items() for row in reports]
    totals = {column: Counter() for column in ("reports", "scan", "mypy")}
    with tempfile.TemporaryDirectory() as folder:
        for number, (*_, code) in enumerate(rows):
            Path(folder, f"report{number}.py").write_text(HEADER + textwrap.dedent(code))
        errors = dict(mypy_errors(folder, python) for python in pythons)
        for number, (kind, report, release, _) in enumerate(rows):
            name = f"report{number}.py"
            found = [True, is_found(folder, name, release), f"{name}:" in errors.get(release, "")]
            print(f"{report}: scan {found[1]}, mypy {found[2]}")
            for total, counts in zip(totals.values(), found):
                total.update({kind: counts, "All": counts})
    for kind in [*REPORTS, "All"]:
        print(kind, *(f"{column} {total[kind]}" for column, total in totals.items()), sep=", ")


if __name__ == "__main__":
    main(sys.argv[1:])
