# Grows `base`, given by --init, to 2.2 M parameters and 13.4 GMACs. It takes a GPU to train that many.
architecture:
  encoder_widths: [16, 48]
  context_widths: [16, 48, 64, 64, 80, 80]
  context_blocks: [1, 2, 2, 2, 2]
  fusion_widths: [32, 48, 64, 80]
  fusion_blocks: [1, 2, 2, 2]
  stages:
    - {stride: 4, iterations: 2, levels: 2, radius: 4, hidden: 64, upsampling: 2}
    - {stride: 2, iterations: 2, levels: 1, radius: 2, hidden: 32, upsampling: 2}
