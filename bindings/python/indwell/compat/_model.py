"""What a model declares, in onnxruntime's words."""

import mmap
from dataclasses import dataclass, field

from indwell import _arrays
from indwell._session import Port, Session
from indwell.compat._wire import Message

# The fields of onnx.proto.
MODEL_IR_VERSION, MODEL_GRAPH = 1, 7
GRAPH_NODE, GRAPH_INITIALIZER, GRAPH_DOC, GRAPH_INPUT, GRAPH_OUTPUT = 1, 5, 10, 11, 12
TENSOR_DIMS, TENSOR_TYPE, TENSOR_NAME, TENSOR_RAW, TENSOR_EXTERNAL, TENSOR_LOCATION = 1, 2, 8, 9, 13, 14
INFO_NAME, INFO_TYPE = 1, 2
TYPE_TENSOR, TYPE_SEQUENCE, TYPE_MAP, TYPE_OPTIONAL = 1, 4, 5, 9
ELEMENT, MAP_VALUE, SHAPE = 1, 2, 2
SHAPE_DIM, DIM_VALUE, DIM_NAME, DIM_DENOTATION = 1, 1, 2, 3

# ONNX's names, where NumPy's differ by more than an underscore.
_SPELLINGS = {
    "float32": "float",
    "float64": "double",
    "object": "string",
    "float4_e2m1fn": "float4e2m1",
    "float8_e8m0fnu": "float8e8m0",
}
_ELEMENT_NAMES = {
    number: _SPELLINGS.get(str(dtype), str(dtype).replace("_", "")) for number, dtype in _arrays.DTYPES.items()
}
# Before this, every weight had to be listed as an input.
_FIRST_IR_WITH_OVERRIDES = 4


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def tensor_type_name(element: int) -> str:
    return f"tensor({_ELEMENT_NAMES.get(element, 'undefined')})"


def _type_name(declared: Message) -> str:
    if TYPE_SEQUENCE in declared:
        return f"seq({_type_name(declared.child(TYPE_SEQUENCE).child(ELEMENT))})"
    if TYPE_OPTIONAL in declared:
        return f"optional({_type_name(declared.child(TYPE_OPTIONAL).child(ELEMENT))})"
    if TYPE_MAP in declared:
        entries = declared.child(TYPE_MAP)
        return f"map({_ELEMENT_NAMES.get(entries.integer(ELEMENT))},{_type_name(entries.child(MAP_VALUE))})"
    return tensor_type_name(declared.child(TYPE_TENSOR).integer(ELEMENT))


def _declared(info: Message) -> NodeArg:
    declared = info.child(INFO_TYPE)
    present = declared.child(TYPE_OPTIONAL).child(ELEMENT) if TYPE_OPTIONAL in declared else declared
    dimensions = present.child(TYPE_TENSOR).child(SHAPE).each(SHAPE_DIM)
    shape = [each.integer(DIM_VALUE) if DIM_VALUE in each else each.text(DIM_NAME) or None for each in dimensions]
    return NodeArg(info.text(INFO_NAME), _type_name(declared), shape)


def open_model(source: str | bytes) -> Message | None:
    """None for the .ort format, and for what is no model, which the library explains when it loads it."""
    try:
        if isinstance(source, str):
            with open(source, "rb") as file:
                data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        else:
            data = memoryview(source)
        model = Message(data)
        return model if bytes(data[4:8]) != b"ORTM" and MODEL_GRAPH in model else None
    except (OSError, ValueError):
        return None


@dataclass
class Signature:
    inputs: list[NodeArg]
    outputs: list[NodeArg]
    metadata: ModelMetadata
    overridable: list[NodeArg] = field(default_factory=list)


def read_signature(session: Session, model: Message | None) -> Signature:
    """The library knows most of it. The file has the rest: nested types, and the weights that are inputs."""
    graph = model.child(MODEL_GRAPH) if model else Message()

    def describe(port: Port, side: int) -> NodeArg:
        if port.kind != "tensor":
            for info in graph.each(side):
                if info.text(INFO_NAME) == port.name and INFO_TYPE in info:
                    return _declared(info)
        element = tensor_type_name(0 if port.dtype is None else _arrays.type_number(port.dtype))
        wrapped = {"tensor": "{}", "sequence": "seq({})", "optional": "optional({})", "map": "map({})"}[port.kind]
        return NodeArg(port.name, wrapped.format(element), list(port.shape or ()))

    about = session.describe()
    signature = Signature(
        [describe(port, GRAPH_INPUT) for port in session.inputs],
        [describe(port, GRAPH_OUTPUT) for port in session.outputs],
        ModelMetadata(
            **{key: about[key] for key in ("graph_name", "domain", "description", "version")},
            producer_name=about["producer"],
            graph_description=graph.text(GRAPH_DOC),
            custom_metadata_map=about["metadata"],
        ),
    )
    if model and model.integer(MODEL_IR_VERSION) >= _FIRST_IR_WITH_OVERRIDES:
        asked_for = {port.name for port in session.inputs}
        signature.overridable = [
            _declared(info) for info in graph.each(GRAPH_INPUT) if info.text(INFO_NAME) not in asked_for
        ]
    return signature
