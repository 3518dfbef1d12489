"""`detect`, on the CPU device and on a GPU or the emulator, against plain NumPy and against torchvision."""

import ml_dtypes
import numpy as np
import pytest
from model_builder import needs_gpu

import indwell

F = np.float32


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)], scope="module")
def device(request):
    return indwell.Device(request.param)


def greedy(boxes, scores, most_overlap):
    """The indices that suppression keeps, best first."""
    areas = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    left, kept = np.argsort(-scores, kind="stable"), []
    while len(left):
        best, left = left[0], left[1:]
        kept.append(best)
        sides = np.minimum(boxes[best, 2:], boxes[left, 2:]) - np.maximum(boxes[best, :2], boxes[left, :2])
        both = np.maximum(sides, 0).prod(axis=1)
        with np.errstate(all="ignore"):
            left = left[~(np.float64(both / (areas[best] + areas[left] - both)) > most_overlap)]
    return np.array(kept, np.int64)


def by_torchvision(boxes, scores, most_overlap):
    import torch
    import torchvision

    return torchvision.ops.nms(torch.from_numpy(boxes), torch.from_numpy(scores), most_overlap).numpy()


def expected(boxes, scores, least, most_overlap, limit, *, across_classes=False, every_class=False, suppress=greedy):
    """One image's candidates and classes, from corners [N, 4] and scores [N, classes]."""
    passes = scores > F(least)
    if not every_class:
        passes &= np.arange(scores.shape[1]) == scores.argmax(axis=1)[:, None]
    candidates, classes = np.nonzero(passes)
    values = scores[candidates, classes]
    groups = np.zeros_like(classes) if across_classes else classes
    kept = np.zeros(len(values), bool)
    for group in np.unique(groups):
        (members,) = np.nonzero(groups == group)
        kept[members[suppress(boxes[candidates[members]], values[members], most_overlap)]] = True
    order = [each for each in np.argsort(-values, kind="stable") if kept[each]][:limit]
    return candidates[order], classes[order]


def check(found, boxes, scores, least, most_overlap, *, tolerance=0, **how):
    for image, count in enumerate(found.counts):
        candidates, classes = expected(boxes[image], scores[image], least, most_overlap, found.boxes.shape[1], **how)
        assert found.candidates[image, :count].tolist() == candidates.tolist()
        assert found.classes[image, :count].tolist() == classes.tolist()
        np.testing.assert_array_equal(found.boxes[image, :count], boxes[image][candidates])
        np.testing.assert_allclose(found.scores[image, :count], scores[image][candidates, classes], tolerance)
        assert not found.boxes[image, count:].any()
        assert not found.scores[image, count:].any()
        assert (found.classes[image, count:] == -1).all()
        assert (found.candidates[image, count:] == -1).all()


def centred(random, batch, count):
    return F(np.concatenate([random.uniform(0, 100, (batch, count, 2)), random.uniform(5, 70, (batch, count, 2))], 2))


def corners(boxes):
    return np.concatenate([boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2], -1)


@pytest.mark.parametrize("reference", ["numpy", "torchvision"])
@pytest.mark.parametrize("seed", range(24))
def test_suppression_is_exact(device, reference, seed):
    """On a coarse grid, scores tie, overlaps fall right on the threshold, and boxes are empty or inside out."""
    if reference == "torchvision":
        pytest.importorskip("torchvision")
    random = np.random.default_rng(seed)
    count, classes = random.choice([1, 7, 300, 513, 1400]), random.integers(1, 5)
    boxes, scores = corners(centred(random, 2, count)), F(random.uniform(-0.2, 1, (2, count, classes)))
    if seed % 3 > 0:
        start = random.integers(0, 6, (2, count, 2))
        boxes, scores = F(np.concatenate([start, start + random.integers(-1, 6, start.shape)], 2)), scores.round(1)
    least, most_overlap = random.choice([-1, 0, 0.3, 0.8]), float(random.choice([0, 0.1, 0.2, 1 / 3, 0.5, 0.6]))
    how = {"across_classes": seed % 4 == 1, "every_class": seed % 2 == 0}
    limit = 2000 if device.name == "cpu" else 40  # the emulator is slow
    found = indwell.detect(
        device, scores, boxes, head="corners", score_threshold=least, overlap_threshold=most_overlap, limit=limit, **how
    )
    suppress = by_torchvision if reference == "torchvision" else greedy
    check(found, boxes, scores, least, most_overlap, suppress=suppress, **how)


