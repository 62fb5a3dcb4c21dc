"""Computes for the stand-in TensorRT: reads an ONNX file, then answers each input until the stream ends."""

import sys

import numpy as np
import onnxruntime

source, sink = sys.stdin.buffer, sys.stdout.buffer
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
options.log_severity_level = 3
session = onnxruntime.InferenceSession(source.read(int.from_bytes(source.read(8), sys.byteorder)), options)
while header := source.read(32):
    shape = np.frombuffer(header, np.int64)
    pictures = np.frombuffer(source.read(int(shape.prod()) * 4), np.float32).reshape(shape)
    answer = session.run(None, {session.get_inputs()[0].name: pictures})[0]
    sink.write(np.array([answer.ndim, *answer.shape], np.int64).tobytes() + answer.tobytes())
    sink.flush()
