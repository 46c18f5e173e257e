"""Caffe2 nets as ONNX models, with no Caffe2 installed."""

from tc_onnx.caffe2.conversion import convert
from tc_onnx.caffe2.nets import is_net

__all__ = ["convert", "is_net"]
