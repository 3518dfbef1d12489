"""onnxruntime's exceptions. Each is also an `indwell.Error`, with its code."""

from indwell._errors import Error

# The C interface's numbers, where they are acted on.
UNKNOWN_OPTION, OUT_OF_MEMORY, OVERLAP, SHAPE_MISMATCH = 4, 30, 34, 44
# A library, the driver or the GPU is missing or at fault, so that the next provider may do better.
PROVIDER_FAULTS = (10, 11, 12, 14)


class Fail(Error): ...


class InvalidArgument(Error): ...


class NoSuchFile(Error): ...


class NoModel(Error): ...


class NotFound(Error): ...


class EngineError(Error): ...


class RuntimeException(Error): ...


class InvalidProtobuf(Error): ...


class InvalidGraph(Error): ...


class ModelLoaded(Error): ...


class ModelLoadCanceled(Error): ...


class ModelRequiresCompilation(Error): ...


class NotImplemented(Error): ...


class EPFail(Error): ...


class DeviceReset(Error): ...


class MissingInput(InvalidArgument, ValueError):
    """onnxruntime raises a plain ValueError for this."""


_CODES: dict[type[Error], tuple[int, ...]] = {
    InvalidArgument: (1, UNKNOWN_OPTION, 13, 31, 32, 33, OVERLAP, 40, 41, 43, SHAPE_MISMATCH),
    NotImplemented: (2,),
    EPFail: PROVIDER_FAULTS,
    DeviceReset: (15,),
    NoSuchFile: (20,),
    RuntimeException: (OUT_OF_MEMORY,),
    MissingInput: (42,),
}
_KINDS = {code: kind for kind, codes in _CODES.items() for code in codes}
_INVALID_MODEL = 22


def translated(error: Error) -> Error:
    """The same failure, as the class that a program written for onnxruntime catches."""
    if type(error) is not Error:
        return error
    kind = _KINDS.get(error.code, Fail)
    if error.code == _INVALID_MODEL:
        # One code stands for a file that holds no model, and for a model that makes no sense.
        kind = InvalidGraph if "could not load" in str(error) else InvalidProtobuf
    return kind(str(error), error.code, error.bytes_needed, error.bytes_held)
