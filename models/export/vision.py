"""Image models, for one picture of 224 by 224."""

from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn

from models.export.writing import write
from models.feeds import images


def dinov2(path: Path) -> None:
    network = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    write(path, network, lambda net, x: [net(x).last_hidden_state], [images()], ["last_hidden_state"])


def resnet18(path: Path) -> None:
    network = _ResNet18()
    network.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    write(path, network, lambda net, x: [net(x)], [images()], ["logits"])


def resnet50(path: Path) -> None:
    _write_classifier(path, transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50"))


def mobilenet(path: Path) -> None:
    """Seeded weights. The batch norms learn their statistics from some pictures, which keeps activations near 1."""
    # Without TensorFlow's padding, the layers are those of torchvision's model.
    network = transformers.MobileNetV2ForImageClassification(
        transformers.MobileNetV2Config(num_labels=1000, tf_padding=False)
    )
    torch.manual_seed(0)
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight)
        elif isinstance(layer, nn.BatchNorm2d):
            nn.init.uniform_(layer.weight, 0.5, 1.0)
            nn.init.normal_(layer.bias, 0.5, 0.25)
            layer.momentum = 1.0
    with torch.no_grad():
        network.train()(torch.from_numpy(images(batch=8, seed=1)["pixel_values"]))
    _write_classifier(path, network)


def _write_classifier(path: Path, network: Any) -> None:
    write(path, network, lambda net, x: [net(x).logits], [images()], ["logits"])


def _convolution(channels: int, filters: int, taps: int, stride: int) -> tuple[Any, Any]:
    return nn.Conv2d(channels, filters, taps, stride, taps // 2, bias=False), nn.BatchNorm2d(filters)


class _Block(nn.Module):
    def __init__(self, channels: int, filters: int) -> None:
        super().__init__()
        stride = filters // channels
        self.conv1, self.bn1 = _convolution(channels, filters, 3, stride)
        self.conv2, self.bn2 = _convolution(filters, filters, 3, 1)
        self.downsample = nn.Sequential(*_convolution(channels, filters, 1, stride)) if stride > 1 else nn.Identity()

    def forward(self, x: Any) -> Any:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


class _ResNet18(nn.Sequential):
    """With the names that timm's weights have. timm itself would need torchvision."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = _convolution(3, 64, 7, 2)
        self.act1, self.maxpool = nn.ReLU(), nn.MaxPool2d(3, 2, 1)
        for number, (channels, filters) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
            self.add_module(f"layer{number}", nn.Sequential(_Block(channels, filters), _Block(filters, filters)))
        self.global_pool = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.fc = nn.Linear(512, 1000)
