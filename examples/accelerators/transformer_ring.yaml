# An accelerator for transformers, in Stream's 2026 format and in one file: four 64x64 arrays in a
# ring, and two vector units that take the other operators, all on one bus to HBM. Operands are as
# wide as the model's element types. The figures are plausible for 7 nm, and describe no real chip.
name: transformer_ring
cores:
  0: &array
    name: array_64x64
    operator_types: [MatMul, Gemm, Conv, ConvTranspose, Einsum]
    operational_array:
      {dimensions: [D1, D2], sizes: [64, 64], systolic_dimensions: [D1, D2], unit_energy: 0.35}
    memories:
      weight_registers:
        {size: 256, r_cost: 0.05, w_cost: 0.06, operands: [I2], served_dimensions: [], ports: [
          {name: r_port_1, type: read, bandwidth_min: 16, bandwidth_max: 32, allocation: ["I2, tl"]},
          {name: w_port_1, type: write, bandwidth_min: 16, bandwidth_max: 32, allocation: ["I2, fh"]}]}
      accumulators:
        {size: 4096, r_cost: 0.3, w_cost: 0.35, operands: [O], served_dimensions: [D2], ports: [
          {name: r_port_1, type: read, bandwidth_min: 16, bandwidth_max: 64, allocation: ["O, tl", "O, th"]},
          {name: w_port_1, type: write, bandwidth_min: 16, bandwidth_max: 64, allocation: ["O, fl", "O, fh"]}]}
      inputs:
        size: 8_388_608
        r_cost: 290
        w_cost: 330
        operands: [I1, O]
        served_dimensions: [D1, D2]
        ports:
          - {name: r_port_1, type: read, bandwidth_min: 256, bandwidth_max: 4096,
             allocation: ["I1, tl", "O, tl", "O, th"]}
          - {name: w_port_1, type: write, bandwidth_min: 256, bandwidth_max: 4096,
             allocation: ["I1, fh", "O, fl", "O, fh"]}
      weights:
        {size: 16_777_216, r_cost: 400, w_cost: 440, operands: [I2], served_dimensions: [D1, D2], ports: [
          {name: r_port_1, type: read, bandwidth_min: 256, bandwidth_max: 4096, allocation: ["I2, tl"]},
          {name: w_port_1, type: write, bandwidth_min: 256, bandwidth_max: 4096, allocation: ["I2, fh"]}]}
  1: *array
  2: *array
  3: *array
  4: &vector
    name: vector_128
    operational_array: {dimensions: [D1], sizes: [128], unit_energy: 0.6}
    memories:
      sram:
        size: 8_388_608
        r_cost: 540
        w_cost: 330
        operands: [I1, I2, O]
        served_dimensions: [D1]
        ports:
          - {name: r_port_1, type: read, bandwidth_min: 256, bandwidth_max: 8192,
             allocation: ["I1, tl", "I2, tl", "O, tl", "O, th"]}
          - {name: w_port_1, type: write, bandwidth_min: 256, bandwidth_max: 4096,
             allocation: ["I1, fh", "I2, fh", "O, fl", "O, fh"]}
  5: *vector
  6:
    name: hbm
    type: offchip
    operational_array: {dimensions: [D1], sizes: [0], unit_energy: 0}
    memories:
      hbm:
        size: 137_438_953_472
        r_cost: 4000
        w_cost: 4200
        operands: [I1, I2, O]
        served_dimensions: [D1]
        ports:
          - {name: rw_port_1, type: read_write, bandwidth_min: 256, bandwidth_max: 1024,
             allocation: ["I1, fh", "I1, tl", "I2, fh", "I2, tl", "O, fh", "O, tl", "O, fl", "O, th"]}
offchip_core_id: 6
unit_energy_cost: 40
core_connectivity:
  - {cores: [0, 1], bandwidth: 2048}
  - {cores: [1, 2], bandwidth: 2048}
  - {cores: [2, 3], bandwidth: 2048}
  - {cores: [3, 0], bandwidth: 2048}
  - {cores: [0, 4], bandwidth: 2048}
  - {cores: [1, 4], bandwidth: 2048}
  - {cores: [2, 5], bandwidth: 2048}
  - {cores: [3, 5], bandwidth: 2048}
  - {type: bus, cores: [0, 1, 2, 3, 4, 5, 6], bandwidth: 1024}
