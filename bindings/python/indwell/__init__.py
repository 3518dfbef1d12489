"""Runs ONNX models inside applications that own the GPU."""

from indwell import _core
from indwell._core import Event, Report
from indwell._detections import Detections, detect
from indwell._device import Device, Stream
from indwell._errors import Error
from indwell._frames import Image
from indwell._graphics import ExternalMemory, Semaphore, Texture, find_device, handle_kinds, import_tensor
from indwell._images import (
    Crop,
    ImageOptions,
    Mapping,
    blend,
    boxes_to_tensor,
    crops_to_tensor,
    image_to_tensor,
    images_to_tensor,
    tensor_to_image,
)
from indwell._libraries import configure, diagnose
from indwell._reductions import Ranking, argmax, threshold, top_k
from indwell._session import Outputs, Port, Session, examine_model
from indwell._state import State
from indwell._tensor import Tensor
from indwell._tiles import Tiler, TilerInfo
from indwell.compat import InferenceSession

__version__ = _core.version()
__all__ = [
    "Crop",
    "Detections",
    "Device",
    "Error",
    "Event",
    "ExternalMemory",
    "Image",
    "ImageOptions",
    "InferenceSession",
    "Mapping",
    "Outputs",
    "Port",
    "Ranking",
    "Report",
    "Semaphore",
    "Session",
    "State",
    "Stream",
    "Tensor",
    "Texture",
    "Tiler",
    "TilerInfo",
    "argmax",
    "blend",
    "boxes_to_tensor",
    "configure",
    "crops_to_tensor",
    "detect",
    "diagnose",
    "examine_model",
    "find_device",
    "handle_kinds",
    "image_to_tensor",
    "images_to_tensor",
    "import_tensor",
    "tensor_to_image",
    "threshold",
    "top_k",
]
