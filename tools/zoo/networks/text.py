"""Text encoders, and a decoder with a cache."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import BertConfig, BertModel, DynamicCache, GPT2Config, GPT2LMHeadModel, MPNetConfig, MPNetModel

from zoo.catalog import SMALLEST_VOCABULARY
from zoo.networks.parts import Adapter

SMALL_ENCODER = {
    "vocab_size": SMALLEST_VOCABULARY,
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 128,
    "max_position_embeddings": 64,
}


def bert(small: bool) -> nn.Module:
    model = BertModel(BertConfig(**SMALL_ENCODER if small else {}, use_cache=False), add_pooling_layer=False)
    return Adapter(model, lambda model, ids, mask, types: model(ids, mask, types).last_hidden_state)


def mpnet(small: bool) -> nn.Module:
    model = MPNetModel(MPNetConfig(**SMALL_ENCODER if small else {}), add_pooling_layer=False)
    return Adapter(model, lambda model, ids, mask: model(ids, mask).last_hidden_state)


def decode(model: Any, ids: Tensor, mask: Tensor, positions: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
    cache = DynamicCache(config=model.config)
    for layer, keys, values in zip(cache.layers, past[::2], past[1::2], strict=True):
        # Filling it through `update` would export a concatenation with an empty tensor.
        layer.lazy_initialization(keys, values)
        layer.keys, layer.values = keys, values
    logits = model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache, use_cache=True).logits
    return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def distilgpt2(small: bool) -> nn.Module:
    narrow = {"vocab_size": SMALLEST_VOCABULARY, "n_embd": 32, "n_head": 2, "n_layer": 2, "n_positions": 64}
    config = GPT2Config(**narrow if small else {"n_layer": 6}, bos_token_id=0, eos_token_id=0)
    return Adapter(GPT2LMHeadModel(config), decode)


class FixedCacheDecoder(nn.Module):
    """One step of GPT-2 with a cache of fixed size, written in place, so that one CUDA graph serves all steps."""

    def __init__(self, model: Any, capacity: int) -> None:
        super().__init__()
        self.model = model
        heads, weights = model.config.n_head, model.lm_head.weight
        self.cache_shape = (1, heads, capacity, model.config.n_embd // heads)
        self.like = {"dtype": weights.dtype, "device": weights.device}

    def empty_cache(self) -> list[Tensor]:
        return [torch.zeros(self.cache_shape, **self.like) for _ in range(2 * self.model.config.n_layer)]

    def forward(self, token: Tensor, position: Tensor, *cache: Tensor) -> Tensor:
        _, heads, capacity, head_size = self.cache_shape
        body = self.model.transformer
        x = body.wte(token) + body.wpe(position)
        visible = (torch.arange(capacity, device=token.device) <= position).view(1, 1, 1, capacity)
        for block, keys, values in zip(body.h, cache[::2], cache[1::2], strict=True):
            query, key, value = block.attn.c_attn(block.ln_1(x)).view(3, 1, heads, 1, head_size)
            keys.index_copy_(2, position[0], key)
            values.index_copy_(2, position[0], value)
            attended = functional.scaled_dot_product_attention(query, keys, values, visible)
            x = x + block.attn.c_proj(attended.reshape(x.shape))
            x = x + block.mlp(block.ln_2(x))
        return self.model.lm_head(body.ln_f(x))
