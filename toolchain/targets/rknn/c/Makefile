# make RKNN=path/to/rknn-toolkit2/rknpu2/runtime/Linux/librknn_api
# chip.mk names the compiler for this chip. CC=path overrides it.
# RKNN has Rockchip's include/rknn_api.h and its library. With STB=folder of stb_image.h, it also reads JPEG and PNG.
include chip.mk

CFLAGS ?= -O3 -Wall -Wextra
CPPFLAGS += -isystem $(RKNN)/include $(if $(STB),-DWITH_STB -isystem $(STB))
LDFLAGS += -L$(RKNN)/$(ARCH)
LDLIBS += -l$(RUNTIME) -lm

# An application needs these and one model.c for each of its models.
LIBRARY = ek_rknn.c $(wildcard edgekiln/*.c)

predict: predict.c model.c $(LIBRARY) $(wildcard *.h edgekiln/*.h)
	$(CC) -std=c99 $(CPPFLAGS) $(CFLAGS) -o $@ $(filter-out %.h,$^) $(LDFLAGS) $(LDLIBS)
