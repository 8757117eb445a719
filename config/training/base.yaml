# The first leg of `base`: `tiny`, given by --init, with a second branch, more updates and a wider fine stage.
preset: base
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
