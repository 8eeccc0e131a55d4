/* Small functions that the library and a model's tail share. */
#ifndef EK_ARITHMETIC_H
#define EK_ARITHMETIC_H

#include <math.h>
#include <stdbool.h>

/* Unlike fminf and fmaxf, these two never become a call. */
static inline float ek_min(float a, float b) { return a < b ? a : b; }
static inline float ek_max(float a, float b) { return a > b ? a : b; }

/* NaN becomes `low`, so the result can be cast to an integer. */
static inline float ek_clamp(float value, float low, float high) { return ek_min(ek_max(value, low), high); }

static inline float ek_sigmoid(float logit) { return 1 / (1 + expf(-logit)); }

/* Gives the position on an axis of this size that an index names, which may count from the end. */
static inline long ek_position(float index, long size) {
    return (long)ek_clamp(index < 0 ? index + (float)size : index, 0, (float)(size - 1));
}

/* Finds the `wanted` largest or smallest of `count` values, and their positions. Of equals, the earlier comes first. */
static inline void ek_rank(const float *values, long count, long step, bool largest, float *ranked, float *positions,
                           long wanted, long ranked_step) {
    for (long position = 0; position < count; position++) {
        float value = values[position * step];
        long rank = position < wanted ? position : wanted;
        for (; rank > 0; rank--) {
            float rival = ranked[(rank - 1) * ranked_step];
            if (!(largest ? value > rival : value < rival)) break;
            if (rank == wanted) continue;
            ranked[rank * ranked_step] = rival;
            positions[rank * ranked_step] = positions[(rank - 1) * ranked_step];
        }
        if (rank == wanted) continue;
        ranked[rank * ranked_step] = value;
        positions[rank * ranked_step] = (float)position;
    }
}

#endif
