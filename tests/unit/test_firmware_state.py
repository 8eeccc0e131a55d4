"""The firmware carries a model's state as Python does, over a stand-in for TensorFlow Lite Micro."""

import os
import shlex
import subprocess
import sys

import numpy as np

from kit.bundles import laid_out
from kit.c import SANITIZERS, WARNINGS, compiled, entry_for
from kit.standins import HERE
from toolchain.board.state import Carrier
from toolchain.board.tensors import prepare, restore
from toolchain.records.artifact import Quantization, TensorSpec
from toolchain.records.packed import Packed
from toolchain.records.state import State
from toolchain.targets.c.workers.model_files import CModel
from toolchain.targets.ethos_u.target import TARGET
from toolchain.targets.ethos_u.workers.inputs import inputs_header, state_obstacle

COARSE = Quantization(scale=0.25, zero_point=-128)
FINE = Quantization(scale=0.11, zero_point=5)
INPUTS = [
    TensorSpec("copied", [1, 4], "int8", quantization=COARSE, state=State(output="same")),
    TensorSpec("given", [1, 4], "int8", quantization=FINE),
    TensorSpec(
        "converted",
        [1, 2, 1, 3],
        "int8",
        layout="NHWC",
        quantization=COARSE,
        state=State(output="other", initial=(0, 1, 2, 3, 4, 5)),
    ),
]
OUTPUTS = [
    TensorSpec("other", [1, 3, 2, 1], "int8", quantization=FINE),
    TensorSpec("answer", [1, 4], "int8", quantization=FINE),
    TensorSpec("same", [1, 4], "int8", quantization=COARSE),
]
# The network gives its input bytes in reverse, so that each state comes from another input.
NETWORK = "open('outputs.bin', 'wb').write(open('inputs.bin', 'rb').read()[::-1])"
PROGRAM = """
#include "inputs.h"
#include "model.h"

int main() {
    alignas(16) static uint8_t arena[256];
    static uint8_t workspace[NET_WORKSPACE_BYTES];
    tflite::MicroInterpreter interpreter(nullptr, 0, tflite::MicroAllocator::Create(arena, sizeof arena));
    ek_decoder decoder;
    if (!ek_decoder_init(&decoder, &net_model, workspace, sizeof workspace)) return 1;
    alignas(8) uint8_t state[NET_STATE_BYTES];
    ek_tensor outputs[NET_OUTPUTS];
    ek_stream stream = {&interpreter, &decoder, outputs, NET_STATES, net_states, state};

    float values[4];
    for (int step = 0; fread(values, sizeof values, 1, stdin) == 1; step++) {
        if (step % 4 == 0) ek_stream_reset(stream);
        ek_tflm_feed(interpreter, net_feed[1], values);
        if (!ek_stream_step(stream)) return 1;
        for (int output = 0; output < NET_OUTPUTS; output++) {
            for (size_t at = 0; at < net_model.outputs[output].count; at++) {
                printf("%f ", ek_value(&outputs[output], at));
            }
        }
    }
}
"""


def in_c(inputs):
    entry = entry_for("net", inputs=inputs, outputs=OUTPUTS)
    return entry, CModel(Packed(entry=entry, files={}, outputs=None, sources=TARGET.companion.files()))


def in_python(steps):
    entry = {"inputs": [each.to_json() for each in INPUTS], "outputs": [each.to_json() for each in OUTPUTS]}

    def run(sample):
        reversed_bytes = np.concatenate([each.ravel() for each in prepare(entry, sample)])[::-1]
        return restore(entry, np.split(reversed_bytes, [6, 10]))

    rows = [{"given": step} for step in steps]
    answers = Carrier(entry["inputs"]).along(run, rows, starts={0, 4})
    return np.concatenate([each.ravel() for outputs in answers for each in outputs.values()])


def test_a_stream_in_c_gives_pythons_outputs(tmp_path, c_library):
    entry, model = in_c(INPUTS)
    texts = model.files({"inputs.h": inputs_header(entry, model), "main.cc": PROGRAM}, "")
    for name in ("micro_interpreter", "micro_log"):
        texts[f"c/tensorflow/lite/micro/{name}.h"] = '#include "tflm.h"\n'
    folder = laid_out({name: text.encode() for name, text in texts.items()}, tmp_path) / "c"
    flags = [*WARNINGS, *SANITIZERS, "-I.", f"-I{HERE}/tflm", f"-I{TARGET.companion.sources}"]
    sizes = ["-DINPUT_BYTES=4,4,6", "-DOUTPUT_BYTES=6,4,4", "-DNETWORK_BYTES=0"]
    library = [each for each in c_library if each.stem != "driver"]
    compiled("gcc", *flags, "-c", "model.c", cwd=folder)
    compiled("g++", "-std=c++11", *flags, *sizes, "main.cc", "model.o", *library, cwd=folder)

    steps = np.random.default_rng(0).normal(0, 8, (6, 1, 4)).astype(np.float32)
    variables = os.environ | {"INVOKE": shlex.join([sys.executable, "-I", "-S", "-c", NETWORK])}
    printed = subprocess.check_output(["./a.out"], input=steps.tobytes(), cwd=folder, env=variables)
    np.testing.assert_allclose(np.array(printed.split(), float), in_python(steps), atol=1e-4)


def test_a_state_that_c_cannot_compute_is_named():
    inputs = [TensorSpec("memory", [1, 4], "int8", state=State(output="of the tail"))]
    assert "'memory' comes from a tail" in state_obstacle(*in_c(inputs))
    assert state_obstacle(*in_c(INPUTS)) is None
