"""Copies to a GPU for which the host does not wait."""

import torch
from torch import Tensor


def sent(tensor: Tensor, device: torch.device | str) -> Tensor:
    """`tensor` on `device`. The copy remembers it for `on_host`, so it must stay as it is."""
    device = torch.device(device)
    if device.type == "cpu" or not tensor.is_cpu:
        return tensor.to(device)
    source = tensor.pin_memory() if device.type == "cuda" else tensor
    return remembering(source.to(device, non_blocking=True), tensor)


def sent_together(parts: list[Tensor], device: torch.device | str) -> list[Tensor]:
    """Vectors of one type, in one copy."""
    if torch.device(device).type == "cpu" or not parts[0].is_cpu:
        return [part.to(device) for part in parts]
    moved = sent(torch.cat(parts), device).split([part.shape[0] for part in parts])
    return list(map(remembering, moved, parts))


def on_host(tensor: Tensor) -> Tensor:
    """The host waits for this only if `tensor` was not `sent`, or has changed since."""
    original, version = getattr(tensor, "_original", (tensor, None))
    if version != _version(tensor):
        return tensor.cpu()
    return original.to(tensor.dtype).view(tensor.shape)


def remembering(copy: Tensor, original: Tensor) -> Tensor:
    """:param original: the same values on the host, in any type and shape."""
    if not copy.is_cpu:
        vars(copy)["_original"] = original, _version(copy)
    return copy


def _version(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version
