"""Run the video examples with pretrained models: demo_video.py [VIDEO...]

With no video it makes two clips from photos, runs `segment` too, and draws a picture of each program's result.
"""

import sys
from pathlib import Path

from devtool.shell import BUILD, DEPS, DevError, run, say

PHOTOS, RESULTS = DEPS / "video-photos", BUILD / "demo-video"
MODELS = {"detect_video": DEPS / "detr", "remove_background": DEPS / "selfie"}
FFMPEG = ["ffmpeg", "-v", "error", "-y"]


def convert(program: str, video: Path) -> Path:
    result = RESULTS / f"{video.stem}.{program}.mp4"
    run(BUILD / "bin" / program, "--model", MODELS[program], "--", video.resolve(), result)
    say(f"The result is {result}")
    return result


def pan(photo: str) -> Path:
    """A second of video that moves across a photo."""
    clip = RESULTS / f"{Path(photo).stem}.mp4"
    source = ["-loop", "1", "-framerate", "6", "-t", "1", "-i", str(PHOTOS / photo)]
    run(*FFMPEG, *source, "-vf", "crop=iw-20:ih:4*n:0,format=yuv420p", "-crf", "16", clip)
    return clip


def still(source: Path, name: str) -> None:
    run(*FFMPEG, "-i", source, "-frames:v", "1", "-vf", "scale=-2:400", "-q:v", "4", RESULTS / f"{name}.jpg")


def main(videos: list[Path]) -> None:
    RESULTS.mkdir(exist_ok=True)
    for video in videos:
        for program in MODELS:
            convert(program, video)
    if videos:
        return
    still(convert("detect_video", pan("coffee.png")), "detect_video")
    still(convert("remove_background", pan("astronaut.png")), "remove_background")
    options = ["--mean", "0,0,0", "--std", "1,1,1", "--model", str(DEPS / "selfie"), "--output", str(RESULTS)]
    run(BUILD / "bin" / "segment", *options, PHOTOS / "astronaut.png")
    still(RESULTS / "astronaut.result.png", "segment")
    say(f"The pictures are in {RESULTS}")


if __name__ == "__main__":
    try:
        main([Path(argument) for argument in sys.argv[1:]])
    except DevError as error:
        sys.exit(str(error))
