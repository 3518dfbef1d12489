import json
import os
import shutil
import subprocess
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image, ImageDraw, ImageFont, ImageOps

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("INDWELL_BUILD", ROOT / "build"))
MODELS = BUILD / "test-models"
RESNET, PHOTOS = ROOT / ".deps" / "resnet-50", ROOT / ".deps" / "photos"
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
PAGE = ["The night train leaves at 21:45", "Platform 9", "Tickets are checked on board"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(program, *arguments, status=0):
    done = subprocess.run([BUILD / "bin" / program, *arguments], capture_output=True, errors="replace", timeout=300)
    assert done.returncode == status, done.stderr
    return done


def results(program, *arguments, status=0):
    return [json.loads(line) for line in run(program, "--json", *arguments, status=status).stdout.splitlines()]


def save_model(signature, body):
    header = '<ir_version: 10, opset_import: ["" : 17]>'
    onnx.save(onnx.parser.parse_model(f"{header} model {signature} {{ {body} }}"), "model.onnx")
    return ["--model", "."]


def channel_means():
    return save_model("(float[1,3,8,8] x) => (float[1,3] y)", "y = ReduceMean<axes = [2, 3], keepdims = 0>(x)")


def infer(model, pixels):
    session = onnxruntime.InferenceSession(model)
    return session.run(None, {session.get_inputs()[0].name: np.float32(pixels).transpose(2, 0, 1)[None]})[0][0]


def gradient(width=48, height=32):
    x, y = np.meshgrid(np.linspace(0, 255, width), np.linspace(0, 255, height))
    return Image.fromarray(np.uint8(np.dstack([x, y, (x + y) / 3])))


def as_loaded(*files):
    """A mask that is nowhere set leaves the overlay just as the picture was loaded."""
    model = save_model("(float[1,3,8,8] x) => (float[1,1,8,8] y)", "y = ReduceMax<axes = [1]>(x)")
    found = results("segment", *model, "--level", "99", "--output", "out", *files)
    return [np.int32(Image.open(result["overlay"])) for result in found]


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_every_orientation_tag(suffix):
    files = [f"{tag}.{suffix}" for tag in range(1, 9)]
    for tag, file in enumerate(files, 1):
        exif = Image.Exif()
        exif[0x0112] = tag
        gradient().save(file, exif=exif)
    for file, loaded in zip(files, as_loaded(*files), strict=True):
        assert abs(loaded - np.int32(ImageOps.exif_transpose(Image.open(file)))).max() <= 2, file


def test_every_kind_of_pixel():
    picture = gradient()
    gray = np.array(picture.convert("L"))
    for mode in ("1", "L", "P"):
        picture.convert(mode).save(f"{mode}.png")
    for mode in ("L", "CMYK"):
        picture.convert(mode).save(f"{mode}.jpg", progressive=True)
    expected = {file.name: Image.open(file).convert("RGB") for file in Path().iterdir()}

    Image.fromarray(np.uint16(gray) * 257).save("gray16.png")
    cv2.imwrite("rgb16.png", np.uint16(picture)[..., ::-1] * 257)
    expected |= {"gray16.png": np.dstack([gray] * 3), "rgb16.png": picture}
    clear = Image.merge("RGBA", [*picture.split(), picture.getchannel("R")])
    white = Image.merge("LA", [Image.new("L", picture.size, 255), picture.getchannel("R")])
    for name, image, backdrop in [("rgba", clear, "white"), ("pa", clear.quantize(), "white"), ("la", white, "black")]:
        image.save(f"{name}.png")
        below = Image.new("RGBA", image.size, backdrop)
        expected[f"{name}.png"] = Image.alpha_composite(below, image.convert("RGBA")).convert("RGB")
    for (name, image), loaded in zip(expected.items(), as_loaded(*expected), strict=True):
        assert abs(loaded - np.int32(image)).max() <= 2, name


def test_bad_files_are_reported_and_the_rest_go_on():
    Path("in").mkdir()
    Path("nothing").mkdir()
    for suffix in ("jpg", "png"):
        gradient(400, 300).save(whole := Path(f"in/good.{suffix.upper()}"))
        Path(f"in/cut.{suffix}").write_bytes(whole.read_bytes()[: whole.stat().st_size * 2 // 3])
    Path("in/empty.png").touch()
    Path("in/page.jpg").write_text("<html>")
    Path("in/notes.txt").write_text("no picture")
    shutil.copy("in/good.PNG", odd := 'in/\x1b[2J"é\n.png')

    found = results("labels", *channel_means(), "in", "missing.png", "nothing", status=1)
    errors = {result["file"]: result.get("error") for result in found}
    expected = {"in/cut.jpg": "cut short", "in/cut.png": "cut short", "in/empty.png": "empty", "in/page.jpg": "neither"}
    expected |= {"missing.png": "No such file", "nothing": "no PNG or JPEG"}
    assert {file for file, error in errors.items() if not error} == {odd, "in/good.JPG", "in/good.PNG"}
    assert len(errors) == 9
    assert all(words in errors[file] for file, words in expected.items())
    done = run("labels", "--model", ".", "in", status=1)
    assert "\x1b" not in done.stdout
    assert "in/cut.png: " in done.stderr
    assert "7 of 7" in done.stderr


def test_wrong_usage_and_wrong_models():
    gradient().save("a.png")
    run("labels", "a.png", status=2)
    assert "./dev model" in run("labels", "--model", "none.onnx", "a.png", status=1).stderr
    assert "one input" in run("labels", "--model", MODELS / "add_one.onnx", "a.png", status=1).stderr
    assert "'rec'" in run("ocr", "--models", ".", "a.png", status=1).stderr
    assert "no map" in run("segment", *channel_means(), "--output", ".", "a.png", status=1).stderr
    Path("labels.txt").write_text("red\ngreen\n")
    assert "2 names" in run("labels", "--model", ".", "a.png", status=1).stderr


def check_labels(model, photos, side, tolerance):
    for photo, result in zip(photos, results("labels", "--model", model, "--top", "3", *photos), strict=True):
        picture = Image.open(photo).convert("RGB")
        (width, height), half = picture.size, min(picture.size) * 7 / 16
        box = (width / 2 - half, height / 2 - half, width / 2 + half, height / 2 + half)
        odds = np.exp(infer(model, (np.array(picture.resize((side, side), Image.BICUBIC, box)) / 255 - MEAN) / STD))
        odds /= odds.sum()
        assert result["labels"][0]["class"] == odds.argmax()
        for label in result["labels"]:
            assert label["probability"] == pytest.approx(odds[label["class"]], abs=tolerance)
        yield result["labels"][0]["name"]


def test_labels_agree_with_python():
    channel_means()
    Path("labels.txt").write_bytes(b'\xef\xbb\xbfred\r\n"green"\r\nblue\r\n\r\n')
    gradient(90, 61).save("a.png")
    Image.new("RGB", (5, 300), "red").save("b.png")
    assert list(check_labels("model.onnx", ["a.png", "b.png"], 8, 0.003)) == ['"green"', "red"]


def test_labels_with_carriage_returns_alone():
    model = channel_means()
    Path("labels.txt").write_bytes(b"red\rgreen\rblue\r")
    Image.new("RGB", (8, 8), "blue").save("a.png")
    assert results("labels", *model, "a.png")[0]["labels"][0]["name"] == "blue"


def test_no_picture_in_a_folder_is_left_out_in_silence():
    Path("photos").mkdir()
    for name in ("a.jfif", "b.webp"):
        Image.new("RGB", (8, 8), "red").save(f"photos/{name}")
    read, refused = results("labels", *channel_means(), "photos", status=1)
    assert read["labels"][0]["class"] == 0
    assert "convert it" in refused["error"]


@pytest.mark.skipif(not (RESNET / "model.onnx").exists(), reason="./dev demo fetches the model and the photos")
def test_labels_agree_with_python_on_pretrained_weights():
    names = list(check_labels(RESNET / "model.onnx", [PHOTOS / "chelsea.png", PHOTOS / "coffee.png"], 224, 0.02))
    assert names[0] in ("Egyptian cat", "tabby", "tiger cat")
    assert names[1] == "espresso"


def page(size=(416, 192)):
    picture = Image.new("RGB", size, "white")
    for row, line in enumerate(PAGE):
        ImageDraw.Draw(picture).text((20, 20 + 55 * row), line, "black", ImageFont.load_default(26))
    return picture


def test_segment_agrees_with_python_on_the_text_detector():
    page().resize((500, 231)).save("a.png")
    options = ["--size", "416", "--level", "0.3", "--mean", "0.5,0.5,0.5", "--std", "0.5,0.5,0.5", "--output", "."]
    (result,) = results("segment", "--model", MODELS / "det.onnx", *options, "a.png")
    picture = Image.open("a.png")
    scores = infer(MODELS / "det.onnx", np.array(picture.resize((416, 192), Image.BILINEAR)) / 127.5 - 1)[0]
    expected = cv2.resize(scores, picture.size) > 0.3
    tinted = (np.array(Image.open(result["overlay"])) != np.array(picture)).any(axis=2)
    assert 0.05 < expected.mean() < 0.5
    assert (tinted & expected).sum() / (tinted | expected).sum() > 0.99
    assert result["classes"][1] == {"class": 1, "pixels": tinted.sum()}


def test_segment_picks_the_likeliest_class_and_keeps_results_apart():
    model = save_model("(uint8[1,h,w,3] x) => (float[1,h,w,3] y)", "y = Cast<to = 1>(x)")
    pixels = np.random.default_rng(1).integers(0, 256, (32, 64, 3), np.uint8)
    Path("more").mkdir()
    for file in ("a.png", "more/a.png"):
        Image.fromarray(pixels).save(file)
    first, second = results("segment", *model, "--size", "64", "--output", "out", "a.png", "more")
    assert [each["pixels"] for each in first["classes"]] == np.bincount(pixels.argmax(axis=2).ravel()).tolist()
    assert first["overlay"] != second["overlay"]


def test_ocr_reads_pages_at_any_angle_under_a_budget():
    angles = [0, 8, 90, 180, 270]
    for angle in angles:
        page().rotate(angle, Image.BICUBIC, expand=True, fillcolor="white").save(f"{angle}.png")
    Image.new("RGB", (1, 1)).save("dot.png")
    files = [f"{angle}.png" for angle in angles]
    *pages, dot = results(
        "ocr", "--models", MODELS, "--jobs", "3", "--budget", "400", "--draw", "out", *files, "dot.png"
    )
    for result in pages:
        assert [line["text"].replace(" ", "") for line in result["lines"]] == [line.replace(" ", "") for line in PAGE]
    assert dot["lines"] == []
    (left, top), _, (right, bottom), _ = pages[0]["lines"][1]["box"]
    assert 5 < left < 22 and 68 < top < 82 and 135 < right < 160 and 98 < bottom < 115
    assert Image.open("out/0.result.png").getpixel((round(left), round(top))) == (255, 40, 90)
    assert "Platform" in run("ocr", "--models", MODELS, "0.png").stdout.splitlines()[1]


def test_ocr_keeps_a_line_that_the_classifier_wrongly_turns_over():
    truth = json.loads((MODELS / "pages" / "text.json").read_text())["page-15.png"]
    (result,) = results("ocr", "--models", MODELS, MODELS / "pages" / "page-15.png")
    assert len(result["lines"]) == len(truth)
    assert sum(line["text"].startswith("budget invoice useful quarter") for line in result["lines"]) == 1
