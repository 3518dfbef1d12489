"""From a detector's raw output to boxes, on the device."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

from indwell import _core
from indwell._binding import Operation, choice
from indwell._device import Device
from indwell._images import Mapping, _count

# In the order of the C interface's numbers.
Head = Literal["yolo", "yolo_objectness", "detr", "detr_sigmoid", "corners"]


class Detections(NamedTuple):
    """Each image's boxes, best first. Past its count, boxes and scores are 0, and classes and candidates are -1."""

    #: float32 [batch, limit, 4]: left, top, right and bottom.
    boxes: Any
    #: int32 [batch].
    counts: Any
    #: float32 [batch, limit].
    scores: Any
    #: int32 [batch, limit].
    classes: Any
    #: int32 [batch, limit]: which of the model's candidates each box was.
    candidates: Any


def detect(
    device: Device,
    scores: Any,
    boxes: Any = None,
    *,
    head: Head = "yolo",
    mappings: Mapping | Iterable[Mapping] = (),
    score_threshold: float | None = None,
    overlap_threshold: float | None = None,
    limit: int = 100,
    box_scale: Sequence[float] = (0, 0),
    transposed: bool = False,
    across_classes: bool = False,
    every_class: bool = False,
    class_count: int = 0,
    chosen_classes: Iterable[int] | None = None,
    stream: Any = None,
) -> Detections:
    """Decode a model's outputs, keep the scores above a threshold, and suppress by class as torchvision does.

    The YOLO heads have one output, which goes in `scores`. `mappings`, one for each image or one for all, take the
    boxes back to the source. DETR's are fractions, so `box_scale` must then be the width and height of its input.
    """
    options = _core.DetectOptions()
    options.head, options.limit = choice("head", head, Head), _count("limit", limit)
    if score_threshold is not None:
        options.score_threshold = float(score_threshold)
    if overlap_threshold is not None:
        options.overlap_threshold = float(overlap_threshold)
    if len(box_scale) != 2:
        raise ValueError("box_scale must be (width, height)")
    options.set_box_scale(float(box_scale[0]), float(box_scale[1]))
    options.transposed, options.across_classes = bool(transposed), bool(across_classes)
    options.every_class, options.class_count = bool(every_class), _count("class_count", class_count)
    if chosen_classes is not None:
        options.chosen_classes = [min(_count("a chosen class", each), 2**31 - 1) for each in chosen_classes]
        if not options.chosen_classes:
            raise ValueError("chosen_classes is empty. Leave it out to keep every class")
    ways = [mappings] if isinstance(mappings, Mapping) else mappings
    numbers = [[float(number) for number in (*way.scale, *way.offset, *way.content)] for way in ways]

    call = Operation(device, stream, [scores, boxes])
    outputs = [call.source("scores", scores), *([] if boxes is None else [call.source("boxes", boxes)])]
    return Detections(*call.results(_core.detect(call.queue, outputs, numbers, options)))
