"""CUDA arrays and imports, on a GPU or the recording driver; OpenGL through EGL, on a GPU."""

import ctypes
import os

import numpy as np
import pytest
from conftest import needs_gpu
from numpy.testing import assert_array_equal
from pixel_formats import bytes_of, noise

import indwell
from indwell import ExternalMemory, Image, Semaphore, Tensor, Texture

pytestmark = needs_gpu
CPU = indwell.Device("cpu")
RECORDING = os.environ.get("INDWELL_CUDA_DRIVER")
on_recording_driver = pytest.mark.skipif(not RECORDING, reason="it needs the recording driver")
ARRAY_FORMATS = {"uint8": 0x01, "uint16": 0x02, "uint32": 0x03, "int8": 0x08, "float16": 0x10, "float32": 0x20}
PIXELS = {
    "rgba8": "rgba8", "bgra8": "bgra8", "r8": "gray8", "rgba16f": "rgba16f", "rgba32f": "rgba32f", "rgba16": "rgba16",
    "rgb10a2": "rgb10a2", "r16": "gray16", "r16f": "gray16f", "r32f": "gray32f",
}  # fmt: skip
# The format in which OpenGL keeps it, and the channels and the type in which it is given.
GL_FORMATS = {
    "rgba8": (0x8058, 0x1908, 0x1401),
    "gray16": (0x822A, 0x1903, 0x1403),
    "rgba16f": (0x881A, 0x1908, 0x140B),
}


class Driver:
    """Makes what an application would bring, in the primary context."""

    def __init__(self):
        self.device, self.library = indwell.Device("cuda"), ctypes.CDLL(RECORDING or "libcuda.so.1")
        self.context = ctypes.c_void_p()
        assert self.library.cuDevicePrimaryCtxRetain(ctypes.byref(self.context), 0) == 0

    def array(self, plane, surface=False):
        height, width, channels = (*plane.shape, 1)[:3]
        # Width, height and depth, then two pairs of 32-bit numbers.
        shape = (ctypes.c_uint64 * 5)(width, height, 0, ARRAY_FORMATS[plane.dtype.name] | channels << 32, 2 * surface)
        made = ctypes.c_void_p()
        assert self.library.cuCtxPushCurrent_v2(self.context) == 0
        assert self.library.cuArray3DCreate_v2(ctypes.byref(made), shape) == 0
        assert self.library.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p())) == 0
        return made.value

    def pretend(self, name, array=0, buffer=None):
        """The recording driver then knows this as an object of OpenGL or Direct3D 11."""
        numbers = (name, array, buffer.data_ptr() if buffer else 0, buffer.shape[0] if buffer else 0)
        self.library.recording_add_graphics_object(*map(ctypes.c_size_t, numbers))


@pytest.fixture(scope="module")
def driver():
    return Driver()


def filled(texture, plane):
    texture.copy_from(Tensor.from_numpy(texture.device, plane))
    return texture


def contents(texture, like):
    tensor = Tensor.empty(texture.device, like.shape, like.dtype)
    texture.copy_to(tensor)
    return tensor.numpy().tobytes()


def check_acts_as(texture, image, read_back=None):
    """Reading, writing and blending give the bits that they give for the same pixels on the CPU."""
    planes = [each.pixels if isinstance(each.pixels, tuple) else [each.pixels] for each in (texture, image)]
    gpu = planes[0][0].device
    got, expected = np.empty((2, 4, 9, 13), np.float32)
    indwell.image_to_tensor(gpu, texture, got)
    indwell.image_to_tensor(CPU, image, expected)
    assert_array_equal(got, expected)
    for on, target in [(gpu, texture), (CPU, image)]:
        indwell.tensor_to_image(on, 1 - got, target)
        indwell.blend(on, target, got[0], target, color=(0.2, 0.4, 1))
    assert (read_back(image) if read_back else b"".join(map(contents, *planes))) == bytes_of(image)


@pytest.mark.parametrize("surface", [False, True])
@pytest.mark.parametrize("name", PIXELS)
def test_gpu_arrays_are_images(driver, name, surface):
    for bottom_up in (False, True):
        image = noise(np.random.default_rng(1), PIXELS[name], 37, 11, bottom_up=bottom_up)
        array = driver.array(image.pixels, surface)
        texture = filled(Texture.from_cuda_array(driver.device, array, name if name == "bgra8" else None), image.pixels)
        assert (texture.width, texture.height, texture.format) == (37, 11, name)
        check_acts_as(Image(texture, bottom_up=bottom_up), image)


