"""The steps of each public call: collect, check, run the collectives, raise, and then change."""

from __future__ import annotations

from typing import Any, Callable, TypeVar

from .._backends.torch import has, torch
from .._backends.torch.tracing import eager_on_old_compilers
from .._core.annotations import Device, DTensor, Tensor
from .._core.rounding import INF
from .._errors import CompatRuntimeError
from .._scalars.reading import read_flag
from . import arguments, devices, dtensors, gradients, groups, mistakes, ranks, scaling
from .errors import DeferredError
from .gradients import Gradients
from .inputs import Inputs, MeshTensor, collect
from .norms import local_norm
from .powers import combined

_Result = TypeVar("_Result")


def run(step: Callable[..., _Result], *given: object, **options: object) -> _Result:
    return eager_on_old_compilers(_without_grad, has.compiled_clipping)(step, given, options)


def _without_grad(step: Callable[..., _Result], given: Any, options: Any) -> _Result:
    with torch.no_grad():
        return step(*given, **options)


def clip(
    given: object,
    max_norm: object,
    norm_type: object = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
    group: object = None,
    dtype: object = None,
    loss_scale: object = None,
    total_norm: object = None,
    of_gradients: bool = False,
) -> Tensor:
    """Every call but `clip_grad_value_`. With an infinite `max_norm` it only measures."""
    errors = DeferredError()
    inputs = collect(given, group, errors, of_gradients=of_gradients)
    limit = errors.attempt(arguments.read_max_norm, max_norm)
    p = errors.attempt(arguments.read_order, norm_type) or 2.0
    must_be_finite = errors.attempt(read_flag, error_if_nonfinite, "error_if_nonfinite")
    scale = errors.attempt(arguments.read_loss_scale, loss_scale)
    result_type = errors.attempt(arguments.read_result_type, dtype)
    only_measures = scale is None and isinstance(limit, float) and limit == INF
    if not only_measures:
        for each in inputs.on_meshes:
            errors.attempt(dtensors.check_scalable, each.dtensor)
    checked = errors.attempt(_checked, inputs)

    device = errors.attempt(_first_device, inputs.local + [m.dtensor for m in inputs.on_meshes])
    if total_norm is None:
        norm = _total_norm(inputs, p, foreach, device, errors)
    else:
        norm = arguments.read_total_norm(total_norm, device or torch.device("cpu"))
    errors.raise_if_any()
    assert limit is not None and checked is not None  # or there was an error to raise
    mistakes.warn(inputs, of_gradients, needs_group=total_norm is None and not only_measures)

    if scale is not None:
        norm = norm / devices.moved_to(norm.device, scale)
    if isinstance(limit, torch.Tensor):
        norm = norm.masked_fill(limit.isnan().to(norm.device), float("nan"))
    result = norm.to(result_type or norm.dtype)
    if must_be_finite:
        _check_finite(result, p)
    scaling.scale(checked, scaling.Coefficient(limit, norm, scale), foreach)
    return result


def clamp(parameters: object, clip_value: object, foreach: bool | None) -> None:
    errors = DeferredError()
    inputs = collect(parameters, None, errors, of_gradients=True)
    limit = errors.attempt(arguments.read_limit, clip_value, "clip_value")
    checked = errors.attempt(_checked, inputs)
    partial = [each for each in inputs.on_meshes if dtensors.is_partial(each.dtensor)]
    if partial:
        _replace_partial(partial, errors)
        replaced = collect(inputs.listed, None, errors, of_gradients=True)
        checked = errors.attempt(_checked, replaced)
    errors.raise_if_any()
    assert limit is not None and checked is not None  # or there was an error to raise
    mistakes.warn(inputs, of_gradients=True)
    scaling.clamp(checked, limit, foreach)


def _checked(inputs: Inputs) -> Gradients:
    shards = [dtensors.local_part(each.dtensor) for each in inputs.on_meshes]
    return gradients.checked(inputs.local + shards)


def _first_device(tensors: list[Tensor]) -> Device | None:
    return tensors[0].device if tensors else None


def _total_norm(
    inputs: Inputs, p: float, foreach: bool | None, device: Device | None, errors: DeferredError
) -> Tensor:
    for each in inputs.on_meshes:
        dtensor = _reduced(each.dtensor, errors)
        if dtensors.is_first_replica(dtensor):
            each.spread.tensors.append(dtensors.local_part(dtensor))
    for level in inputs.root.levels():
        for spread in level:
            if spread.tensors and errors.error is None:
                norm = errors.attempt(local_norm, spread.tensors, p, foreach)
                if norm is not None:
                    spread.norms.append(norm)

    # A rank with no gradients still has its parameters to say which accelerator is its own.
    home = device or errors.attempt(_first_device, inputs.listed)
    flag = ranks.reduce(inputs.root, p, home, errors.error is not None)
    errors.raise_if_any()
    if flag is None:
        return combined(inputs.root.norms, p, device or torch.device("cpu"))
    _raise_if_a_peer_refused(flag)
    device = device or flag.device
    return combined(inputs.root.norms, p, device) + devices.moved_to(device, flag)


def _reduced(dtensor: DTensor, errors: DeferredError) -> DTensor:
    """A rank that cannot read its part of a pending sum joins with zeros, and refuses later."""
    if not dtensors.is_partial(dtensor):
        return dtensor
    if errors.attempt(gradients.checked, [dtensors.local_part(dtensor)]) is None:
        dtensor = dtensors.zeros_like(dtensor)
    return dtensors.reduced(dtensor)


def _replace_partial(partial: list[MeshTensor], errors: DeferredError) -> None:
    """Replace each partial gradient by its reduced form, on every rank of its mesh or on none."""
    sums = [_reduced(each.dtensor, errors) for each in partial]
    meshes = ranks.Spread(groups.ALONE, [])
    for each in partial:
        meshes.on_mesh_of(each.dtensor)
    flag = ranks.reduce(meshes, 1.0, partial[0].dtensor.device, errors.error is not None)
    if flag is None or devices.is_host(flag):
        errors.raise_if_any()
        _raise_if_a_peer_refused(flag)
    else:
        # Reading the flag would sync. So all ranks go on, and a refusal leaves them NaN.
        for dtensor in sums:
            local = dtensors.local_part(dtensor)
            local.add_(devices.moved_to(local.device, flag))
    for each, dtensor in zip(partial, sums):
        each.owner.grad = dtensor


def _raise_if_a_peer_refused(flag: Tensor | None) -> None:
    if flag is not None and devices.is_host(flag) and flag.item() != 0:
        raise CompatRuntimeError("another rank refused its input, so nothing was clipped")


def _check_finite(norm: Tensor, p: float) -> None:
    if not norm.item() < INF:
        # torch's own words, which callers match on.
        raise CompatRuntimeError(
            f"The total norm of order {p} for gradients from `parameters` is non-finite, so it "
            "cannot be clipped. To disable this error and scale the gradients by the non-finite "
            "norm anyway, set `error_if_nonfinite=False`"
        )
