/* Measures how far outputs are from the self-test's, as selftest.py does. */
#include "internal.h"

void ek_compare(ek_check *check, const ek_output *output, const ek_tensor *found, const ek_tensor *expected) {
    for (size_t at = 0; at < output->count; at++) {
        double ours = ek_value(found, at);
        double theirs = ek_value(expected, at);
        if (output->is_whole) {
            check->error += ours != theirs;
            check->size += 1;
        } else if (isfinite(theirs)) {
            check->error += (ours - theirs) * (ours - theirs);
            check->size += theirs * theirs;
        }
    }
}

float ek_distance(const ek_check *check, const ek_output *output) {
    double share = check->size > 0 ? check->error / check->size : check->error;
    if (isnan(share)) return INFINITY;
    return (float)(output->is_whole ? share : sqrt(share));
}
