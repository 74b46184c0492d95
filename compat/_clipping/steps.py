"""The steps of each public call: collect, check, run the collectives, raise, and then change."""

from __future__ import annotations

from typing import Callable, NamedTuple, SupportsFloat, TypeVar

from .._backends.torch import has, torch
from .._backends.torch.tracing import eager_on_old_compilers, is_compiling
from .._core.annotations import Device, DTensor, Group, Module, NormType, Tensor, TorchDType
from .._core.rounding import INF
from .._errors import CompatRuntimeError
from .._scalars.reading import read_flag
from .._versions.gates import constant_when_compiled
from . import arguments, devices, dtensors, gradients, groups, mistakes, ranks, scaling
from .errors import DeferredError
from .gradients import Gradients
from .inputs import Inputs, MeshTensor, collect_gradients, collect_tensors
from .norms import local_norm
from .powers import combined

_Call = TypeVar("_Call", "Clip", "Clamp")
_Result = TypeVar("_Result")


class Clip(NamedTuple):
    """The arguments of any public call but `clip_grad_value_`, as the caller gave them.

    No field has a default, since the compiler of torch 2.0 crashes on one that is left out.
    """

    given: object
    of_gradients: bool  # whether `given` holds parameters, and not the tensors themselves
    max_norm: SupportsFloat  # infinity only measures
    foreach: bool | None
    norm_type: NormType
    error_if_nonfinite: bool
    group: Group
    dtype: TorchDType | None
    loss_scale: SupportsFloat | None
    total_norm: SupportsFloat | None


class Clamp(NamedTuple):
    """The arguments of `clip_grad_value_`."""

    given: object
    clip_value: SupportsFloat
    foreach: bool | None


def run(step: Callable[[_Call], _Result], call: _Call) -> _Result:
    """Run `clip` or `clamp` without autograd, and outside a compiler that cannot cope."""
    copes = has.compiled_clipping
    if copes and is_compiling() and isinstance(call.given, torch.nn.Module):
        copes = not _has_a_misshapen_gradient(call.given)
    return eager_on_old_compilers(_without_grad, copes)(step, call)


@constant_when_compiled
def _has_a_misshapen_gradient(module: Module) -> bool:
    """FSDP leaves one under no_sync(). It crashes the compiler, which would hide our refusal."""
    weights = groups.real(module).parameters()
    return any(weight.grad is not None and weight.grad.shape != weight.shape for weight in weights)


def _without_grad(step: Callable[[_Call], _Result], call: _Call) -> _Result:
    with torch.no_grad():
        return step(call)


def clip(call: Clip) -> Tensor:
    """Measure the tensors, scale them if they are over the limit, and give their norm."""
    errors = DeferredError()
    foreach, total_norm = call.foreach, call.total_norm
    limit = errors.attempt(arguments.read_max_norm, call.max_norm)
    p = errors.attempt(arguments.read_order, call.norm_type) or 2.0
    if call.of_gradients:
        takes_norm, allowed = total_norm is None, _allowed_2_norm(limit, p)
        inputs = collect_gradients(
            call.given, call.group, errors, takes_norm=takes_norm, allowed_norm=allowed
        )
        errors.attempt(mistakes.check_none_is_missed, inputs)
    else:
        inputs = collect_tensors(call.given, call.group, errors)
    must_be_finite = errors.attempt(read_flag, call.error_if_nonfinite, "error_if_nonfinite")
    scale = errors.attempt(arguments.read_loss_scale, call.loss_scale)
    result_type = errors.attempt(arguments.read_result_type, call.dtype)
    only_measures = scale is None and isinstance(limit, float) and limit == INF
    if not only_measures:
        for found in inputs.on_meshes:
            errors.attempt(dtensors.check_scalable, found.dtensor)
    checked = errors.attempt(_checked, inputs)

    device = errors.attempt(_first_device, inputs.local + [m.dtensor for m in inputs.on_meshes])
    if total_norm is None:
        norm = _total_norm(inputs, p, foreach, device, errors)
    else:
        norm = arguments.read_total_norm(total_norm, device or torch.device("cpu"))
    errors.raise_if_any()
    assert limit is not None and checked is not None  # or there was an error to raise

    if scale is not None:
        norm = norm / devices.moved_to(norm.device, scale)
    if isinstance(limit, torch.Tensor):
        norm = norm.masked_fill(limit.isnan().to(norm.device), float("nan"))
    result = norm.to(result_type or norm.dtype)
    if must_be_finite:
        _check_finite(result, p)
    scaling.scale(checked, scaling.Coefficient(limit, norm, scale), foreach)
    _tell_trainers(inputs)
    return result


def _allowed_2_norm(limit: float | Tensor | None, p: float) -> float:
    """The largest 2-norm that the call may let through, or 0 if it only measures."""
    if isinstance(limit, torch.Tensor):  # it is traced, and cannot be read
        return INF
    if limit is None or limit == INF:
        return 0.0
    return limit if p <= 2 else INF  # the 2-norm exceeds a norm of a higher order


def clamp(call: Clamp) -> None:
    """Clamp each gradient, after carrying out any sum that it still waits for."""
    errors = DeferredError()
    inputs = collect_gradients(call.given, None, errors, takes_norm=False, allowed_norm=0.0)
    errors.attempt(mistakes.check_none_is_missed, inputs)
    limit = errors.attempt(arguments.read_limit, call.clip_value, "clip_value")
    checked = errors.attempt(_checked, inputs)
    partial = [found for found in inputs.on_meshes if dtensors.is_partial(found.dtensor)]
    if partial:
        _replace_partial(partial, errors)
        replaced = collect_gradients(
            inputs.listed, None, errors, takes_norm=False, allowed_norm=0.0
        )
        checked = errors.attempt(_checked, replaced)
    errors.raise_if_any()
    assert limit is not None and checked is not None  # or there was an error to raise
    scaling.clamp(checked, limit, call.foreach)
    _tell_trainers(inputs)


def _tell_trainers(inputs: Inputs) -> None:
    for after_change in inputs.after_change:
        after_change()


def _checked(inputs: Inputs) -> Gradients:
    shards = [dtensors.local_part(found.dtensor) for found in inputs.on_meshes]
    return gradients.checked(inputs.local + shards)


def _first_device(tensors: list[Tensor]) -> Device | None:
    return tensors[0].device if tensors else None


def _total_norm(
    inputs: Inputs, p: float, foreach: bool | None, device: Device | None, errors: DeferredError
) -> Tensor:
    """The norm over all ranks. This runs every collective, and only then raises a kept error."""
    for found in inputs.on_meshes:
        dtensor = _reduced(found.dtensor, errors)
        if found.is_measured and dtensors.is_first_replica(dtensor):
            found.spread.tensors.append(dtensors.local_part(dtensor))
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
    sums = [_reduced(found.dtensor, errors) for found in partial]
    meshes = ranks.Spread(groups.ALONE, [])
    for found in partial:
        meshes.on_mesh_of(found.dtensor)
    flag = ranks.reduce(meshes, 1.0, partial[0].dtensor.device, errors.error is not None)
    if flag is None or devices.is_host(flag):
        errors.raise_if_any()
        _raise_if_a_peer_refused(flag)
    else:
        # Reading the flag would sync. So all ranks go on, and a refusal leaves them NaN.
        for dtensor in sums:
            local = dtensors.local_part(dtensor)
            local.add_(devices.moved_to(local.device, flag))
    for found, dtensor in zip(partial, sums):
        found.owner.grad = dtensor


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
