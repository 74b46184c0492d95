"""One layer, for every torch from 2.1. Without its guard, the scan reports CP301."""

import torch


def rms_norm(x):
    if hasattr(torch.nn.functional, "rms_norm"):
        return torch.nn.functional.rms_norm(x, x.shape[-1:], eps=1e-6)
    return x * (x.pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt()