@pytest.mark.parametrize("name", ["nv12", "p010", "i420", "yuyv"])
def test_gpu_arrays_are_planes_of_yuv(driver, name):
    image = noise(np.random.default_rng(2), name, 38, 11, siting="left")
    planes = [filled(Texture.from_cuda_array(driver.device, driver.array(p, True)), p) for p in image.pixels]
    check_acts_as(Image(tuple(planes), name, siting="left"), image)


def test_gpu_textures_that_do_not_suit_are_named(driver):
    gpu, x = driver.device, np.zeros((3, 4, 4), np.float32)
    y, uv = (Texture.from_cuda_array(gpu, driver.array(np.empty(shape, "u1"))) for shape in [(8, 8), (4, 3, 2)])
    for words, call in [
        ("UV plane has 4 rows of 8 bytes.*3x4 of RG8", lambda: indwell.image_to_tensor(gpu, Image((y, uv), "nv12"), x)),
        ("2-byte numbers.*of R8", lambda: indwell.image_to_tensor(gpu, Image((y, uv), "p010"), x)),
        ("no picture by itself", lambda: indwell.image_to_tensor(gpu, uv, x)),
        ("has its own format", lambda: indwell.image_to_tensor(gpu, Image(y, "rgb8"), x)),
        ("belongs to", lambda: indwell.image_to_tensor(CPU, y, x)),
        (
            "said to be RGBA8, and holds R8",
            lambda: Texture.from_cuda_array(gpu, driver.array(np.empty((2, 2), "u1")), "rgba8"),
        ),
        ("none of INDWELL_TEXTURE", lambda: Texture.from_cuda_array(gpu, driver.array(np.empty((2, 2), "i1")))),
        ("is null", lambda: Texture.from_cuda_array(gpu, 0)),
        ("GL_TEXTURE_2D", lambda: Texture.from_gl_texture(gpu, 1, 0x8513)),
        ("CPU device", lambda: Texture.from_gl_texture(CPU, 1)),
    ]:
        with pytest.raises((ValueError, indwell.Error), match=words):
            call()
    assert not x.any()


@on_recording_driver
def test_registered_objects_are_images(driver):
    gpu, room = driver.device, Tensor.from_numpy(driver.device, np.full(999, 0x3A, np.uint8))
    image = noise(np.random.default_rng(3), "bgra8", 7, 5)
    driver.pretend(1, driver.array(image.pixels))
    driver.pretend(2, buffer=room)
    for make in (
        lambda: Texture.from_gl_texture(gpu, 1, format="bgra8"),
        lambda: Texture.from_d3d11(gpu, 1, "bgra8"),
        lambda: Texture.from_gl_buffer(gpu, 2, 7, 5, "bgra8", row_pitch=32, offset=64),
    ):
        texture = filled(make(), image.pixels)
        check_acts_as(Image(texture), image)
        del texture
    rows = room.numpy()[64:224].reshape(5, 8, 4)
    assert_array_equal(rows[:, :7], image.pixels)
    assert (rows[:, 7] == 0x3A).all()


@on_recording_driver
def test_imports_by_handle(driver):
    gpu, stream = driver.device, driver.device.create_stream()
    assert "vulkan_memory_fd" in indwell.handle_kinds(gpu)
    assert indwell.handle_kinds(CPU) == []
    assert indwell.find_device(b"\x11" * 8) == "cuda:1"
    with open(os.devnull) as file:
        memory = ExternalMemory("vulkan_memory_fd", file.fileno(), 4096, offset=256)
        texture, x = Texture.from_memory(gpu, memory, 4, 2, "r8"), indwell.import_tensor(gpu, memory, (2, 4))
        ready, done = (Semaphore(gpu, "vulkan_timeline_semaphore_fd", file.fileno()) for _ in range(2))
        with pytest.raises(indwell.Error, match="past the end"):
            indwell.import_tensor(gpu, memory, (961,))
    indwell.image_to_tensor(gpu, filled(texture, np.zeros((2, 4), np.uint8)), x)
    filled(texture, np.full((2, 4), 255, np.uint8))

    ready.wait(stream, 1, signalled_later=True)
    indwell.image_to_tensor(gpu, texture, x, stream=stream)
    done.signal(stream, 1)
    with pytest.raises(indwell.Error, match="signal"):
        stream.synchronize()
    ready.signal(gpu.create_stream(), 1)
    ready.mark_submitted(1)
    other = gpu.create_stream()
    done.wait(other, 1)
    other.synchronize()
    assert (x.numpy() == 1).all()


