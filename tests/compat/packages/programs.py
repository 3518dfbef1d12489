"""Programs that use other people's packages, and know nothing of indwell: `programs.py NAME FOLDER RESULT`.

Each takes its models from FOLDER, and writes arrays to the .npz file RESULT. With PROGRAMS_ON_GPU set, it asks its
package for CUDA.
"""

import os
import sys
from pathlib import Path

import numpy as np

PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SENTENCES = ["The harbour freezes early in January.", "A sailor repairs the wooden bridge, and counts its planks."]
PAGES = Path(os.environ["INDWELL_BUILD"], "test-models", "pages")
ON_GPU = "PROGRAMS_ON_GPU" in os.environ
PROVIDER = "CUDAExecutionProvider" if ON_GPU else "CPUExecutionProvider"


def rapidocr(folder):
    from rapidocr import RapidOCR

    reader = RapidOCR(params={"EngineConfig.onnxruntime.use_cuda": ON_GPU})
    pages = [reader(PAGES / name) for name in ("page-00.png", "page-03.png")]
    return {
        "lines": [line for page in pages for line in page.txts],
        "boxes": np.concatenate([page.boxes for page in pages]),
        "scores": [score for page in pages for score in page.scores],
    }


def fastembed(folder):
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name = "Xenova/all-MiniLM-L6-v2"
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, normalization=True, sources=ModelSource(hf=name), dim=384)
    model = TextEmbedding(name, specific_model_path=str(folder / "minilm"), providers=[PROVIDER])
    return {"vectors": list(model.embed([*SENTENCES, "The port is frozen in winter."]))}


def speak(folder, **noise):
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(folder / "piper" / PIPER_VOICE, use_cuda=ON_GPU)
    chunks = list(voice.synthesize(" ".join(SENTENCES), SynthesisConfig(**noise)))
    return [chunk.audio_float_array for chunk in chunks], voice.config.sample_rate


def piper(folder):
    import onnxruntime

    plain, _ = speak(folder, noise_scale=0.0, noise_w_scale=0.0)
    onnxruntime.set_seed(7)
    return {"audio": np.concatenate(plain), "seeded": np.concatenate(speak(folder)[0])}


def silero_vad(folder):
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    (first, second), rate = speak(folder, noise_scale=0.0, noise_w_scale=0.0)
    audio = np.concatenate([np.zeros(rate), first, np.zeros(2 * rate), second, np.zeros(rate)])
    resampled = np.interp(np.arange(0, len(audio), rate / 16000), np.arange(len(audio)), audio)
    samples = torch.from_numpy(resampled.astype(np.float32))
    model = load_silero_vad(onnx=True)
    spans = [[span["start"], span["end"]] for span in get_speech_timestamps(samples, model)]
    return {"spans": spans, "chances": model.audio_forward(samples, 16000).numpy()}


def rembg(folder):
    os.environ["U2NET_HOME"] = str(folder)
    from PIL import Image
    from rembg import new_session, remove

    session = new_session("u2net_custom", model_path=str(folder / "u2net.onnx"))
    return {"cut_out": np.asarray(remove(Image.open(PAGES / "page-00.png"), session=session))}


def optimum(folder):
    import torch
    from optimum.onnxruntime import ORTModelForCausalLM, ORTModelForFeatureExtraction
    from transformers import AutoTokenizer

    device = "cuda" if ON_GPU else "cpu"
    prompt = torch.tensor([[5, 9, 2, 40], [7, 7, 31, 12]], device=device)
    tokens = AutoTokenizer.from_pretrained(folder / "minilm")(SENTENCES, padding=True, return_tensors="pt").to(device)
    results = {}
    for mode, bound in (("bound", True), ("plain", False)):
        loading = {"use_io_binding": bound, "provider": PROVIDER}
        decoder = ORTModelForCausalLM.from_pretrained(folder / "gpt2", use_cache=True, **loading)
        assert (decoder.use_io_binding, decoder.can_use_cache) == (bound, True)
        options = {"attention_mask": torch.ones_like(prompt), "max_new_tokens": 12, "pad_token_id": 0}
        greedy = decoder.generate(prompt, **options, return_dict_in_generate=True, output_logits=True)
        results[f"tokens_{mode}"], results[f"logits_{mode}"] = greedy.sequences, torch.stack(greedy.logits)
        results[f"beams_{mode}"] = decoder.generate(prompt, **options, num_beams=3)
        encoder = ORTModelForFeatureExtraction.from_pretrained(folder / "minilm", **loading)
        results[f"states_{mode}"] = encoder(**tokens).last_hidden_state
    return {name: tensor.cpu().numpy() for name, tensor in results.items()}


def extensions(folder):
    import onnxruntime
    from onnxruntime_extensions import get_library_path

    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(get_library_path())
    session = onnxruntime.InferenceSession(folder / "tokenizer.onnx", options)
    ids, *_ = session.run(None, {"text": np.array(SENTENCES[:1])})
    return {"ids": ids}


if __name__ == "__main__":
    name, folder, result = sys.argv[1:]
    arrays = globals()[name](Path(folder))
    np.savez(result, runtime=sys.modules["onnxruntime"].InferenceSession.__module__, **arrays)
