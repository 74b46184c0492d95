"""onnxruntime feeds in the types that a model declares."""

from functools import lru_cache
from typing import Any, Callable, Dict, Mapping

from .._features.selection import load


def coerce_feeds(session: object, feeds: Mapping[str, object]) -> Dict[str, Any]:
    """A new dict of feeds in the types the model declares, ready for `session.run`.

    Takes arrays, scalars, lists, torch tensors and OrtValues. A value that is already right is not
    copied, unless it is a tensor on an accelerator, which comes to the host with a sync. Floats
    round to a narrower float; any other loss is an error that names the input and the value.

    torch refuses from then on to resize a tensor that is fed with no copy.

    >>> feeds = compat.coerce_feeds(session, {"x": [0.5, 2]})
    >>> session.run(None, feeds)
    [array([0.5, 2. ], dtype=float32)]
    """
    return _coercer()(session, feeds)


def bind_feeds(binding: object, session: object, feeds: Mapping[str, object]) -> None:
    """Bind feeds to an `IOBinding` by the rules of `coerce_feeds`.

    A right torch tensor is bound in place if the session runs on its device, and is otherwise
    copied to the host, with a sync. The call waits for torch's current stream on that device,
    unless the session was given that stream. Every buffer stays alive until its input is bound
    again or the binding is gone, but moving a bound tensor's storage, as `share_memory_()` does,
    frees its memory.

    >>> binding = session.io_binding()
    >>> compat.bind_feeds(binding, session, {"x": torch.tensor([0.5, 2.0])})
    >>> binding.bind_output("y")
    >>> session.run_with_iobinding(binding)
    >>> binding.copy_outputs_to_cpu()
    [array([0.5, 2. ], dtype=float32)]
    """
    load("onnxruntime")
    from .binding import bind_all

    bind_all(binding, session, feeds)


@lru_cache(maxsize=None)  # an import statement on each call would cost more than the call itself
def _coercer() -> Callable[[object, object], Dict[str, Any]]:
    load("onnxruntime")
    from .coercion import coerce_all

    return coerce_all
