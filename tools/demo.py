"""Search sentences by meaning, with a pretrained model run by the command line: demo.py INDWELL [QUESTION...]"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"
FACTS = [
    "Knead the dough for ten minutes, then leave it to rise.",
    "The night train to Vienna leaves from platform nine.",
    "A graphics card runs thousands of threads at once.",
    "Tomato plants want full sun and regular watering.",
    "The goalkeeper saved a penalty in the last minute.",
]
QUESTIONS = ["How do I bake bread?", "Why are GPUs fast?", "Who was the hero of the football match?"]


def embed(indwell: str, sentences: list[str]) -> "np.typing.NDArray[np.float64]":
    print(f"Fetching {MODEL} (90 MB, once)", flush=True)
    model = hf_hub_download(MODEL, "onnx/model.onnx")
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    encodings = tokenizer.encode_batch(sentences)  # padded to one length by the tokenizer's own settings
    mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
    ids = np.array([encoding.ids for encoding in encodings], np.int64)
    with tempfile.TemporaryDirectory() as folder:
        command = [indwell, "run", model, "--output-dir", folder]
        for name, array in {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0}.items():
            np.save(Path(folder, name), array)
            command += ["--input", f"{name}={Path(folder, name)}.npy"]
        subprocess.run(command, check=True)
        sums = (np.load(Path(folder, "output_0.npy")) * mask[..., None]).sum(axis=1)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))


def main() -> None:
    questions = sys.argv[2:] or QUESTIONS
    vectors = embed(sys.argv[1], FACTS + questions)
    for question, scores in zip(questions, vectors[len(FACTS) :] @ vectors[: len(FACTS)].T, strict=True):
        print(f"\n{question}")
        for index in np.argsort(-scores)[:2]:
            print(f"  {scores[index]:5.2f}  {FACTS[index]}")


if __name__ == "__main__":
    main()
