# The first leg of `base`: `tiny`, given by --init, with a second branch, more updates and a wider fine stage.
preset: tiny
architecture:
  branches: [img, ev]
  fusion_blocks: [1, 1, 1, 2]
  stages:
    - {stride: 4, iterations: 2, levels: 2, radius: 4, hidden: 32, upsampling: 2}
    - {stride: 2, iterations: 2, levels: 1, radius: 2, hidden: 32, upsampling: 2}
seed: 1
scenes: 10000
cache: runs/scenes
steps: 900
batch: 6
rate: 8.0e-4
warm_up: 0.03
hold: 0.2
live_norms: 0.0
save_every: 150
validation_samples: 48
