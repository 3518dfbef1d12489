"""torch.compile at its best: static shapes, frozen weights, channels last, TF32, and all inside one CUDA graph."""

from collections.abc import Callable
from typing import Any

import torch
import torch._inductor.config
from torch import Tensor

from zoo import weights
from zoo.export import as_tuple
from zoo.networks.text import FixedCacheDecoder
from zoo.sides.base import WARMING_RUNS, Figures, Side, Trial, elapsed_ms, relative_error

Step = Callable[[], Any]


class Compiled(Side):
    def __init__(self, trial: Trial) -> None:
        super().__init__(trial)
        torch.set_grad_enabled(False)
        torch._inductor.config.freezing = True
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True
        element = torch.float16 if trial.precision == "fp16" else torch.float32
        self.model = weights.build(self.subject).to(trial.device, element, memory_format=torch.channels_last)
        self.position = torch.zeros(1, 1, dtype=torch.int64, device=trial.device)
        self.step = self.decoding_step() if self.subject.form.decoded_tokens else self.usual_step()
        self.wait = torch.cuda.current_stream().synchronize if self.on_gpu else lambda: None

    def usual_step(self) -> Step:
        given = weights.tensors(self.subject.inputs(0, self.trial.precision), self.trial.device)
        inputs = [each.contiguous(memory_format=torch.channels_last) if each.dim() == 4 else each for each in given]
        compiled = torch.compile(self.model, dynamic=False)
        return lambda: compiled(*inputs)

    def decoding_step(self) -> Step:
        decoder = FixedCacheDecoder(self.model.model, self.subject.form.decoded_tokens)
        tokens = torch.from_numpy(self.subject.whole_text("fp32")["input_ids"]).to(self.trial.device)
        cache, compiled = decoder.empty_cache(), torch.compile(decoder, dynamic=False)

        def step() -> Tensor:
            logits = compiled(tokens.gather(1, self.position), self.position, *cache)
            self.position += 1
            return logits

        return step

    def load(self) -> Figures:
        return {"load_ms": elapsed_ms(lambda: (self.step(), self.wait()))}

    def capture(self) -> Figures:
        """A network that calls on the host cannot be captured, and is left as it is."""
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        try:
            with torch.cuda.stream(stream):
                for _ in range(WARMING_RUNS):
                    self.step()
                with torch.cuda.graph(graph, stream=stream):
                    outputs = self.step()
        except RuntimeError as error:
            torch.cuda.synchronize()
            return {"graphed": False, "why_not_graphed": str(error)[:300]}

        def replay() -> Any:
            graph.replay()
            return outputs

        # The graph reads memory that the step holds.
        self.captured_step, self.step = self.step, replay
        torch.cuda.synchronize()
        torch.cuda.empty_cache()
        return {"graphed": True}

    def run_once(self) -> Any:
        outputs = self.step()
        self.wait()
        return outputs

    def decode(self) -> Any:
        self.position.zero_()
        for _ in range(self.subject.form.decoded_tokens):
            logits = self.run_once()
        return logits

    def warm_up(self) -> Figures:
        self.warm_run = self.decode if self.subject.form.decoded_tokens else self.run_once
        return self.capture() if self.on_gpu else {}

    def check(self) -> Figures:
        """Apart from `warm_up`, so that compiling need not wait for the truth."""
        truth = self.subject.truth("decoded" if self.subject.form.decoded_tokens else 0)
        outputs = [each.float().cpu().numpy() for each in as_tuple(self.warm_run())]
        return {"errors": {"warm": relative_error(dict(zip(truth, outputs, strict=True)), truth)}}
