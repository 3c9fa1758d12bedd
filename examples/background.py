"""Background removal: each frame of a generated video is one row of a matrix."""

import matplotlib.pyplot as plt
import numpy as np

import factorcorr as fc

rng = np.random.default_rng(0)
frames, height, width = 120, 48, 72
y, x = np.indices((height, width))
scene = 110 + 1.2 * y + 35 * np.sin(x / 5) * (y < 20) + 30 * ((x // 9 + y // 7) % 2) * (y >= 20)
video = scene * np.linspace(0.75, 1.1, frames)[:, None, None]
for time, frame in enumerate(video):
    frame[np.hypot(x - 0.6 * time, y - 30 - 8 * np.sin(time / 9)) < 6] = 20
    frame[8:20, (110 - time) % width :][:, :5] = 250
video += rng.normal(0, 2, video.shape)

result = fc.decompose(video.reshape(frames, -1))
print(result.summary())

parts = {"frame": video, "low rank": result.low_rank(), "outliers": np.abs(result.sparse.toarray())}
figure, grid = plt.subplots(2, 3, figsize=(7, 3.4), layout="constrained")
for row, time in zip(grid, (25, 85), strict=True):
    for axes, (title, part) in zip(row, parts.items(), strict=True):
        axes.imshow(part[time].reshape(height, width), cmap="gray", vmin=0, vmax=255)
        axes.set(title=title if time == 25 else "", xticks=[], yticks=[])
figure.savefig("background.png", dpi=110)
