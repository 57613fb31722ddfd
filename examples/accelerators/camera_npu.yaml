# A small int8 accelerator for vision, in Stream's 2024 format: two 16x16 arrays and a vector unit,
# each with its own SRAM. The figures are plausible for 16 nm, and describe no real chip.
# Sizes are in bits, bandwidths in bits per cycle and energies in pJ.
name: camera_npu
cores:
  0: array_16x16.yaml
  1: array_16x16.yaml
  2: vector_32.yaml
offchip_core: lpddr.yaml
core_connectivity:
  - 0, 1
  - 0, 2
  - 1, 2
bandwidth: 128
unit_energy_cost: 6
