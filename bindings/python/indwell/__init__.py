"""Runs ONNX models inside applications that own the GPU."""

from indwell import _core
from indwell._core import Event, Report, State
from indwell._device import Device, Stream
from indwell._errors import Error
from indwell._libraries import configure, diagnose
from indwell._session import Outputs, Port, Session
from indwell._tensor import Tensor
from indwell.compat import InferenceSession

__version__ = _core.version()
__all__ = [
    "Device",
    "Error",
    "Event",
    "InferenceSession",
    "Outputs",
    "Port",
    "Report",
    "Session",
    "State",
    "Stream",
    "Tensor",
    "configure",
    "diagnose",
]
