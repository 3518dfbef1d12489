import cv2
import numpy as np
import PIL.Image
import pytest
from conftest import needs_gpu
from numpy.testing import assert_allclose, assert_array_equal

import indwell
from indwell import Crop, Image, ImageOptions, Tensor

RANDOM = np.random.default_rng(7)
PHOTO = RANDOM.integers(0, 256, (36, 50, 3), np.uint8)
PLANES = PHOTO.transpose(2, 0, 1) / np.float32(255)
SCORES = RANDOM.standard_normal((3, 40, 5), np.float32)


@pytest.fixture
def on(device):
    return indwell.Device(device)


def test_resizes_and_normalises_as_opencv_does(on):
    mean, scale = np.float32([0.4, 0.5, 0.6]), np.float32([2, 3, 4])
    x = Tensor.empty(on, (1, 3, 23, 31))
    options = ImageOptions(order="bgr", mean=mean, scale=scale)
    mapping = indwell.image_to_tensor(on, PHOTO, x, options)
    expected = (cv2.resize(PHOTO[..., ::-1] / np.float32(255), (31, 23)) - mean) * scale
    assert_allclose(x.numpy()[0].transpose(1, 2, 0), expected, atol=1e-4)
    assert_allclose(mapping.to_source([[0, 0], [31, 23]]), [[0, 0], [50, 36]], atol=1e-4)


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (PIL.Image.fromarray(PHOTO), PLANES),
        (PHOTO[::-1], PLANES[:, ::-1]),
        (Image(PHOTO, "bgr8"), PLANES[::-1]),
        (PHOTO[..., 0], PLANES[[0, 0, 0]]),
        (Image(PHOTO[..., [2, 1, 0, 0]], "bgra8"), PLANES),
        (PLANES[[0, 1, 2, 0]].transpose(1, 2, 0), PLANES),
    ],
)
def test_formats(on, image, expected):
    x = np.empty((3, 36, 50), np.float32)
    indwell.image_to_tensor(on, image, x)
    assert_allclose(x, expected, atol=1e-6)


def test_nv12(on):
    frame = RANDOM.integers(0, 256, (54, 50), np.uint8)
    x = np.empty((36, 50, 3), np.uint8)
    indwell.image_to_tensor(on, Image(frame, "nv12"), x, ImageOptions(layout="nhwc"))
    assert_allclose(x.astype(int), cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12), atol=1)


def test_a_letterbox_is_undone(on):
    stream = on.create_stream()
    x, back = Tensor.empty(on, (2, 3, 50, 50)), Tensor.empty(on, PHOTO.shape, np.uint8)
    shared = {"mean": 0.5, "scale": 2, "batch_index": 1}
    mapping = indwell.image_to_tensor(on, PHOTO, x, ImageOptions(fit="letterbox", pad=9, **shared), stream=stream)
    assert mapping.content == (0, 7, 50, 36)
    indwell.tensor_to_image(on, x, back, ImageOptions(crop=mapping.content, **shared), stream=stream)
    assert_array_equal(back.numpy(), PHOTO)
    assert (x.numpy()[1, :, :7] == 9).all()


def test_crops(on):
    batch = np.empty((3, 3, 10, 20), np.float32)
    turned = Crop([(30, 15), (20, 15), (20, 5), (30, 5)], 10, 10)
    indwell.crops_to_tensor(on, PHOTO, [Crop.of(4, 6, 20, 10), turned], batch, ImageOptions(pad=-1))
    assert_allclose(batch[0], PLANES[:, 6:16, 4:24], atol=1e-4)
    assert_allclose(batch[1, :, :, :10], PLANES[:, 14:4:-1, 29:19:-1], atol=1e-4)
    assert (batch[1, :, :, 10:] == -1).all()
    assert (batch[2] == -1).all()


def test_reductions_equal_numpys(on):
    best = indwell.argmax(on, SCORES, 1)
    assert isinstance(best.indices, np.ndarray)
    assert_array_equal(best.indices, SCORES.argmax(1))
    assert_array_equal(best.values, SCORES.max(1))

    indices, odds = indwell.top_k(on, Tensor.from_numpy(on, SCORES), 2, softmax=True)
    order = np.argsort(-SCORES)[..., :2]
    assert_array_equal(indices.numpy(), order)
    softmax = np.exp(SCORES) / np.exp(SCORES).sum(-1, keepdims=True)
    assert_allclose(odds.numpy(), np.take_along_axis(softmax, order, -1), atol=1e-6)
    assert indwell.threshold(on, [0.2, 0.5, 0.7], 0.5).tolist() == [0, 0, 255]


def test_mistakes_are_explained_and_write_nothing(on):
    x = np.zeros((3, 4, 4), np.float32)
    for words, image, options in [
        ("float32 of shape", PLANES, None),
        ("bgra8 pixels are uint8", Image(PHOTO, "bgra8"), None),
        ("format is 'rgb'", Image(PHOTO, "rgb"), None),
        ("3/2 as many rows", Image(PHOTO[:35, :, 0], "nv12"), None),
        ("fit is 'fill'", PHOTO, ImageOptions(fit="fill")),
        ("mean must be", PHOTO, ImageOptions(mean=(1, 2))),
        ("crop must be", PHOTO, ImageOptions(crop=(1, 2))),
        ("batch_index cannot be -1", PHOTO, ImageOptions(batch_index=-1)),
    ]:
        with pytest.raises(ValueError, match=words):
            indwell.image_to_tensor(on, image, x, options)
    with pytest.raises(indwell.Error, match="channels"):
        indwell.image_to_tensor(on, PHOTO, x[:2])
    with pytest.raises(ValueError, match="four corners"):
        indwell.crops_to_tensor(on, PHOTO, [Crop([1, 2, 3, 4])], x)
    assert not x.any()
    with pytest.raises(ValueError, match="writable, contiguous"):
        indwell.tensor_to_image(on, x, PHOTO[::2])
    with pytest.raises(ValueError, match="k is 0"):
        indwell.top_k(on, SCORES, 0)
    with pytest.raises(indwell.Error, match="axis"):
        indwell.argmax(on, SCORES, 3)
    with pytest.raises(TypeError, match="must be a Device"):
        indwell.argmax(SCORES, 1)


@needs_gpu
def test_gpu_operations_keep_torchs_stream_order():
    torch = pytest.importorskip("torch")
    gpu = indwell.Device("cuda")
    results = []
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.empty(3, 8, 8, device="cuda")
        for frame in range(60):
            torch.cuda._sleep(200_000)  # a slow producer
            pixels = torch.zeros(16, 16, 3, dtype=torch.uint8, device="cuda")
            pixels[..., frame % 3] = 255
            indwell.image_to_tensor(gpu, pixels, x)
            results.append(torch.from_dlpack(indwell.argmax(gpu, x, 0).indices).max())
        assert torch.stack(results).tolist() == [frame % 3 for frame in range(60)]
    with pytest.raises(ValueError, match="belongs to cpu"):
        indwell.argmax(gpu, SCORES, stream=indwell.Device("cpu").create_stream())
