# Output channels run along D1 and input channels along D2, whose products add up in one register.
name: array_16x16
operational_array: {dimensions: [D1, D2], sizes: [16, 16], unit_energy: 0.12, unit_area: 0}
dataflows:
  D1: ["K, 16"]
  D2: ["C, 16"]
memories:
  weight_registers:
    {size: 144, r_bw: 8, w_bw: 8, r_cost: 0.03, w_cost: 0.04, served_dimensions: [],
     operands: [I2], ports: [{fh: w_port_1, tl: r_port_1}],
     latency: 1, area: 0, r_port: 1, w_port: 1, rw_port: 0}
  accumulators:
    {size: 256, r_bw: 16, w_bw: 16, r_cost: 0.07, w_cost: 0.08, served_dimensions: [D2],
     operands: [O], ports: [{fh: w_port_1, tl: r_port_1, fl: w_port_2, th: r_port_2}],
     latency: 1, area: 0, r_port: 2, w_port: 2, rw_port: 0}
  sram:
    {size: 3_145_728, r_bw: 512, w_bw: 512, r_cost: 44, w_cost: 51, served_dimensions: [D1, D2],
     min_r_granularity: 128, min_w_granularity: 128, operands: [I1, I2, O],
     ports: [{fh: w_port_1, tl: r_port_1}, {fh: w_port_1, tl: r_port_1},
             {fh: w_port_1, tl: r_port_1, fl: w_port_1, th: r_port_1}],
     latency: 1, area: 0, r_port: 1, w_port: 1, rw_port: 0}
