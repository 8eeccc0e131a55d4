/* The earlier example program's decoding, by its own functions, without its reading and printing. */
#define main unused_main
#include "predict.c"

int rknn_run(rknn_context context, void *more) { return 0; }

/* The full runtime gave it floats, and that conversion is not counted. The small one gave it blocks of int8. */
void give(int at, void *data, const uint32_t dims[5], float scale, int zero_point) {
#if NATIVE_BUFFERS
    static rknn_tensor_mem memories[1 + OUTPUT_COUNT];
    if (!buffers[0]) (buffers[0] = memories)->virt_addr = resized(NULL, sizeof pixels);
    if (!outputs[at]) outputs[at] = resized(NULL, OUTPUTS[at].count * sizeof(float));
    (buffers[at + 1] = &memories[at + 1])->virt_addr = data;
    layouts[at + 1] = (rknn_tensor_attr){.type = RKNN_TENSOR_INT8, .scale = scale, .zp = zero_point};
    if (dims[4]) layouts[at + 1].fmt = RKNN_TENSOR_NC1HWC2;
    memcpy(layouts[at + 1].dims, dims, 5 * sizeof *dims);
#else
    outputs[at] = data;
#endif
}

int decode(float min_score, float rows[][6]) {
#if NATIVE_BUFFERS
    run();
#endif
    Answer *found = NULL;
    int count = read_candidates(fmaxf(LEAST_SCORE, min_score), &found);
    int kept = 0;
    for (int next = 0; next < count && kept < MAX_ANSWERS; next++) {
        int rival = 0;
        while (rival < kept && !clashes(&found[rival], &found[next])) rival++;
        if (rival < kept) continue;
        Answer answer = found[kept] = found[next];
        for (int at = 0; at < 4; at++) {
            rows[kept][at] = fminf(at % 2 ? INPUT_HEIGHT : INPUT_WIDTH, fmaxf(0, answer.box[at]));
        }
        rows[kept][4] = answer.score;
        rows[kept++][5] = answer.class_id;
    }
    free(found);
    return kept;
}
