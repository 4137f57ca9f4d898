"""Writes timm's pretrained ResNet-18 as ONNX, so that a function needs no PyTorch."""

import sys
from typing import Any

import onnx
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

MODEL = "timm/resnet18.a1_in1k"


class Network:
    """Each method adds layers after the value `x`, and names their output."""

    def __init__(self, weights: dict[str, Any]) -> None:
        self.weights = weights
        self.nodes: list[Any] = []

    def add(self, operator: str, *inputs: str, **attributes: object) -> str:
        output = f"value{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(operator, inputs, [output], **attributes))
        return output

    def convolve(self, x: str, convolution: str, norm: str, stride: int) -> str:
        kernel = f"{convolution}.weight"
        padding = self.weights[kernel].shape[-1] // 2
        x = self.add("Conv", x, kernel, strides=[stride] * 2, pads=[padding] * 4)
        parts = ("weight", "bias", "running_mean", "running_var")
        return self.add("BatchNormalization", x, *(f"{norm}.{part}" for part in parts))

    def block(self, x: str, name: str) -> str:
        stride = 2 if f"{name}.downsample.0.weight" in self.weights else 1
        y = self.add("Relu", self.convolve(x, f"{name}.conv1", f"{name}.bn1", stride))
        y = self.convolve(y, f"{name}.conv2", f"{name}.bn2", 1)
        if stride == 2:
            x = self.convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.add("Relu", self.add("Add", x, y))

    def classify(self, x: str) -> str:
        x = self.add("Relu", self.convolve(x, "conv1", "bn1", 2))
        x = self.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for layer in range(1, 5):
            x = self.block(self.block(x, f"layer{layer}.0"), f"layer{layer}.1")
        x = self.add("Flatten", self.add("GlobalAveragePool", x))
        return self.add("Gemm", x, "fc.weight", "fc.bias", transB=1)


def convert(path: str) -> None:
    network = Network(load_file(hf_hub_download(MODEL, "model.safetensors")))
    scores = network.classify("photo")
    used = {name for node in network.nodes for name in node.input} & network.weights.keys()
    tensor, floats = onnx.helper.make_tensor_value_info, onnx.TensorProto.FLOAT
    graph = onnx.helper.make_graph(
        network.nodes,
        MODEL,
        [tensor("photo", floats, [1, 3, "height", "width"])],
        [tensor(scores, floats, [1, 1000])],
        [onnx.numpy_helper.from_array(network.weights[name], name) for name in sorted(used)],
    )
    operators = [onnx.helper.make_opsetid("", 17)]
    onnx.save(onnx.helper.make_model(graph, opset_imports=operators, ir_version=8), path)


if __name__ == "__main__":
    convert(sys.argv[1])
