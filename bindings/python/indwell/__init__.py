"""Runs ONNX models inside applications that own the GPU."""

from indwell import _core
from indwell._core import Event, Report, State
from indwell._device import Device, Stream
from indwell._errors import Error
from indwell._images import Crop, Image, ImageOptions, Mapping, crops_to_tensor, image_to_tensor, tensor_to_image
from indwell._libraries import configure, diagnose
from indwell._reductions import Ranking, argmax, threshold, top_k
from indwell._session import Outputs, Port, Session
from indwell._tensor import Tensor
from indwell.compat import InferenceSession

__version__ = _core.version()
__all__ = [
    "Crop",
    "Device",
    "Error",
    "Event",
    "Image",
    "ImageOptions",
    "InferenceSession",
    "Mapping",
    "Outputs",
    "Port",
    "Ranking",
    "Report",
    "Session",
    "State",
    "Stream",
    "Tensor",
    "argmax",
    "configure",
    "crops_to_tensor",
    "diagnose",
    "image_to_tensor",
    "tensor_to_image",
    "threshold",
    "top_k",
]
