/* Joins TensorFlow Lite Micro to the library, and checks a model on the chip. It is C++. */
#ifndef EK_TFLM_H
#define EK_TFLM_H

#include <string.h>

#include "edgekiln/edgekiln.h"
#include "tensorflow/lite/micro/micro_interpreter.h"
#include "tensorflow/lite/micro/micro_log.h"

/* Describes the interpreter's outputs for ek_decode. Writing the next input may overwrite them. */
inline void ek_tflm_outputs(tflite::MicroInterpreter &interpreter, const ek_model *model, ek_tensor outputs[]) {
    for (int at = 0; at < model->output_count; at++) {
        outputs[at] = ek_output_at(model, at, interpreter.output(at)->data.data);
    }
}

struct ek_self_test {
    int samples;
    int input_count;
    const size_t *input_bytes;
    const void *const *inputs;   /* sample by sample, as the file takes them */
    const void *const *expected; /* likewise, in the outputs' types and the float model's order. Null if not compared */
};

/* Says whether the interpreter has the model that the test is for, and not another of the same firmware. */
inline bool ek_tflm_suits(tflite::MicroInterpreter &interpreter, const ek_model *model, const ek_self_test &test) {
    if (interpreter.inputs_size() != static_cast<size_t>(test.input_count)) return false;
    if (interpreter.outputs_size() != static_cast<size_t>(model->output_count)) return false;
    for (int at = 0; at < test.input_count; at++) {
        if (interpreter.input(at)->bytes != test.input_bytes[at]) return false;
    }
    for (int at = 0; at < model->output_count; at++) {
        if (interpreter.output(at)->bytes < model->outputs[at].count) return false;
    }
    return true;
}

inline void ek_tflm_copy_inputs(tflite::MicroInterpreter &interpreter, const ek_self_test &test, int sample) {
    for (int at = 0; at < test.input_count; at++) {
        memcpy(interpreter.input(at)->data.data, test.inputs[sample * test.input_count + at], test.input_bytes[at]);
    }
}

/* Runs one sample, and adds to each output's check. */
inline bool ek_tflm_replay(tflite::MicroInterpreter &interpreter, const ek_model *model, const ek_self_test &test,
                           int sample, ek_check checks[]) {
    if (interpreter.Reset() != kTfLiteOk) return false;
    ek_tflm_copy_inputs(interpreter, test, sample);
    if (interpreter.Invoke() != kTfLiteOk) return false;
    for (int at = 0; at < model->output_count; at++) {
        ek_tensor found = ek_output_at(model, at, interpreter.output(at)->data.data);
        ek_tensor expected = ek_output_at(model, at, test.expected[sample * model->output_count + at]);
        expected.axis_count = 0;
        if (expected.data) ek_compare(&checks[at], &model->outputs[at], &found, &expected);
    }
    return true;
}

/* Prints how far each output is from what is expected. Many a printf for firmware has no floats. */
inline bool ek_tflm_report(const ek_model *model, const ek_check checks[]) {
    bool passed = true;
    bool compared = false;
    for (int at = 0; at < model->output_count; at++) {
        const ek_output *output = &model->outputs[at];
        if (output->tolerance <= 0) {
            MicroPrintf("note  %s is not compared", output->name);
            continue;
        }
        float distance = ek_distance(&checks[at], output);
        bool holds = distance <= output->tolerance;
        int thousandths = static_cast<int>(1000 * (distance < 1000 ? distance : 1000) + 0.5f);
        MicroPrintf("%s  %s is %d.%d%% from the expected values, and may be %d%%", holds ? "ok  " : "FAIL",
                    output->name, thousandths / 10, thousandths % 10, static_cast<int>(100 * output->tolerance + 0.5f));
        passed = passed && holds;
        compared = true;
    }
    if (!compared) MicroPrintf("FAIL  no output could be compared, so this shows only that the model runs");
    return passed && compared;
}

/* Runs the known inputs, after AllocateTensors. `checks` has room for each output. */
inline bool ek_tflm_self_test(tflite::MicroInterpreter &interpreter, const ek_model *model, const ek_self_test &test,
                              ek_check checks[]) {
    memset(checks, 0, static_cast<size_t>(model->output_count) * sizeof *checks);
    bool ran = ek_tflm_suits(interpreter, model, test);
    if (!ran) MicroPrintf("FAIL  the interpreter has another model than %s", model->name);
    for (int sample = 0; ran && sample < test.samples; sample++) {
        ran = ek_tflm_replay(interpreter, model, test, sample, checks);
        if (!ran) MicroPrintf("FAIL  the model did not run");
    }
    bool passed = ran && ek_tflm_report(model, checks);
    MicroPrintf(passed ? "The self-test passed." : "The self-test FAILED.");
    return passed;
}

#endif
