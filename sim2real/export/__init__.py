"""A policy as a file that runs without Python: an ONNX model, or C99."""

from sim2real.export.files import FORMATS, write_policy
from sim2real.export.wiring import Wiring

__all__ = ["FORMATS", "Wiring", "write_policy"]
