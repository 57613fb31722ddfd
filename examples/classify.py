"""Runs the example classifier on one image: python classify.py examples/classifier.onnxtxt"""

import sys

import numpy as np

import gimbal

session = gimbal.Session(gimbal.optimize(sys.argv[1]), threads=1)
diagonal = np.eye(8, dtype=np.float32).reshape(1, 1, 8, 8)
(scores,) = session.run(None, {"image": diagonal})
for label, score in enumerate(scores[0]):
    print(f"class {label}: {score:.4f}")
