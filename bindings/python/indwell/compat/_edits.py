"""The options that change the model itself. They are applied to its bytes, so they hold on every device."""

import struct
from collections.abc import Callable, Collection, Mapping
from typing import Any

from numpy.typing import NDArray

from indwell import _arrays
from indwell.compat import _model as onnx
from indwell.compat._errors import InvalidArgument
from indwell.compat._wire import Bytes, Message, bytes_field, fixed32_field, integer_field

_NODE_OPERATOR, _NODE_ATTRIBUTE = 4, 5
_ATTRIBUTE_NAME, _ATTRIBUTE_FLOAT, _ATTRIBUTE_TENSOR, _ATTRIBUTE_GRAPH, _ATTRIBUTE_KIND = 1, 2, 5, 6, 20
_KIND_FLOAT = 1
_ENTRY_KEY, _ENTRY_VALUE = 1, 2
_RANDOM = {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
_EXACT_IN_A_FLOAT = 1 << 24

Edit = Callable[[Message], Bytes | None]


def _edit_path(message: Message, path: list[int], edit: Edit) -> bytes:
    """Edit every message that these field numbers lead to."""
    if len(path) == 1:
        return message.edited(path[0], edit)
    return message.edited(path[0], lambda child: _edit_path(child, path[1:], edit))


def fix_dimensions(model: Message, by_name: Mapping[str, int], by_denotation: Mapping[str, int]) -> Message:
    def fix(dimension: Message) -> Bytes:
        name, denotation = dimension.text(onnx.DIM_NAME), dimension.text(onnx.DIM_DENOTATION)
        size = by_name.get(name, by_denotation.get(denotation.lower()))
        if size is None:
            return dimension.data
        if onnx.DIM_VALUE in dimension and (declared := dimension.integer(onnx.DIM_VALUE)) != size:
            raise InvalidArgument(f"the dimension {denotation} is fixed at {declared}, and cannot be made {size}")
        return dimension.without(onnx.DIM_VALUE, onnx.DIM_NAME) + integer_field(onnx.DIM_VALUE, size)

    path = [onnx.MODEL_GRAPH, onnx.GRAPH_INPUT, onnx.INFO_TYPE, onnx.TYPE_TENSOR, onnx.SHAPE, onnx.SHAPE_DIM]
    return Message(_edit_path(model, path, fix))


def replace_weights(model: Message, weights: Mapping[str, NDArray[Any]]) -> Message:
    """A weight that the model lacks is passed over, since one set of options may serve several models."""

    def replace(tensor: Message) -> Bytes:
        name = tensor.text(onnx.TENSOR_NAME)
        if name not in weights:
            return tensor.data
        array, element = weights[name], tensor.integer(onnx.TENSOR_TYPE)
        shape = tensor.integers(onnx.TENSOR_DIMS)
        if _arrays.type_number(array.dtype) != element or list(array.shape) != shape:
            raise InvalidArgument(
                f"the initializer '{name}' was given as {array.dtype} {list(array.shape)}, "
                f"and the model's is {_arrays.DTYPES.get(element)} {shape}"
            )
        header = [integer_field(onnx.TENSOR_DIMS, size) for size in shape]
        header += [integer_field(onnx.TENSOR_TYPE, element), bytes_field(onnx.TENSOR_NAME, name.encode())]
        return b"".join([*header, bytes_field(onnx.TENSOR_RAW, _arrays.to_bytes(array, element).data)])

    return Message(_edit_path(model, [onnx.MODEL_GRAPH, onnx.GRAPH_INITIALIZER], replace))


def drop_weights(model: Message, names: Collection[str]) -> Message:
    """Those that are listed as inputs then have to be given."""
    path = [onnx.MODEL_GRAPH, onnx.GRAPH_INITIALIZER]
    return Message(_edit_path(model, path, lambda each: None if each.text(onnx.TENSOR_NAME) in names else each.data))


def embed_weights(model: Message, contents_of: Callable[[str], memoryview | None]) -> Message:
    """Bring external weights into the model, from those files whose contents are given."""

    def embed(tensor: Message) -> Bytes:
        where = {each.text(_ENTRY_KEY): each.text(_ENTRY_VALUE) for each in tensor.each(onnx.TENSOR_EXTERNAL)}
        if "location" not in where or (file := contents_of(where["location"])) is None:
            return tensor.data
        name, shape = tensor.text(onnx.TENSOR_NAME), tensor.integers(onnx.TENSOR_DIMS)
        start = int(where.get("offset", 0))
        end = start + _arrays.byte_size(tensor.integer(onnx.TENSOR_TYPE), shape)
        if not 0 <= start <= end <= len(file):
            raise InvalidArgument(
                f"'{name}' is at bytes {start} to {end} of {where['location']}, which has {len(file)}"
            )
        return tensor.without(onnx.TENSOR_EXTERNAL, onnx.TENSOR_LOCATION) + bytes_field(
            onnx.TENSOR_RAW, file[start:end]
        )

    def in_attribute(attribute: Message) -> bytes:
        return Message(attribute.edited(_ATTRIBUTE_TENSOR, embed)).edited(_ATTRIBUTE_GRAPH, in_graph)

    def in_graph(graph: Message) -> bytes:
        embedded = Message(graph.edited(onnx.GRAPH_INITIALIZER, embed))
        return _edit_path(embedded, [onnx.GRAPH_NODE, _NODE_ATTRIBUTE], in_attribute)

    return Message(model.edited(onnx.MODEL_GRAPH, in_graph))


def seed_random_nodes(model: Message, seed: int) -> Message:
    """Each that has no seed of its own gets this one plus its position, so that no two draw the same numbers."""
    position = -1

    def in_node(node: Message) -> Bytes:
        nonlocal position
        position += node.text(_NODE_OPERATOR) != "Constant"  # as onnxruntime counts, which gives its numbers
        if node.text(_NODE_OPERATOR) not in _RANDOM:
            return _edit_path(node, [_NODE_ATTRIBUTE, _ATTRIBUTE_GRAPH, onnx.GRAPH_NODE], in_node)
        if any(attribute.text(_ATTRIBUTE_NAME) == "seed" for attribute in node.each(_NODE_ATTRIBUTE)):
            return node.data
        value = fixed32_field(_ATTRIBUTE_FLOAT, struct.pack("<f", (seed + position) % _EXACT_IN_A_FLOAT))
        attribute = bytes_field(_ATTRIBUTE_NAME, b"seed") + value + integer_field(_ATTRIBUTE_KIND, _KIND_FLOAT)
        return bytes(node.data) + bytes_field(_NODE_ATTRIBUTE, attribute)

    return Message(_edit_path(model, [onnx.MODEL_GRAPH, onnx.GRAPH_NODE], in_node))
