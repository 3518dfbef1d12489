"""The parts of onnxruntime that indwell lacks. They can be imported, and say what to use when they are called."""

from typing import Any, ClassVar, NoReturn

_THE_REAL_ONE = "Use the real onnxruntime for this step: it works beside `import indwell.compat as ort`"
DENSE_TENSORS = "Give the tensor in dense form"
MERGED_WEIGHTS = "Merge the adapter into the model's weights, or feed its matrices as inputs"
DESCRIBE = "Use `session.session.describe()`, which lists the nodes left on the CPU"
_PLUGIN_OPTION = "Use `indwell.Session(model, plugin_library=path)`"


def refuse(name: str, remedy: str) -> NoReturn:
    raise NotImplementedError(f"indwell.compat has no {name}. {remedy}")


class _AbsentType(type):
    remedy: str

    def __call__(cls, *arguments: Any, **keywords: Any) -> NoReturn:
        refuse(cls.__name__, cls.remedy)

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return cls  # a factory or a constant, which refuses in turn when it is called


class Absent(metaclass=_AbsentType):
    remedy: ClassVar[str] = _THE_REAL_ONE


class SparseTensor(Absent):
    remedy = DENSE_TENSORS


class OrtSparseFormat(SparseTensor): ...


class LoraAdapter(Absent):
    remedy = MERGED_WEIGHTS


class AdapterFormat(LoraAdapter): ...


class ModelCompiler(Absent): ...


class OrtCompileApiFlags(Absent): ...


class OrtExternalInitializerInfo(Absent): ...


class OrtEpAssignedNode(Absent):
    remedy = DESCRIBE


class OrtEpAssignedSubgraph(OrtEpAssignedNode): ...


class OrtSyncStream(Absent):
    remedy = "Use the provider option `user_compute_stream`"


def register_execution_provider_library(registration_name: str, library_path: str) -> NoReturn:
    refuse("register_execution_provider_library", _PLUGIN_OPTION)


def unregister_execution_provider_library(registration_name: str) -> NoReturn:
    refuse("unregister_execution_provider_library", _PLUGIN_OPTION)
