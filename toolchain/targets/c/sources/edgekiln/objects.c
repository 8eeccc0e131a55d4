/* Chooses a detector's answers among its candidates, the best first. Only boxes of one class suppress each other. */
#include "internal.h"

#define LEAST_AVERAGED 0.5f /* MediaPipe's least score. It is fixed, so that `min_score` moves no box */
#define TINY 1e-7f
#define TAKEN (-1) /* as a candidate's index */

/* What a candidate's `outline` holds, for an upright box and for a rotated one. */
enum { LEFT, TOP, RIGHT, BOTTOM };
enum { X, Y, VARIANCE_X, VARIANCE_Y, COVARIANCE };

static void note_box(const ek_decoder *decoder, ek_candidate *candidate) {
    ek_site site = ek_site_of(decoder, candidate);
    ek_region region = ek_region_at(&site);
    candidate->outline[LEFT] = region.centre.x - region.size.x / 2;
    candidate->outline[TOP] = region.centre.y - region.size.y / 2;
    candidate->outline[RIGHT] = region.centre.x + region.size.x / 2;
    candidate->outline[BOTTOM] = region.centre.y + region.size.y / 2;
}

/* Notes the Gaussian that spreads as the rotated box does. */
static void note_gaussian(const ek_decoder *decoder, ek_candidate *candidate) {
    ek_site site = ek_site_of(decoder, candidate);
    ek_region region = ek_region_at(&site);
    float along = region.size.x * region.size.x / 12;
    float athwart = region.size.y * region.size.y / 12;
    float cosine = cosf(region.angle);
    float sine = sinf(region.angle);
    candidate->outline[X] = region.centre.x;
    candidate->outline[Y] = region.centre.y;
    candidate->outline[VARIANCE_X] = along * cosine * cosine + athwart * sine * sine;
    candidate->outline[VARIANCE_Y] = along * sine * sine + athwart * cosine * cosine;
    candidate->outline[COVARIANCE] = (along - athwart) * cosine * sine;
}

static float area(const float box[]) { return (box[RIGHT] - box[LEFT]) * (box[BOTTOM] - box[TOP]); }

/* Gives the intersection over union. */
static float overlap(const float one[], const float other[]) {
    float across = ek_min(one[RIGHT], other[RIGHT]) - ek_max(one[LEFT], other[LEFT]);
    float down = ek_min(one[BOTTOM], other[BOTTOM]) - ek_max(one[TOP], other[TOP]);
    if (across <= 0 || down <= 0) return 0;
    return across * down / ek_max(1e-9f, area(one) + area(other) - across * down);
}

static float determinant(float variance_x, float variance_y, float covariance) {
    return ek_max(0, variance_x * variance_y - covariance * covariance);
}

/* Gives Ultralytics' ProbIoU: one minus the Hellinger distance between two Gaussians. */
static float probable_overlap(const float one[], const float other[]) {
    float apart = sqrtf(determinant(one[VARIANCE_X], one[VARIANCE_Y], one[COVARIANCE])) *
                  sqrtf(determinant(other[VARIANCE_X], other[VARIANCE_Y], other[COVARIANCE]));
    if (!(apart > 0)) return 0;
    float variance_x = one[VARIANCE_X] + other[VARIANCE_X];
    float variance_y = one[VARIANCE_Y] + other[VARIANCE_Y];
    float covariance = one[COVARIANCE] + other[COVARIANCE];
    float joint = determinant(variance_x, variance_y, covariance);
    float x = one[X] - other[X];
    float y = one[Y] - other[Y];
    float offset = variance_x * y * y + variance_y * x * x - 2 * covariance * x * y;
    float distance = offset / (4 * (joint + TINY)) + logf(joint / (4 * apart + TINY) + TINY) / 2;
    return 1 - sqrtf(-expm1f(-ek_clamp(distance, TINY, 100)));
}

typedef float overlap_measure(const float one[], const float other[]);

static bool clashes(const ek_decoder *decoder, const ek_candidate *one, const ek_candidate *other,
                    overlap_measure *measure) {
    if (one->class_id != other->class_id) return false;
    return measure(one->outline, other->outline) > decoder->model->decoding->max_overlap;
}

static bool clashes_with_first(const ek_decoder *decoder, int count, const ek_candidate *candidate,
                               overlap_measure *measure) {
    for (int at = 0; at < count; at++) {
        if (clashes(decoder, &decoder->candidates[at], candidate, measure)) return true;
    }
    return false;
}

