/* Runs a model in Rockchip's runtime, and hands on its outputs as the NPU made them. */
#ifndef EK_RKNN_H
#define EK_RKNN_H

#include <rknn_api.h>

#include "edgekiln/edgekiln.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One loaded model. Each thread needs its own. */
typedef struct {
    rknn_context context; /* for Rockchip's other functions, such as rknn_set_core_mask */
    uint8_t *pixels;      /* the input, for ek_fill_input */
    size_t pitch;
    ek_tensor *outputs; /* for ek_decode. They hold until the next run */

    /* The rest is private. */
    const ek_model *model;
    void *buffers;
} ek_rknn;

/* These two return NULL, or else what went wrong. An `ek_rknn` that failed to open needs no closing. */
const char *ek_rknn_open(ek_rknn *npu, const ek_model *model, const char *path);
const char *ek_rknn_run(ek_rknn *npu);

void ek_rknn_close(ek_rknn *npu);

#ifdef __cplusplus
}
#endif

#endif
