#!/usr/bin/python3
"""Prints Pillow's least times for the RGB antialias-bicubic rows, in microseconds.

Pillow has no C interface, so it cannot be a module of tessera-benchmark. These times are of its
resize alone, without the conversion to float32 NCHW.
"""

import time
import timeit
from functools import partial

import PIL
from PIL import Image

for width, height in [(1920, 1080), (640, 480)]:
    image = Image.effect_noise((width, height), 40).convert("RGB")
    resize = partial(image.resize, (224, 224), Image.Resampling.BICUBIC)
    seconds = min(timeit.repeat(resize, timer=time.thread_time, number=1, repeat=50))
    print(f"RGB {width}x{height} to 224x224: {seconds * 1e6:.0f} Pillow {PIL.__version__}")
