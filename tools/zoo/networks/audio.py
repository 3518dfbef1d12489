"""A speech encoder, a vocoder and a recurrent network."""

from torch import Tensor, nn
from transformers import SpeechT5HifiGan, SpeechT5HifiGanConfig, WhisperConfig
from transformers.models.whisper.modeling_whisper import WhisperEncoder

from zoo.networks.parts import Adapter


def whisper(small: bool) -> nn.Module:
    layout = {"d_model": 512, "encoder_layers": 6, "encoder_attention_heads": 8, "encoder_ffn_dim": 2048}
    if small:
        layout = {"d_model": 64, "encoder_layers": 2, "encoder_attention_heads": 2, "encoder_ffn_dim": 128}
        layout |= {"num_mel_bins": 16, "max_source_positions": 24}
    return Adapter(WhisperEncoder(WhisperConfig(**layout)), lambda model, mel: model(mel).last_hidden_state)


def hifigan(small: bool) -> nn.Module:
    """V1, which makes 256 samples of each frame."""
    config = SpeechT5HifiGanConfig(
        model_in_dim=16 if small else 80,
        upsample_initial_channel=32 if small else 512,
        upsample_rates=[8, 2] if small else [8, 8, 2, 2],
        upsample_kernel_sizes=[16, 4] if small else [16, 16, 4, 4],
        resblock_kernel_sizes=[3, 7, 11],
        resblock_dilation_sizes=[[1, 5] if small else [1, 3, 5]] * 3,
        normalize_before=False,
    )
    return SpeechT5HifiGan(config)


class Recurrent(nn.Module):
    def __init__(self, features: int, width: int, classes: int) -> None:
        super().__init__()
        self.layers = nn.LSTM(features, width, num_layers=2, bidirectional=True, batch_first=True)
        self.head = nn.Linear(2 * width, classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.layers(x)[0])


def lstm(small: bool) -> nn.Module:
    return Recurrent(16, 32, 8) if small else Recurrent(80, 256, 64)