class OpenGl:
    """A context with no window, on the first device whose vendor has this name."""

    TEXTURE_2D, PIXEL_BUFFER = 0x0DE1, 0x88EC

    def __init__(self, vendor):
        self.egl = ctypes.CDLL("libEGL.so.1")
        self.egl.eglGetProcAddress.restype = ctypes.c_void_p
        devices, count = np.zeros(32, np.uintp), np.zeros(1, np.int32)
        self.call("eglQueryDevicesEXT", 32, devices, count)
        for device in devices[: count[0]]:
            display = self.call("eglGetPlatformDisplayEXT", 0x313F, int(device), 0)
            if not self.call("eglInitialize", display, 0, 0) & 1:
                continue
            if vendor in ctypes.string_at(self.call("eglQueryString", display, 0x3053)).decode():
                self.call("eglBindAPI", 0x30A2)
                assert self.call("eglMakeCurrent", display, 0, 0, self.call("eglCreateContext", display, 0, 0, 0)) & 1
                self.call("glPixelStorei", 0x0CF5, 1)
                self.call("glPixelStorei", 0x0D05, 1)
                return
        raise RuntimeError(f"EGL offers no device of {vendor}'s")

    def call(self, name, *arguments):
        numbers = [each.ctypes.data if isinstance(each, np.ndarray) else each for each in arguments]
        signature = ctypes.CFUNCTYPE(ctypes.c_size_t, *[ctypes.c_size_t] * len(numbers))
        return signature(self.egl.eglGetProcAddress(name.encode()))(*numbers)

    def bound(self, kind, target):
        name = np.zeros(1, np.uint32)
        self.call(f"glGen{kind}s", 1, name)
        self.call(f"glBind{kind}", target, int(name[0]))
        return int(name[0])

    def texture(self, image):
        name, (kept, *given) = self.bound("Texture", self.TEXTURE_2D), GL_FORMATS[image.format]
        self.call("glTexParameteri", self.TEXTURE_2D, 0x2801, 0x2600)  # with no mip levels, it is complete
        self.call("glTexImage2D", self.TEXTURE_2D, 0, kept, *image.pixels.shape[1::-1], 0, *given, image.pixels)
        return name

    def read_texture(self, image):
        pixels = np.zeros_like(image.pixels)
        self.call("glGetTexImage", self.TEXTURE_2D, 0, *GL_FORMATS[image.format][1:], pixels)
        return pixels.tobytes()

    def buffer(self, pixels):
        name = self.bound("Buffer", self.PIXEL_BUFFER)
        self.call("glBufferData", self.PIXEL_BUFFER, pixels.nbytes, pixels, 0x88E8)
        return name

    def read_buffer(self, image):
        pixels = np.zeros_like(image.pixels)
        self.call("glGetBufferSubData", self.PIXEL_BUFFER, 0, pixels.nbytes, pixels)
        return pixels.tobytes()


@pytest.mark.skipif(bool(RECORDING), reason="it needs NVIDIA's OpenGL")
def test_gpu_opengl_through_egl(driver):
    gl, random = OpenGl("NVIDIA"), np.random.default_rng(4)
    for name in GL_FORMATS:
        image = noise(random, name, 67, 41, bottom_up=True)
        texture = Texture.from_gl_texture(driver.device, gl.texture(image))
        check_acts_as(Image(texture, bottom_up=True), image, gl.read_texture)
    image = noise(random, "bgra8", 67, 41)
    texture = Texture.from_gl_buffer(driver.device, gl.buffer(image.pixels), 67, 41, "bgra8")
    check_acts_as(Image(texture), image, gl.read_buffer)
    del texture
    with pytest.raises(indwell.Error, match="OpenGL texture 999"):
        Texture.from_gl_texture(driver.device, 999)
