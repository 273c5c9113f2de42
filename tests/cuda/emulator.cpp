// A stand-in for libcuda.so.1 that runs the unchanged text of cuda.cu on the CPU.
//
// Each CUDA thread is a fibre, and blocks run one at a time. A shuffle or a barrier parks its
// fibre. Each warp runs as far as it can before the next one starts, in the order that
// `emulator_descending` sets, so a missing barrier gives a wrong result in one of the orders.
//
// Build with -DSOURCE=<the quoted path of cuda.cu>, -DKERNELS="X(name) X(name) ..." and, for a
// second type of vector beside float32, -DNARROW.

#include <dlfcn.h>
#include <math.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <utility>

extern "C" {
int emulator_descending = 0;
void* emulator_last_stream = nullptr;
}

namespace {

constexpr unsigned kWarpSize = 32, kMostThreads = 512, kStackBytes = 32 << 10;
enum class State { kUnborn, kAtShuffle, kAtBarrier, kDone };

struct Fibre {
  ucontext_t context;
  State state;
  float value;
  int lane_mask;
  alignas(16) char stack[kStackBytes];
} fibres[kMostThreads];

struct {
  unsigned x;
} threadIdx, blockIdx;
ucontext_t scheduler;
std::function<void()> body;
unsigned ballot;  // of the warp that runs

[[noreturn]] void fail(const char* cause) {
  std::fprintf(stderr, "emulator: %s\n", cause);
  std::_Exit(1);
}

void park(State state) {
  Fibre& fibre = fibres[threadIdx.x];
  fibre.state = state;
  swapcontext(&fibre.context, &scheduler);
}

void fibre_main() {
  for (;;) {
    body();
    park(State::kDone);
  }
}

// Runs a warp to its next barrier or its end.
State run_warp(unsigned first) {
  Fibre* lanes = fibres + first;
  for (;;) {
    for (unsigned i = 0; i < kWarpSize; ++i) {
      threadIdx.x = first + (emulator_descending ? kWarpSize - 1 - i : i);
      swapcontext(&scheduler, &fibres[threadIdx.x].context);
    }
    for (unsigned i = 0; i < kWarpSize; ++i)
      if (lanes[i].state != lanes[0].state) fail("a warp diverges at a shuffle or a barrier");
    if (lanes[0].state != State::kAtShuffle) return lanes[0].state;
    float offered[kWarpSize];
    ballot = 0;
    for (unsigned i = 0; i < kWarpSize; ++i) ballot |= unsigned((offered[i] = lanes[i].value) != 0) << i;
    for (unsigned i = 0; i < kWarpSize; ++i) lanes[i].value = offered[i ^ lanes[i].lane_mask];
  }
}

void run_block(unsigned threads) {
  const unsigned warps = threads / kWarpSize;
  for (unsigned done = 0; done < warps;) {
    for (unsigned i = 0; i < warps; ++i)
      done += run_warp(kWarpSize * (emulator_descending ? warps - 1 - i : i)) == State::kDone;
    if (done && done < warps) fail("some warps skip a barrier");
  }
}

template <typename To, typename From>
To same_bits(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

// ---- What the kernels see.

void __syncthreads() { park(State::kAtBarrier); }

float __shfl_xor_sync(unsigned, float value, int lane_mask) {
  Fibre& fibre = fibres[threadIdx.x];
  fibre.value = value, fibre.lane_mask = lane_mask;
  park(State::kAtShuffle);
  return fibre.value;
}

void __syncwarp() { __shfl_xor_sync(0, 0, 0); }
unsigned __ballot_sync(unsigned, bool vote) { return __shfl_xor_sync(0, vote, 0), ballot; }
int __ffs(unsigned bits) { return __builtin_ffs(bits); }

float __uint_as_float(unsigned bits) { return same_bits<float>(bits); }
unsigned __float_as_uint(float value) { return same_bits<unsigned>(value); }
float half_to_float(unsigned short bits) { return same_bits<_Float16>(bits); }
unsigned short float_to_half(float x) { return same_bits<unsigned short>(static_cast<_Float16>(x)); }

using Kernel = std::function<void(void**)>;

template <typename... Parameters, std::size_t... I>
void call(void (*kernel)(Parameters...), void** values, std::index_sequence<I...>) {
  kernel(*static_cast<Parameters*>(values[I])...);
}

template <typename... Parameters>
Kernel untyped(void (*kernel)(Parameters...)) {
  return [=](void** values) { call(kernel, values, std::index_sequence_for<Parameters...>()); };
}

int context_depth = 0;

}  // namespace

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads, blocks)
#define __shared__ static
#define QUOTE(text) #text
#define NAME_OF(kernel) QUOTE(kernel)
#define X(name) {NAME_OF(TYPED(name, VECTOR)), untyped(TYPED(name, VECTOR))},

static std::map<std::string, Kernel> kernels;

namespace wide {
#define VECTOR float32
#include SOURCE
const bool listed = (kernels.insert({KERNELS}), true);
#undef VECTOR
}  // namespace wide

#ifdef NARROW
namespace narrow {
#define VECTOR NARROW
#include SOURCE
const bool listed = (kernels.insert({KERNELS}), true);
}  // namespace narrow
#endif

// ---- The calls of the driver that `_cuda.py` makes.

constexpr int kInvalidValue = 1, kInvalidImage = 200, kInvalidContext = 201, kNotFound = 500;

extern "C" {

int cuInit(unsigned) { return 0; }
int cuDriverGetVersion(int* version) { return *version = 13000, 0; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, 0; }
int cuDevicePrimaryCtxRetain(void** context, int) { return *context = &context_depth, 0; }

int cuCtxPushCurrent(void* context) {
  return context == &context_depth ? (++context_depth, 0) : kInvalidContext;
}

int cuCtxPopCurrent(void** context) { return *context = &context_depth, --context_depth, 0; }

int cuModuleLoadData(void** module, const void* image) {
  if (context_depth != 1) return kInvalidContext;
  *module = &kernels;
  return std::memcmp(image, "\177ELF", 4) ? kInvalidImage : 0;
}

int cuModuleGetFunction(void** function, void* module, const char* name) {
  if (module != &kernels || !kernels.count(name)) return kNotFound;
  *function = &kernels[name];
  return 0;
}

int cuLaunchKernel(void* function, unsigned blocks, unsigned grid_y, unsigned grid_z,
                   unsigned threads, unsigned block_y, unsigned block_z, unsigned, void* stream,
                   void** values, void** extra) {
  if (context_depth != 1) return kInvalidContext;
  if (!blocks || threads > kMostThreads || grid_y * grid_z * block_y * block_z != 1 || extra)
    return kInvalidValue;
  emulator_last_stream = stream;
  body = [=] { (*static_cast<Kernel*>(function))(values); };
  for (Fibre& fibre : fibres) {
    if (fibre.state != State::kUnborn) continue;
    fibre.state = State::kDone;
    getcontext(&fibre.context);
    fibre.context.uc_stack = {fibre.stack, 0, kStackBytes};
    makecontext(&fibre.context, fibre_main, 0);
    fibre.context.uc_stack = {};  // or AddressSanitizer clears the stack's shadow at every switch
  }
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) run_block(threads);
  return 0;
}

int cuGetProcAddress_v2(const char* name, void** function, int, unsigned long long, int*) {
  Dl_info self;
  dladdr(&context_depth, &self);
  *function = dlsym(dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD), name);
  return 0;
}
}
