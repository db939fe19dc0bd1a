#include "calibration/linear_algebra.h"

#include "base/error.h"
#include "base/platform.h"

namespace coppice {
namespace {

// OpenBLAS falls back on SSE kernels for a processor newer than itself, unless it is told which to use.
void name_blas_kernels() {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return;
  const bool wide = __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
  platform::set_default_variable("OPENBLAS_CORETYPE", wide ? "SkylakeX" : "Haswell");
#endif
}

// Fortran's calling convention: everything goes by address.
struct Blas {
  using Flag = const char*;
  using Count = const int*;
  using Values = const float*;

  Blas() {
    name_blas_kernels();
    const auto find = []<class Function>(Function*& function, const char* name) {
      function = reinterpret_cast<Function*>(platform::library_function(platform::kBlasLibrary, name));
      return function != nullptr;
    };
    if (!find(syrk, "ssyrk_") || !find(gemm, "sgemm_") || !find(potrf, "spotrf_")) {
      fail(ErrorKind::kUnsupported, "calibration needs {}, which cannot be loaded: {}", platform::kBlasLibrary,
           platform::kBlasAdvice);
    }
    find(set_threads, "openblas_set_num_threads");
  }

  void (*syrk)(Flag, Flag, Count, Count, Values, Values, Count, Values, float*, Count) = nullptr;
  void (*gemm)(Flag, Flag, Count, Count, Count, Values, Values, Count, Values, Count, Values, float*, Count) = nullptr;
  void (*potrf)(Flag, Count, float*, Count, int*) = nullptr;
  void (*set_threads)(int) = nullptr;  // Accelerate has none.
};

const Blas& blas() {
  static const Blas library;
  return library;
}

constexpr float kBlasOne = 1;

}  // namespace

void require_linear_algebra() { blas(); }

bool has_linear_algebra() try {
  blas();
  return true;
} catch (const Error&) {
  return false;
}

void set_linear_algebra_threads(int threads) {
  if (blas().set_threads != nullptr) blas().set_threads(threads);
}

void add_outer_products(const float* vectors, int count, int size, float* sums) {
  blas().syrk("U", "N", &size, &count, &kBlasOne, vectors, &size, &kBlasOne, sums, &size);
}

void add_product(int rows, int cols, int depth, const float* left, const float* right, int right_stride, float* out) {
  blas().gemm("N", "N", &rows, &cols, &depth, &kBlasOne, left, &rows, right, &right_stride, &kBlasOne, out, &rows);
}

bool factor_cholesky(float* matrix, int size) {
  int failed_at = 0;
  blas().potrf("L", &size, matrix, &size, &failed_at);
  return failed_at == 0;
}

}  // namespace coppice
