"""Forms that cannot be run are listed with the unknown operators, before anything runs."""

import pytest

import gimbal
from support.models import parse


def test_all_refusals_come_in_one_list():
    model = parse(
        """g (string[2] s, uint8[66] b, float[1,2,8] x, float[8,24] w)
              => (bool[2] m, float[] d, float[] a, float[] g, float[] h, float[] u) {
            [words] m = RegexFullMatch <pattern = "[[:greek:]]"> (s)
            [blocks] d = DequantizePacked <format = "gguf:iq2_xxs", shape = [256]> (b)
            [turning] a = com.microsoft.Attention <num_heads = 2, do_rotary = 1> (x, w)
            [plain] g = com.microsoft.Attention <num_heads = 2, do_rotary = 0> (x, w)
            [scores] h, k, v, qk = com.microsoft.MultiHeadAttention <num_heads = 2> (x, x, x)
            [other] u = example.Unheard(x)
        }""",
        29,
    )
    with pytest.raises(gimbal.Error, match="5 operators are not supported") as refusal:
        gimbal.Session(model)
    message = str(refusal.value)
    for part in ("words", "blocks", "iq2_xxs", "turning", "do_rotary=1", "scores", "qk", "other"):
        assert part in message
    assert "plain" not in message


@pytest.mark.parametrize("pattern", ['"(?=a)"', "@given"])
def test_a_form_inside_a_function(pattern):
    model = parse(f"""<ir_version: 10, opset_import: ["": 21, "local": 1]>
        g (string[2] s) => (bool[2] m) {{ m = local.Match <given = "(?=a)"> (s) }}
        <domain: "local", opset_import: ["": 21]>
        Match <given> (s) => (m) {{ m = RegexFullMatch <pattern: string = {pattern}> (s) }}""")
    with pytest.raises(gimbal.Error, match=r"RegexFullMatch \(the pattern"):
        gimbal.Session(model)
