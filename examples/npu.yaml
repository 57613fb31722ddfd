# An accelerator with channels-last convolutions, for `gimbal adapt --backend`.
name: npu
types: [float, int32]
max_rank: 4
operators:
  - op: Conv
    depthwise: true
    rank: 4
    inputs: [channels-last, [1, 2, 3, 0]]
    outputs: [channels-last]
  - op: Conv
    rank: 4
    constant: [1, 2]
    attributes: {group: 1, kernel_shape: {max: 7}}
    inputs: [channels-last, [2, 3, 1, 0]]
    outputs: [channels-last]
  - op: [MaxPool, AveragePool]
    rank: 4
    inputs: [channels-last]
    outputs: [channels-last]
  - op: Softmax
    last_axis: true
  - Add, Sub, Mul, Div, Max, Min, Relu, Exp, Sqrt, MatMul, ReduceMean
  - Cast, Concat, Slice, Reshape, Transpose
