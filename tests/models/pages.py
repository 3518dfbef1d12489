"""Twenty pages of text of different sizes in pages/, a page of another size for warming up, and what each says."""

import json
import random
import sys
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

WORDS = """
the of and to in that for with from by this each all after before between under over through without harbour river
bridge market garden winter summer morning evening letter number paper window kitchen station village mountain island
forest engine signal report budget invoice delivery payment account balance meeting schedule quarter council library
museum teacher doctor farmer sailor builder carries measures follows returns crosses opens closes repairs explains
counts narrow bright quiet heavy early distant wooden silver frozen careful useful ordinary January March Tuesday Friday
North South Chapter Total Order Figure
""".split()  # noqa: SIM905


def sentence_part(chance):
    if chance.random() < 0.08:
        return chance.choice([str(chance.randrange(10, 9999)), f"{chance.uniform(1, 500):.2f}"])
    return chance.choice(WORDS) + chance.choices(["", ",", "."], [20, 1, 1])[0]


def render(seed, width, height):
    """Some pages have two columns, tinted paper or a tilt, and every tenth is upside down."""
    chance = random.Random(seed)
    paper = chance.choice([(255, 255, 255), (255, 255, 255), (245, 238, 220), (228, 236, 245)])
    page = Image.new("RGB", (width, height), paper)
    draw = ImageDraw.Draw(page)
    size = chance.randrange(18, 33)
    font = ImageFont.load_default(size)
    columns = 2 if width > 1200 else 1
    column_width = (width - 60) // columns
    lines = []
    for y in range(60, height - 60 - size, int(size * chance.uniform(1.6, 2.1))):
        for column in range(columns):
            room = (column_width - 90) * chance.choice([1, 1, 1, chance.uniform(0.3, 1)])
            text = chance.choice(WORDS)
            while font.getlength(longer := f"{text} {sentence_part(chance)}") < room:
                text = longer
            draw.text((60 + column * column_width, y), text, (20, 20, 30), font)
            lines.append(text)
    if seed % 4 == 3:
        page = page.rotate(chance.uniform(-3, 3), Image.BICUBIC, fillcolor=paper)
    return page.rotate(180 if seed % 10 == 8 else 0), lines


if __name__ == "__main__":
    folder = Path(sys.argv[1], "pages")
    folder.mkdir(exist_ok=True)
    truth = {}
    for number in range(20):
        name = f"page-{number:02}.png"
        picture, truth[name] = render(number, 640 + number * 47, 600 + number * 7 % 20 * 51)
        picture.save(folder / name)
    (folder / "text.json").write_text(json.dumps(truth))
    render(20, 600, 500)[0].save(Path(sys.argv[1], "small_page.png"))
