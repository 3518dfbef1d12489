"""The video examples, on files that FFmpeg makes here. `./dev test-slow video` builds them and fetches the models."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("INDWELL_BUILD", ROOT / "build"))
DEPS = ROOT / ".deps"
PHOTOS = DEPS / "video-photos"
HEADER = '<ir_version: 10, opset_import: ["" : 17]>'
# Orange on the left, and blue on the right.
CLIP = ["-f", "lavfi", "-i", "color=0xE08020:96x64:r=10:d=0.5,drawbox=48:0:48:64:0x2060C0:fill"]
ORANGE, BLUE, GREEN = (0xE0, 0x80, 0x20), (0x20, 0x60, 0xC0), (0, 178, 64)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    red_matte = """(float[1,3,64,96] x) => (float[1,1,64,96] y) { zero = Constant<value_ints = [0]>()
        half = Constant<value_float = 0.5>() red = Gather<axis = 1>(x, zero) is = Greater(red, half)
        y = Cast<to = 1>(is) }"""
    onnx.save(onnx.parser.parse_model(f"{HEADER} matte {red_matte}"), "matte.onnx")


def ffmpeg(*arguments):
    return subprocess.run(["ffmpeg", "-v", "error", *map(str, arguments)], stdout=subprocess.PIPE, check=True).stdout


def probe(file):
    command = ["ffprobe", "-v", "error", "-of", "json", "-show_streams", "-show_frames", f"file:{file}"]
    return json.loads(subprocess.check_output(command))


def times(file):
    return [float(each["best_effort_timestamp_time"]) for each in probe(file)["frames"] if "width" in each]


def frames(file):
    first = next(each for each in probe(file)["streams"] if "width" in each)
    data = ffmpeg("-i", f"file:{file}", "-fps_mode", "passthrough", "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    return np.frombuffer(data, np.uint8).reshape(-1, first["height"], first["width"], 3).astype(int)


def run(program, *arguments, status=0):
    done = subprocess.run([BUILD / "bin" / program, *arguments], capture_output=True, errors="replace", timeout=600)
    assert done.returncode == status, done.stderr
    return done


def cut_out(source, result="out.mp4", status=0):
    return run("remove_background", "--model", "matte.onnx", source, result, status=status)


def check_halves(file, count=5):
    made = frames(file)
    assert len(made) == count
    assert np.abs(made[:, 8:-8, 8:36] - ORANGE).max() <= 6
    assert np.abs(made[:, 8:-8, -36:-8] - GREEN).max() <= 6


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("plain.mp4", ""),
        ("a:b 100% é.mkv", "-pix_fmt yuv444p"),
        ("deep.mkv", "-pix_fmt yuv420p10le -c:v ffv1"),
        ("709.mp4", "-vf scale=out_color_matrix=bt709 -colorspace bt709"),
        ("full.avi", "-c:v mjpeg -q:v 1 -pix_fmt yuvj422p"),
        ("full.mkv", "-vf scale=out_range=pc -color_range pc -c:v ffv1"),
        ("rgb.mov", "-c:v png"),
        ("odd.mkv", "-vf scale=95:63 -c:v ffv1"),
        ("untimed.h264", ""),
        ("late.ts", ""),
    ],
)
def test_videos_as_people_save_them_keep_their_colours(name, encoding):
    ffmpeg(*CLIP, *encoding.split(), f"file:{name}")
    assert "[##############################] 100%  frame 5," in cut_out(name).stderr or name == "untimed.h264"
    check_halves("out.mp4")


@pytest.mark.parametrize("result", ["out.mkv", "out.mov", "out.avi", "out.webm"])
def test_the_name_chooses_the_container(result):
    ffmpeg(*CLIP, "in.mp4")
    cut_out("in.mp4", result)
    check_halves(result)


@pytest.mark.parametrize("angle", [90, 180, 270])
def test_a_phones_video_is_turned_as_players_turn_it(angle):
    ffmpeg(*CLIP, "-vf", "drawbox=0:0:24:24:white:fill", "plain.mp4")
    ffmpeg("-i", "plain.mp4", "-c", "copy", "-metadata:s:v", f"rotate={angle}", "turned.mp4")
    ffmpeg("-i", "turned.mp4", "upright.mp4")
    assert np.abs(frames("upright.mp4").ravel() - frames("plain.mp4").ravel()).mean() > 20
    cut_out("turned.mp4", "got.mp4")
    cut_out("upright.mp4", "wanted.mp4")
    assert np.abs(frames("got.mp4") - frames("wanted.mp4")).mean() < 3


def test_a_stream_that_changes_its_size_keeps_the_first():
    parts = [ffmpeg(*CLIP, "-s", size, "-f", "h264", "-") for size in ("96x64", "192x128")]
    Path("in.h264").write_bytes(b"".join(parts))
    cut_out("in.h264")
    check_halves("out.mp4", 10)


def test_the_sound_and_uneven_times_are_kept():
    uneven = ["-vf", "settb=1/1000,setpts=N*N*30+N*70", "-fps_mode", "passthrough", "-enc_time_base", "1/1000"]
    ffmpeg(*CLIP, "-f", "lavfi", "-i", "sine=d=1", *uneven, "in.mp4")
    cut_out("in.mp4")
    assert times("out.mp4") == pytest.approx([0, 0.1, 0.26, 0.48, 0.76], abs=2e-3)
    sound = [ffmpeg("-i", file, "-vn", "-c", "copy", "-f", "adts", "-") for file in ("in.mp4", "out.mp4")]
    assert sound[0] == sound[1] != b""
    assert "sound is left out" in cut_out("in.mp4", "out.webm").stderr


def test_mistakes_are_named_and_lose_nothing():
    ffmpeg(*CLIP, "in.mp4")
    ffmpeg("-f", "lavfi", "-i", "sine=d=0.1", "sound.wav")
    Path("page.mp4").write_text("<html>")
    Path("out.mp4").write_text("earlier")
    before = {file: file.read_bytes() for file in Path().iterdir()}
    for source, result, message in [
        ("absent.mp4", "out.mp4", "cannot read absent.mp4: No such file"),
        ("page.mp4", "out.mp4", "cannot read page.mp4: Invalid data"),
        ("sound.wav", "out.mp4", "cannot find a video in sound.wav"),
        ("in.mp4", "./in.mp4", "would replace the video itself"),
        ("in.mp4", "out.txt", "end its name in .mp4"),
        ("in.mp4", "absent/out.mp4", "cannot write absent/out.mp4: No such file"),
    ]:
        assert message in cut_out(source, result, status=1).stderr
    assert "give --head" in run("detect_video", "--model", "matte.onnx", "in.mp4", "out.mp4", status=1).stderr
    forced = run("detect_video", "--model", "matte.onnx", "--head", "yolo", "in.mp4", "out.mp4", status=1)
    assert "a YOLO head has" in forced.stderr
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def test_a_video_that_is_cut_short_gives_what_it_has_and_says_so():
    ffmpeg("-f", "lavfi", "-i", "testsrc2=96x64:d=2", "-movflags", "faststart", "whole.mp4")
    data = Path("whole.mp4").read_bytes()
    Path("in.mp4").write_bytes(data[: len(data) * 2 // 3])
    assert "damaged" in cut_out("in.mp4", status=1).stderr
    assert 10 < len(frames("out.mp4")) < 50


@pytest.mark.parametrize("objectness", [False, True])
def test_a_yolos_boxes_are_drawn_where_they_are_in_the_frame(objectness):
    rows = np.zeros((1, 20, 5 + objectness), np.float32)
    rows[0, :2] = [[30, 28, 12, 16, *[0.9] * (1 + objectness)], [30, 28, 12, 15, *[0.8] * (1 + objectness)]]
    head = rows if objectness else rows.transpose(0, 2, 1)
    model = onnx.parser.parse_model(
        f"{HEADER} yolo (float[1,3,48,48] x) => (float{list(head.shape)} y) {{ y = Identity(k) }}"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(head, "k"))
    onnx.save(model, "model.onnx")
    Path("labels.txt").write_text('%{pts} "x":\n')
    ffmpeg(*CLIP, "-s", "768x512", "in.mp4")
    lines = run("detect_video", "--model", ".", "--json", "in.mp4", "out.mp4").stdout.splitlines()
    found = [[(each["name"], each["box"]) for each in json.loads(line)["objects"]] for line in lines]
    assert found == [[('%{pts} "x":', [384, 192, 576, 448])]] * 5
    made = frames("out.mp4")
    assert made[:, 447, 400:560, :2].min() > 150  # gold
    assert np.abs(made[:, 300:400, 440:520] - BLUE).max() <= 6


def test_detr_finds_the_cup_and_the_spoon():
    ffmpeg("-i", PHOTOS / "coffee.png", "-pix_fmt", "yuv420p", "in.mp4")
    (line,) = run("detect_video", "--model", DEPS / "detr", "--json", "in.mp4", "out.mp4").stdout.splitlines()
    boxes = {each["name"]: each["box"] for each in json.loads(line)["objects"]}
    assert boxes["cup"] == pytest.approx([172, 18, 412, 285], abs=25)
    assert boxes["spoon"] == pytest.approx([325, 65, 428, 326], abs=25)


FACE, SUIT, FLAG, SHUTTLE = (110, 225), (380, 150), (100, 30), (120, 420)


def test_the_selfie_model_keeps_the_astronaut():
    ffmpeg("-i", PHOTOS / "astronaut.png", "-pix_fmt", "yuv420p", "in.mp4")
    run("remove_background", "--model", DEPS / "selfie", "in.mp4", "out.mp4")
    (given,), (made,) = frames("in.mp4"), frames("out.mp4")
    assert all(np.abs(made[place] - given[place]).max() < 20 for place in (FACE, SUIT))
    assert all(np.abs(made[place] - GREEN).max() < 8 for place in (FLAG, SHUTTLE))


def test_segment_marks_the_astronaut():
    plain = ["--mean", "0,0,0", "--std", "1,1,1"]
    run("segment", "--model", DEPS / "selfie", *plain, "--output", ".", PHOTOS / "astronaut.png")
    given, made = (
        np.asarray(Image.open(file).convert("RGB")) for file in (PHOTOS / "astronaut.png", "astronaut.result.png")
    )
    assert [(made[place] != given[place]).any() for place in (FACE, SUIT, FLAG, SHUTTLE)] == [True, True, False, False]