def test_an_overlap_is_compared_with_the_threshold_as_a_double(device):
    boxes, scores = F([[[0, 0, 10, 1], [0, 0, 1, 1], [0, 0, 5, 1]]]), F([[[0.9], [0.8], [0.7]]])

    def kept(threshold):
        found = indwell.detect(device, scores, boxes, head="corners", overlap_threshold=threshold, limit=3)
        return found.candidates[0, : found.counts[0]].tolist()

    assert kept(0.1) == [0]  # 1 / 10 in float32 is above 0.1
    assert kept(float(F(0.1))) == [0, 1]
    assert kept(0.5) == [0, 1, 2]


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("head", ["yolo", "yolo_objectness"])
def test_yolo_heads(device, head, transposed, dtype):
    random = np.random.default_rng(1)
    objectness = int(head == "yolo_objectness")
    rows = np.concatenate([centred(random, 2, 90), random.uniform(0, 1, (2, 90, objectness + 3 + 2))], 2).astype(dtype)
    given = rows.transpose(0, 2, 1) if (head == "yolo") != transposed else rows
    found = indwell.detect(device, given, head=head, transposed=transposed, class_count=3, limit=12)
    scores = F(rows[..., 4 + objectness : -2]) * (F(rows[..., 4:5]) if objectness else 1)
    assert found.counts.tolist() == [12, 12]
    check(found, corners(F(rows[..., :4])), scores, 0.25, 0.45)


@pytest.mark.parametrize("every_class", [False, True])
@pytest.mark.parametrize("head", ["detr", "detr_sigmoid"])
def test_detr_heads_suppress_nothing_unless_asked(device, head, every_class):
    random = np.random.default_rng(2)
    logits, boxes = F(random.normal(-1, 2, (2, 20, 5))), centred(random, 2, 20) / 128
    logits[0, 0] = [9, 0, 0, 0, 200]  # no object, and too large for exp
    powers = np.exp(np.float64(logits))
    scores = F((powers / powers.sum(2, keepdims=True))[..., :-1] if head == "detr" else powers / (1 + powers))
    how = {"head": head, "box_scale": (320, 200), "every_class": every_class, "limit": 30}
    pixels = corners(boxes) * F([320, 200, 320, 200])
    for given, meant in [(None, 1), (0.1, 0.1)]:
        found = indwell.detect(device, logits, boxes, overlap_threshold=given, **how)
        check(found, pixels, scores, 0.25, meant, every_class=every_class, tolerance=1e-5)


def test_chosen_classes_go_before_suppression_and_after_the_best_class_is_found(device):
    boxes = F([[[0, 0, 9, 9], [0, 0, 9, 8], [20, 20, 30, 30]]])
    scores = np.zeros((1, 3, 5000), F)
    scores[0, 0, 4999], scores[0, 1, 70], scores[0, 2, 70], scores[0, 2, 3] = 0.9, 0.8, 0.5, 0.6
    found = indwell.detect(device, scores, boxes, head="corners", chosen_classes=[70], across_classes=True, limit=2)
    assert (found.candidates.tolist(), found.classes.tolist()) == ([[1, -1]], [[70, -1]])


@pytest.mark.parametrize(("batch", "count", "limit"), [(2, 6, 3), (2, 0, 3), (0, 6, 3), (2, 6, 0)])
def test_empty_results(device, batch, count, limit):
    found = indwell.detect(device, np.full((batch, 6, count), 0.25, F), limit=limit)
    assert found.counts.tolist() == [0] * batch
    assert found.boxes.shape == (batch, limit, 4)
    assert not found.boxes.any()
    assert (found.classes == -1).all()


