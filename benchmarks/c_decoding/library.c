/* The library's decoding, behind the same two functions. run.py defines MODEL and WORKSPACE_BYTES. */
#include "edgekiln/description.h"
#include "model.h"

static ek_tensor outputs[64];

void give(int at, void *data, const uint32_t dims[5], float scale, int zero_point) {
    outputs[at] = (ek_tensor){.data = data, .type = EK_INT8, .scale = scale, .zero_point = zero_point};
    if (dims[4]) ek_set_blocks(&outputs[at], &MODEL.outputs[at], dims[1], dims[2] * dims[3], dims[4]);
}

int decode(float min_score, float rows[][6]) {
    static uint8_t workspace[WORKSPACE_BYTES];
    ek_decoder decoder;
    ek_decoder_init(&decoder, &MODEL, workspace, sizeof workspace);
    int count = ek_decode(&decoder, outputs, MODEL.framing->width, MODEL.framing->height, min_score);
    for (int at = 0; at < count; at++) {
        const ek_answer *answer = &decoder.answers[at];
        rows[at][0] = answer->box.left;
        rows[at][1] = answer->box.top;
        rows[at][2] = answer->box.right;
        rows[at][3] = answer->box.bottom;
        rows[at][4] = answer->score;
        rows[at][5] = (float)answer->class_id;
    }
    return count;
}
