/* The classes of a whole image. They are ranked by the model's own values, which no activation has rounded together. */
#include "internal.h"

#define HUGE_SCORE 1e30f
#define LARGEST_CLASS 0x1p24f

static float finite_value(const ek_tensor *scores, int index) {
    float value = ek_value(scores, (size_t)index);
    return isnan(value) ? 0 : ek_clamp(value, -HUGE_SCORE, HUGE_SCORE);
}

/* A single score is that of class 1 against class 0. */
static float score_of(const ek_classes *classes, const ek_tensor *scores, int class_id) {
    if (classes->count > 1) return finite_value(scores, class_id);
    if (class_id == 1) return finite_value(scores, 0);
    return classes->form == EK_FORM_LOGITS ? 0 : 1 - finite_value(scores, 0);
}

void ek_decode_best_classes(ek_decoder *decoder, float min_score) {
    (void)min_score; /* the best are given however weak they are */
    const ek_classes *classes = decoder->model->decoding->classes;
    const ek_tensor *scores = decoder->results;
    if (classes->form == EK_FORM_NUMBERS) {
        ek_new_answer(decoder, (int)ek_clamp(rintf(finite_value(scores, 0)), -1, LARGEST_CLASS), 1);
        return;
    }
    int count = classes->count > 1 ? classes->count : 2;
    for (int class_id = 0; class_id < count; class_id++) {
        ek_offer(decoder, score_of(classes, scores, class_id), 0, class_id);
    }
    ek_sort_candidates(decoder);

    bool are_logits = classes->form == EK_FORM_LOGITS;
    float peak = decoder->candidates[0].score;
    float total = 0;
    for (int class_id = 0; are_logits && class_id < count; class_id++) {
        total += expf(score_of(classes, scores, class_id) - peak);
    }
    for (int at = 0; at < decoder->candidate_count; at++) {
        const ek_candidate *best = &decoder->candidates[at];
        ek_new_answer(decoder, best->class_id, are_logits ? expf(best->score - peak) / total : best->score);
    }
}

void ek_decode_present_classes(ek_decoder *decoder, float min_score) {
    const ek_classes *classes = decoder->model->decoding->classes;
    ek_activation activation = classes->form == EK_FORM_LOGITS ? EK_SIGMOID : EK_NO_ACTIVATION;
    for (int class_id = 0; class_id < classes->count; class_id++) {
        float value = finite_value(decoder->results, class_id);
        if (ek_activated(activation, value) >= min_score) ek_offer(decoder, value, 0, class_id);
    }
    ek_sort_candidates(decoder);
    for (int at = 0; at < decoder->candidate_count; at++) {
        const ek_candidate *present = &decoder->candidates[at];
        ek_new_answer(decoder, present->class_id, ek_activated(activation, present->score));
    }
}
