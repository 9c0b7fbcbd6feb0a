"""Whole models, built from sizes. `input_shape` is that of one example, channels first."""

from torchlean.nn.models._convolutional import CNN, NoisePredictor, ResNet, UNet
from torchlean.nn.models._dense import KAN, Actor, Autoencoder, Critic
from torchlean.nn.models._fourier import FNO
from torchlean.nn.models._patches import MaskedAutoencoder, ViT
from torchlean.nn.models._sequence import CausalTransformer, MambaModel, RecurrentModel

__all__ = [
    "CNN",
    "FNO",
    "KAN",
    "Actor",
    "Autoencoder",
    "CausalTransformer",
    "Critic",
    "MambaModel",
    "MaskedAutoencoder",
    "NoisePredictor",
    "RecurrentModel",
    "ResNet",
    "UNet",
    "ViT",
]
