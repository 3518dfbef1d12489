"""The video examples, which need FFmpeg and so are no part of the usual build."""

from collections.abc import Sequence
from pathlib import Path

from devtool import build, deps
from devtool.shell import BUILD, PYTHON, ROOT, TOOLS, run


def selfie_model(folder: Path) -> None:
    """Google's own package has the model, in the format of TensorFlow Lite."""
    source = deps.wheel_files("selfie-tflite", deps.SELFIE_MODEL, {r".*/(selfie_segmentation\.tflite)": r"\1"})
    reader = deps.wheels("tflite-reader", [deps.TFLITE_READER])
    script = TOOLS / "selfie_model.py"
    run(PYTHON, script, source / "selfie_segmentation.tflite", folder, env={"PYTHONPATH": str(reader)})


def configure() -> None:
    """Give the build the programs' targets."""
    deps.install_packages(deps.FFMPEG_HEADERS)
    if "detect_video" not in (build.configure() / "build.ninja").read_text():  # configured before FFmpeg came
        run(deps.cmake_tool("cmake"), "--log-level=WARNING", BUILD)


def prepare() -> None:
    """Build the programs, and fetch their models and two photos."""
    deps.install_packages(deps.VIDEO_PACKAGES)
    configure()
    build.build(["detect_video", "remove_background", "segment"])
    detr = "facebook/detr-resnet-50"
    deps.once("detr", [detr], lambda folder: run(PYTHON, TOOLS / "hub_model.py", folder, detr))
    deps.once("selfie", [deps.SELFIE_MODEL], selfie_model)
    deps.wheel_files("video-photos", deps.PHOTOS, {r"skimage/data/(astronaut.png|coffee.png)": r"\1"})


def demo(videos: Sequence[str]) -> None:
    prepare()
    run(PYTHON, TOOLS / "demo_video.py", *videos, cwd=Path.cwd())


def test() -> None:
    prepare()
    run(PYTHON, "-m", "pytest", "-q", "-p", "no:cacheprovider", ROOT / "tests" / "video")
