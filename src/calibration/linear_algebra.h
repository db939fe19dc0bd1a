#pragma once

// The three BLAS and LAPACK routines that calibration needs. Matrices are column-major, and `stride` counts floats.
// The library is opened on first use, so that no other command pays for its threads and buffers, or needs it installed.
namespace coppice {

// Throws kUnsupported, saying what to install, if there is no library.
void require_linear_algebra();
bool has_linear_algebra();

// How many threads the calls that follow may use, in the whole process. With 1, threads may call at once.
void set_linear_algebra_threads(int threads);

// Adds x x' to the upper triangle of `sums` for each of `count` vectors x of `size` values.
void add_outer_products(const float* vectors, int count, int size, float* sums);

// out[rows][cols] += left[rows][depth] right[depth][cols]. The columns of `left` and `out` have no gaps.
void add_product(int rows, int cols, int depth, const float* left, const float* right, int right_stride, float* out);

// Replaces the lower triangle of H by L, where H = L L'. False if H is not positive definite.
bool factor_cholesky(float* matrix, int size);

}  // namespace coppice
