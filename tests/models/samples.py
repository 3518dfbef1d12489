"""Small valid models of every operator, to check the passes on and to mutate: some of onnx's backend tests."""

import collections
import sys
from pathlib import Path

import onnx

FOLDER = Path(sys.argv[1], "samples")
LARGEST = 6000
EACH_OPERATOR = 4

FOLDER.mkdir(exist_ok=True)
by_operators = collections.defaultdict(list)
for path in sorted(Path(onnx.__file__).parent.glob("backend/test/data/node/*/model.onnx")):
    if path.stat().st_size <= LARGEST:
        by_operators[frozenset(node.op_type for node in onnx.load(path).graph.node)].append(path)

for paths in by_operators.values():
    for turn, path in enumerate(paths[:: -(-len(paths) // EACH_OPERATOR)]):
        model = onnx.load(path)
        # As they come, every input has a fixed shape and nothing is a weight.
        for index, port in enumerate(model.graph.input):
            data = path.parent / f"test_data_set_0/input_{index}.pb"
            dims = port.type.tensor_type.shape.dim
            if index == 0 and turn % 2 == 1 and dims:
                dims[0].dim_param = dims[-1].dim_param = "?"
            elif index > 0 and turn != 2 and port.type.HasField("tensor_type") and data.stat().st_size < 400:
                model.graph.initializer.append(onnx.load_tensor(data))
                model.graph.initializer[-1].name = port.name
        onnx.save(model, FOLDER / f"{path.parent.name.removeprefix('test_')}.onnx")