def test_a_score_that_is_no_number_is_no_detection(device):
    boxes = F([[[0, 0, 1, 1], [np.nan] * 4, [2, 2, 3, 3], [4, 4, 5, 5]]])
    found = indwell.detect(device, F([[[np.nan], [0.9], [np.inf], [0.5]]]), boxes, head="corners", limit=4)
    assert found.candidates.tolist() == [[2, 1, 3, -1]]


def test_boxes_go_back_through_each_frames_letterbox(device):
    """More frames than one launch takes. The second box reaches into the padding, and past the model's input."""
    cpu, pixels = indwell.Device("cpu"), np.zeros((1, 1, 64, 64), F)
    sizes = [(191 + 13 * frame, 1080 - 11 * frame) for frame in range(70)]
    letterbox = indwell.ImageOptions(fit="letterbox")
    mappings = [indwell.image_to_tensor(cpu, np.zeros(size[::-1], np.uint8), pixels, letterbox) for size in sizes]
    rows = np.tile(F([[32, 32, 4, 2, 0.9], [32, 32, 80, 80, 0.8]]), (len(sizes), 1, 1))
    rows[:, 0, 0] += np.linspace(-1, 1, len(sizes), dtype=F)
    found = indwell.detect(device, rows, transposed=True, mappings=mappings, limit=2)
    for boxes, row, mapping, size in zip(found.boxes, rows, mappings, sizes, strict=True):
        np.testing.assert_allclose(boxes[0], mapping.to_source(corners(row[0, :4]).reshape(2, 2)).flat, atol=1e-3)
        assert boxes[1].tolist() == [0, 0, *size]
    shared = indwell.detect(device, rows[:2], transposed=True, mappings=mappings[5], limit=2)
    assert shared.boxes[:, 1].tolist() == [[0, 0, *sizes[5]]] * 2


def test_results_stay_on_the_device_and_a_warm_call_takes_no_more_memory(device):
    stream = device.create_stream()
    output = indwell.Tensor.from_numpy(device, F([[[5], [5], [2], [4], [0.5]]]))
    assert indwell.detect(device, output, stream=stream).boxes.numpy()[0, 0].tolist() == [4, 3, 6, 7]
    reserved = device.stats()["reserved"]
    assert isinstance(indwell.detect(device, output, stream=stream).counts, indwell.Tensor)
    assert device.stats()["reserved"] == reserved > 0


MAPPING = indwell.Mapping((1, 1), (0, 0), (0, 0, 8, 8))
YOLO, SCORES, BOXES = np.zeros((3, 6, 9), F), np.zeros((3, 9, 2), F), np.zeros((3, 9, 4), F)


@pytest.mark.parametrize(
    ("outputs", "options", "message"),
    [
        ([YOLO[0]], {}, r"shape \[6, 9\], and a YOLO head has \[batch, 4 \+ classes, N\]"),
        ([YOLO[:, :4]], {}, "a YOLO head has"),
        ([YOLO], {"class_count": 3}, "head of 3 classes"),
        ([np.int32(YOLO)], {}, "hold int32"),
        ([YOLO, BOXES], {}, "Check `head`"),
        ([SCORES], {"head": "detr"}, "second output"),
        ([SCORES, BOXES[:, :8]], {"head": "detr"}, r"have \[3, 9, 4\]"),
        ([SCORES, BOXES], {"head": "detr", "mappings": MAPPING}, "set `box_scale`"),
        ([YOLO], {"mappings": [MAPPING] * 2}, "2 mappings for a batch of 3"),
        ([YOLO], {"mappings": indwell.Mapping((0, 0), (0, 0), (0, 0, 0, 0))}, "mapping 0 is empty"),
        ([YOLO], {"overlap_threshold": 45}, "from 0 to 1"),
        ([YOLO], {"score_threshold": np.nan}, "NaN"),
        ([YOLO], {"box_scale": (-1, 1)}, "box_scale"),
        ([YOLO], {"chosen_classes": [2]}, "class 2 is chosen, and only those from 0 to 1"),
        ([YOLO], {"chosen_classes": []}, "is empty"),
        ([YOLO], {"head": "ssd"}, "must be one of"),
    ],
)
def test_mistakes_are_named(device, outputs, options, message):
    with pytest.raises((indwell.Error, ValueError), match=message):
        indwell.detect(device, *outputs, **options)
