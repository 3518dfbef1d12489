"""A page of text in a font of straight strokes, so that no font file is needed."""

from itertools import pairwise

import numpy as np

# Each stroke is a run of points, a digit for x and one for y, on a grid 4 wide and 6 high.
STROKES = {
    "A": "062046 1434",
    "E": "40000646 0333",
    "F": "400006 0333",
    "H": "0006 4046 0343",
    "K": "0006 4004 1346",
    "L": "000646",
    "M": "0600244046",
    "N": "06004640",
    "T": "0040 2026",
    "V": "002640",
    "Y": "002340 2326",
    "2": "01103041420646",
    "4": "36300444",
    "7": "004016",
}
LINES = [
    "FLAT",
    "HEALTHY",
    "METAL247",
    "ELEVENTH",
    "MAYFLY742",
    "AMENTALFEAT",
    "HEAVYMANTLE7427",
    "THEKETTLELEFTTHEVALLEY",
]
WIDTH, LINE_HEIGHT, ADVANCE = 640, 48, 24


def render():
    page = np.zeros((len(LINES) * LINE_HEIGHT, WIDTH))
    y, x = np.mgrid[:LINE_HEIGHT, :ADVANCE]
    pixel = (x - 4) + 1j * (y - 12)
    for row, line in enumerate(LINES):
        for column, letter in enumerate(line):
            cell = page[row * LINE_HEIGHT :, 8 + column * ADVANCE :][:LINE_HEIGHT, :ADVANCE]
            for stroke in STROKES[letter].split():
                points = [4 * complex(int(a), int(b)) for a, b in zip(stroke[::2], stroke[1::2], strict=True)]
                for start, end in pairwise(points):
                    along = ((pixel - start) / (end - start)).real.clip(0, 1)
                    np.maximum(cell, (2 - abs(pixel - start - along * (end - start))).clip(0, 1), out=cell)
    return (255 * (1 - page)).astype(np.uint8)
