"""Runs YuNet on the float32 NCHW tensor on standard input, and prints its best score and box."""

import json
import sys

import numpy as np
import onnxruntime

SIDE = 640

session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
tensor = np.frombuffer(sys.stdin.buffer.read(), np.float32).reshape(1, 3, SIDE, SIDE)
names = [output.name for output in session.get_outputs()]
heads = dict(zip(names, session.run(names, {session.get_inputs()[0].name: tensor})))

candidates = []
for stride in (8, 16, 32):
    scores = np.sqrt(heads[f"cls_{stride}"] * heads[f"obj_{stride}"]).ravel()
    best = int(scores.argmax())
    row, column = divmod(best, SIDE // stride)
    box = heads[f"bbox_{stride}"][0, best]
    centre = (box[:2] + (column, row)) * stride
    size = np.exp(box[2:]) * stride
    candidates.append([float(value) for value in (scores[best], *(centre - size / 2), *size)])
print(json.dumps(max(candidates)))
