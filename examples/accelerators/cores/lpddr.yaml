name: lpddr
operational_array: {dimensions: [D1], sizes: [0], unit_energy: 0, unit_area: 0}
memories:
  dram:
    {size: 17_179_869_184, r_bw: 64, w_bw: 64, r_cost: 380, w_cost: 410, served_dimensions: [D1],
     operands: [I1, I2, O],
     ports: [{fh: rw_port_1, tl: rw_port_1}, {fh: rw_port_1, tl: rw_port_1},
             {fh: rw_port_1, tl: rw_port_1, fl: rw_port_1, th: rw_port_1}],
     latency: 1, area: 0, r_port: 0, w_port: 0, rw_port: 1}
