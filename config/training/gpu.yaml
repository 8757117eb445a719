# A leg on one GPU for the model given by --init. Its pool takes 0.9 MB of the GPU's memory for each scene.
pool: 16000
crop: [512, 384]
batch: 32
workers: 7
rate: 3.0e-3
warm_up: 0.015
hold: 0.3
live_norms: 0.0
compile: true
save_every: 1000
validation_samples: 48
