# It has no dataflow, so its lanes take whichever loop suits a layer.
name: vector_32
operational_array: {dimensions: [D1], sizes: [32], unit_energy: 0.2, unit_area: 0}
memories:
  sram:
    {size: 1_572_864, r_bw: 768, w_bw: 512, r_cost: 47, w_cost: 38, served_dimensions: [D1],
     min_r_granularity: 128, min_w_granularity: 128, operands: [I1, I2, O],
     ports: [{fh: w_port_1, tl: r_port_1}, {fh: w_port_1, tl: r_port_1},
             {fh: w_port_1, tl: r_port_1, fl: w_port_1, th: r_port_1}],
     latency: 1, area: 0, r_port: 1, w_port: 1, rw_port: 0}