/* Adds a share of a candidate to an answer. An upright box must have been noted. */
static void add_share(const ek_decoder *decoder, ek_answer *answer, const ek_candidate *candidate, float share) {
    ek_site site = ek_site_of(decoder, candidate);
    ek_add_details(answer, &site, share);
    if (site.level->angle.columns) {
        ek_set_corners(answer, &site);
        return;
    }
    answer->box.left += share * candidate->outline[LEFT];
    answer->box.top += share * candidate->outline[TOP];
    answer->box.right += share * candidate->outline[RIGHT];
    answer->box.bottom += share * candidate->outline[BOTTOM];
}

static void accept(ek_decoder *decoder, const ek_candidate *candidate) {
    add_share(decoder, ek_new_answer(decoder, candidate->class_id, candidate->score), candidate, 1);
}

static void keep_all(ek_decoder *decoder) {
    for (int at = 0; at < decoder->candidate_count && !ek_is_full(decoder); at++) {
        note_box(decoder, &decoder->candidates[at]);
        accept(decoder, &decoder->candidates[at]);
    }
}

/* The candidates that are kept move to the front. No box is read beyond the last answer. */
static void suppress_greedily(ek_decoder *decoder) {
    for (int at = 0; at < decoder->candidate_count && !ek_is_full(decoder); at++) {
        ek_candidate candidate = decoder->candidates[at];
        note_box(decoder, &candidate);
        if (clashes_with_first(decoder, decoder->count, &candidate, overlap)) continue;
        decoder->candidates[decoder->count] = candidate;
        accept(decoder, &candidate);
    }
}

/* As in Ultralytics, a rotated box that is dropped still drops others. */
static void suppress_rotated(ek_decoder *decoder) {
    for (int at = 0; at < decoder->candidate_count && !ek_is_full(decoder); at++) {
        ek_candidate *candidate = &decoder->candidates[at];
        note_gaussian(decoder, candidate);
        if (!clashes_with_first(decoder, at, candidate, probable_overlap)) accept(decoder, candidate);
    }
}

/* Makes one answer of `best` and the confident candidates that it drops, as their mean by score. */
static void accept_mean(ek_decoder *decoder, const ek_candidate *best) {
    const ek_candidate *end = decoder->candidates + decoder->candidate_count;
    float total = best->score;
    for (const ek_candidate *other = best + 1; other < end && other->score >= LEAST_AVERAGED; other++) {
        if (other->index != TAKEN && clashes(decoder, best, other, overlap)) total += other->score;
    }
    ek_answer *answer = ek_new_answer(decoder, best->class_id, best->score);
    add_share(decoder, answer, best, total > best->score ? best->score / total : 1);
    for (const ek_candidate *other = best + 1; other < end && other->score >= LEAST_AVERAGED; other++) {
        if (other->index == TAKEN || !clashes(decoder, best, other, overlap)) continue;
        add_share(decoder, answer, other, other->score / total);
    }
}

/* MediaPipe's weighted suppression. */
static void suppress_by_averaging(ek_decoder *decoder, float min_score) {
    ek_candidate *end = decoder->candidates + decoder->candidate_count;
    for (ek_candidate *each = decoder->candidates; each < end; each++) note_box(decoder, each);
    for (ek_candidate *best = decoder->candidates; best < end && !ek_is_full(decoder); best++) {
        if (best->index == TAKEN || best->score < min_score) continue;
        accept_mean(decoder, best);
        for (ek_candidate *other = best + 1; other < end; other++) {
            if (clashes(decoder, best, other, overlap)) other->index = TAKEN;
        }
    }
}

void ek_decode_objects(ek_decoder *decoder, float min_score) {
    const ek_head *head = decoder->model->decoding->head;
    /* A box that scores too little to be shown still counts in the mean of one that is. */
    bool averages = head->suppression == EK_SUPPRESSION_AVERAGED;
    ek_offer_objects(decoder, averages ? ek_min(min_score, LEAST_AVERAGED) : min_score);
    ek_sort_candidates(decoder);
    switch (head->suppression) {
    case EK_SUPPRESSION_NONE: keep_all(decoder); break;
    case EK_SUPPRESSION_GREEDY: suppress_greedily(decoder); break;
    case EK_SUPPRESSION_AVERAGED: suppress_by_averaging(decoder, min_score); break;
    case EK_SUPPRESSION_ROTATED: suppress_rotated(decoder); break;
    }
    ek_move_to_image(decoder);
}
