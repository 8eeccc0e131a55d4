/* Keeps the best candidates that there is room for, in a heap whose root is the weakest. */
#include "internal.h"

static bool is_weaker(const ek_candidate *one, const ek_candidate *other) {
    if (one->score != other->score) return one->score < other->score;
    if (one->index != other->index) return one->index > other->index;
    return one->class_id > other->class_id;
}

/* Puts a candidate in the root's place, and lets it sink to its own. */
static void replace_root(ek_candidate heap[], int count, ek_candidate candidate) {
    int at = 0;
    for (int child = 1; child < count; child = 2 * at + 1) {
        if (child + 1 < count && is_weaker(&heap[child + 1], &heap[child])) child++;
        if (!is_weaker(&heap[child], &candidate)) break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = candidate;
}

void ek_offer(ek_decoder *decoder, float score, int32_t index, int32_t class_id) {
    ek_candidate *heap = decoder->candidates;
    ek_candidate candidate = {.score = score, .index = index, .class_id = class_id};
    if (decoder->candidate_count == decoder->candidate_room) {
        if (decoder->candidate_room < decoder->model->decoding->max_candidates) decoder->ran_out_of_room = true;
        if (is_weaker(&heap[0], &candidate)) replace_root(heap, decoder->candidate_count, candidate);
        return;
    }
    int at = decoder->candidate_count++;
    for (; at > 0 && is_weaker(&candidate, &heap[(at - 1) / 2]); at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
    heap[at] = candidate;
}

void ek_sort_candidates(ek_decoder *decoder) {
    ek_candidate *heap = decoder->candidates;
    for (int last = decoder->candidate_count - 1; last > 0; last--) {
        ek_candidate weakest = heap[0];
        replace_root(heap, last, heap[last]);
        heap[last] = weakest;
    }
}
