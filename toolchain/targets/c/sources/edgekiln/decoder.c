/* Shares out a decoder's workspace, and leads a frame's outputs through the tail and the decoding. */
#include <string.h>

#include "internal.h"

#define KEYPOINT_FLOATS (sizeof(ek_keypoint) / sizeof(float))

static size_t floats_of_an_answer(const ek_decoding *decoding) {
    return (size_t)decoding->keypoint_count * KEYPOINT_FLOATS + (size_t)decoding->mask_weight_count;
}

/* Finds how many candidates fit, where each of the first `max_answers` needs room for an answer too. */
static int room_in(size_t bytes, const ek_decoding *decoding) {
    size_t answer_bytes = sizeof(ek_answer) + floats_of_an_answer(decoding) * sizeof(float);
    size_t room = bytes / (sizeof(ek_candidate) + answer_bytes);
    if (room >= (size_t)decoding->max_answers) {
        room = (bytes - (size_t)decoding->max_answers * answer_bytes) / sizeof(ek_candidate);
    }
    return room < (size_t)decoding->max_candidates ? (int)room : decoding->max_candidates;
}

bool ek_decoder_init(ek_decoder *decoder, const ek_model *model, void *workspace, size_t bytes) {
    static const ek_decoding none = {0};
    const ek_decoding *decoding = model->decoding ? model->decoding : &none;
    size_t results = (size_t)model->result_count;
    size_t tail_floats = model->tail ? model->tail->floats : 0;
    size_t fixed = EK_ALIGNMENT + results * sizeof(ek_tensor);
    fixed += (tail_floats + (size_t)decoding->scratch_floats) * sizeof(float);
    if (!workspace || bytes < fixed) return false;

    *decoder = (ek_decoder){.model = model, .candidate_room = room_in(bytes - fixed, decoding)};
    decoder->answer_room = ek_fewer(decoder->candidate_room, decoding->max_answers);

    /* The types with the strictest alignment come first. */
    void *start = (char *)workspace + -(uintptr_t)workspace % EK_ALIGNMENT;
    decoder->results = start;
    decoder->answers = (void *)(decoder->results + results);
    decoder->candidates = (void *)(decoder->answers + decoder->answer_room);
    decoder->answer_floats = (void *)(decoder->candidates + decoder->candidate_room);
    decoder->scratch = decoder->answer_floats + (size_t)decoder->answer_room * floats_of_an_answer(decoding);
    decoder->tail_memory = decoder->scratch + decoding->scratch_floats;
    return !model->decoding || decoder->answer_room > 0;
}

void ek_run_tail(ek_decoder *decoder, const ek_tensor outputs[]) {
    const ek_tail *tail = decoder->model->tail;
    if (!tail) {
        memcpy(decoder->results, outputs, (size_t)decoder->model->output_count * sizeof *outputs);
        return;
    }
    tail->run(outputs, decoder->tail_memory);
    for (int at = 0; at < decoder->model->result_count; at++) {
        decoder->results[at] = (ek_tensor){.data = decoder->tail_memory + tail->offsets[at], .type = EK_FLOAT32};
    }
}

int ek_decode(ek_decoder *decoder, const ek_tensor outputs[], int width, int height, float min_score) {
    const ek_decoding *decoding = decoder->model->decoding;
    decoder->count = 0;
    decoder->candidate_count = 0;
    decoder->ran_out_of_room = false;
    if (!decoding || (decoder->model->framing && !ek_is_image_size(width, height))) return -1;

    decoder->width = width;
    decoder->height = height;
    decoder->placement = ek_place(decoder->model, width, height);
    ek_run_tail(decoder, outputs);
    decoding->decode(decoder, ek_max(min_score, decoding->min_score));
    return decoder->count;
}

ek_answer *ek_new_answer(ek_decoder *decoder, int class_id, float score) {
    const ek_model *model = decoder->model;
    const ek_decoding *decoding = model->decoding;
    float *floats = decoder->answer_floats + (size_t)decoder->count * floats_of_an_answer(decoding);
    memset(floats, 0, floats_of_an_answer(decoding) * sizeof(float));

    ek_answer *answer = &decoder->answers[decoder->count++];
    *answer = (ek_answer){
        .class_id = class_id,
        .label = class_id >= 0 && class_id < model->label_count ? model->labels[class_id] : "",
        .score = score,
        .keypoint_count = decoding->keypoint_count,
        .mask_weight_count = decoding->mask_weight_count,
    };
    if (answer->keypoint_count) answer->keypoints = (void *)floats;
    if (answer->mask_weight_count) answer->mask_weights = floats + (size_t)answer->keypoint_count * KEYPOINT_FLOATS;
    return answer;
}

static ek_point in_image(const ek_decoder *decoder, float x, float y) {
    ek_rect placed = decoder->placement;
    return (ek_point){
        .x = (x - (float)placed.left) * (float)decoder->width / (float)placed.width,
        .y = (y - (float)placed.top) * (float)decoder->height / (float)placed.height,
    };
}

static void move_to_image(const ek_decoder *decoder, ek_answer *answer) {
    ek_point near = in_image(decoder, answer->box.left, answer->box.top);
    ek_point far = in_image(decoder, answer->box.right, answer->box.bottom);
    answer->box = (ek_box){
        .left = ek_clamp(near.x, 0, (float)decoder->width),
        .top = ek_clamp(near.y, 0, (float)decoder->height),
        .right = ek_clamp(far.x, 0, (float)decoder->width),
        .bottom = ek_clamp(far.y, 0, (float)decoder->height),
    };
    for (int at = 0; answer->is_rotated && at < 4; at++) {
        answer->corners[at] = in_image(decoder, answer->corners[at].x, answer->corners[at].y);
    }
    for (int at = 0; at < answer->keypoint_count; at++) {
        ek_keypoint *keypoint = &answer->keypoints[at];
        ek_point moved = in_image(decoder, keypoint->x, keypoint->y);
        keypoint->x = moved.x;
        keypoint->y = moved.y;
    }
}

void ek_move_to_image(ek_decoder *decoder) {
    int kept = 0;
    for (int at = 0; at < decoder->count; at++) {
        ek_answer answer = decoder->answers[at];
        if (!isfinite(answer.score + answer.box.left + answer.box.top + answer.box.right + answer.box.bottom)) continue;
        move_to_image(decoder, &answer);
        decoder->answers[kept++] = answer;
    }
    decoder->count = kept;
}
