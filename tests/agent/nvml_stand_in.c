/* Stands in for libnvidia-ml.so.1, under the real pynvml. A test writes devices.h to say what is installed. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS = 0, NOT_SUPPORTED = 3, NOT_FOUND = 6, GPU_IS_LOST = 15, MIG_PLACES = 7 };

/* `place` is a card's index, or an instance's among those of the card `parent`. `fault` names what goes wrong. */
typedef struct { int parent, place, mig; const char *uuid, *name, *fault; unsigned long long mib; } Device;
#include "devices.h"
#define EACH(device) for (Device *device = devices; device->uuid; device++)
#define FAIL_IF(word) if (!strcmp(device->fault, word)) return GPU_IS_LOST

int nvmlInitWithFlags(unsigned flags) { return INIT_RESULT; }

int nvmlDeviceGetCount_v2(unsigned *count) {
    *count = 0;
    EACH(device) *count += device->parent < 0;
    return SUCCESS;
}

static int find(int parent, int place, Device **handle) {
    EACH(device) if (device->parent == parent && device->place == place) {
        FAIL_IF("handle");
        while (!strcmp(device->fault, "hang")) pause();
        *handle = device;
        return SUCCESS;
    }
    return NOT_FOUND;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device **handle) { return find(-1, index, handle); }

int nvmlDeviceGetMigDeviceHandleByIndex(Device *card, unsigned index, Device **handle) {
    return find(card->place, index, handle);
}

int nvmlDeviceGetMaxMigDeviceCount(Device *card, unsigned *count) {
    *count = card->mig ? MIG_PLACES : 0;
    return SUCCESS;
}

int nvmlDeviceGetMigMode(Device *card, unsigned *current, unsigned *pending) {
    *current = *pending = card->mig;
    return card->mig ? SUCCESS : NOT_SUPPORTED;
}

int nvmlDeviceGetUUID(Device *device, char *text, unsigned size) {
    FAIL_IF("uuid");
    snprintf(text, size, "%s", device->uuid);
    return SUCCESS;
}

int nvmlDeviceGetName(Device *device, char *text, unsigned size) {
    FAIL_IF("fields");
    snprintf(text, size, "%s", device->name);
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo(Device *device, unsigned long long total_free_used[3]) {
    FAIL_IF("fields");
    total_free_used[0] = device->mib << 20;
    return SUCCESS;
}

int nvmlDeviceGetCudaComputeCapability(Device *device, int *major, int *minor) {
    FAIL_IF("fields");
    *major = 8, *minor = 6;
    return device->parent < 0 ? SUCCESS : NOT_SUPPORTED;
}
