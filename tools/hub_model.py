"""Get a model from huggingface.co into a folder.

With FILEs, just those are fetched. Without, the repository must hold a ResNet or a DETR in the Transformers format,
such as microsoft/resnet-50 or facebook/detr-resnet-50, and it is written out as model.onnx and labels.txt.
"""

import argparse
import json
import shutil
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from hub_networks import Detr, ResNet
from onnx_builder import save


def convert(repository: str, folder: Path) -> None:
    config = json.loads(Path(hf_hub_download(repository, "config.json")).read_text(encoding="utf-8"))
    if not (ResNet.takes(config) or Detr.takes(config)):
        raise ValueError("it is no ResNet or DETR in the Transformers format. Name the ONNX files to fetch from it")
    weights = load_file(hf_hub_download(repository, "model.safetensors"))
    model = (ResNet(weights) if ResNet.takes(config) else Detr(weights)).build(config)
    names = [config["id2label"][str(index)].partition(",")[0] for index in range(len(config["id2label"]))]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "labels.txt").write_text("".join(f"{name}\n" for name in names), encoding="utf-8")
    save(model, folder)


def fetch(repository: str, files: list[str], folder: Path) -> None:
    try:
        for file in files:
            cached = hf_hub_download(repository, file)
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(cached, folder / Path(file).name)
        if not files:
            convert(repository, folder)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot get {repository}: {error}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="./dev model", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("repository", metavar="OWNER/NAME")
    parser.add_argument("files", nargs="*", metavar="FILE")
    options = parser.parse_args()
    fetch(options.repository, options.files, options.folder)
