"""Label photos with a pretrained ResNet-50 through the `labels` example, and draw the result: demo.py PHOTO..."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont, ImageOps

from devtool.shell import BUILD, DEPS, say
from hub_model import fetch

REPOSITORY = "microsoft/resnet-50"
MODEL = DEPS / "resnet-50"
TOP = 3
COLUMNS, ROWS = 3, 8
PHOTO, GAP, LINE = (400, 280), 16, 34
PAPER, INK, TRACK, BAR = "#ffffff", "#1c2330", "#eef1f6", "#9cc7ff"


def draw_sheet(results: list[dict[str, Any]]) -> Image.Image:
    width, height = PHOTO[0] + GAP, PHOTO[1] + TOP * LINE + GAP
    sheet = Image.new(
        "RGB", (min(len(results), COLUMNS) * width + GAP, -(-len(results) // COLUMNS) * height + GAP), PAPER
    )
    draw = ImageDraw.Draw(sheet)
    font = ImageFont.load_default(19)
    for number, result in enumerate(results):
        left, top = GAP + number % COLUMNS * width, GAP + number // COLUMNS * height
        photo = ImageOps.exif_transpose(Image.open(result["file"]))
        photo = photo.point(lambda value: value / 257) if photo.mode == "I;16" else photo
        photo = ImageOps.fit(photo.convert("RGBA"), PHOTO)
        sheet.paste(photo, (left, top), photo)
        for row, label in enumerate(result["labels"]):
            y = top + PHOTO[1] + 4 + row * LINE
            for share, colour in [(1, TRACK), (label["probability"], BAR)]:
                draw.rectangle((left, y, left + share * (PHOTO[0] - 1), y + LINE - 5), colour)
            draw.text((left + 8, y + LINE / 2 - 2), label["name"], INK, font, "lm")
            draw.text((left + PHOTO[0] - 8, y + LINE / 2 - 2), f"{label['probability']:.0%}", INK, font, "rm")
    return sheet


def main() -> int:
    if not (MODEL / "model.onnx").exists():
        say(f"Fetching {REPOSITORY} (100 MB, once)")
        fetch(REPOSITORY, [], MODEL)
    command = [str(BUILD / "bin" / "labels"), "--model", str(MODEL), "--top", str(TOP), "--json", *sys.argv[1:]]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    results = [result for result in map(json.loads, done.stdout.splitlines()) if "labels" in result]
    for result in results:
        labels = ", ".join(f"{label['name']} {label['probability']:.0%}" for label in result["labels"])
        print(f"{Path(result['file']).name!r}: {labels}")
    if shown := [result for result in results if Path(result["file"]).exists()][: COLUMNS * ROWS]:
        draw_sheet(shown).save(BUILD / "demo.jpg", quality=90, subsampling=0)
        print(f"The picture is {BUILD / 'demo.jpg'}")
    return done.returncode


if __name__ == "__main__":
    sys.exit(main())
