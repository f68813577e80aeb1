// The dialect's primitives for the generated Cython. intrinsics.py is this file's Numba twin.
// Compile with -DREAL=float or -DREAL=double, and with -ffp-contract=off so that a product is
// fused only where a kernel says `fma`.
#include <cmath>
#include <cstdint>
#include <type_traits>
#include <utility>
#ifdef __SSE2__
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
constexpr int REGISTER_BYTES = 64, STRIP_LINES = 4;
#elif defined(__AVX2__)
constexpr int REGISTER_BYTES = 32, STRIP_LINES = 1;
#else
constexpr int REGISTER_BYTES = 16, STRIP_LINES = 1;
#endif

typedef REAL Real;
constexpr bool DOUBLE = sizeof(Real) == 8;
constexpr int LANES = 64 / sizeof(Real);

#define INLINE inline __attribute__((always_inline))
#undef CYTHON_INLINE
#define CYTHON_INLINE INLINE  // gives @inline the force that it has in Numba
#define EACH(i, count) _Pragma("GCC unroll 32") for (int i = 0; i < count; i++)
#define MAP(expression) { Vector out; EACH(i, PARTS) out.part[i] = expression; return out; }

template <class T, int Bytes> struct Packed {
  typedef T Value __attribute__((vector_size(Bytes)));
  typedef T Stored __attribute__((vector_size(Bytes), aligned(4), may_alias));
};
template <class T> using Register = typename Packed<T, REGISTER_BYTES>::Value;

template <class T> INLINE Register<T> register_fma(Register<T> a, Register<T> b, Register<T> c) {
#if defined(__AVX512F__)
  if constexpr (sizeof(T) == 8) return _mm512_fmadd_pd(a, b, c); else return _mm512_fmadd_ps(a, b, c);
#elif defined(__AVX2__)
  if constexpr (sizeof(T) == 8) return _mm256_fmadd_pd(a, b, c); else return _mm256_fmadd_ps(a, b, c);
#elif defined(__FP_FAST_FMA) || defined(__ARM_FEATURE_FMA)  // Numba fuses wherever the CPU can
  EACH(i, int(sizeof a / sizeof(T))) c[i] = std::fma(a[i], b[i], c[i]);
  return c;
#else
  return a * b + c;
#endif
}

template <class T> INLINE Register<T> register_root(Register<T> a) {
#if defined(__AVX512F__)
  if constexpr (sizeof(T) == 8) return _mm512_sqrt_pd(a); else return _mm512_sqrt_ps(a);
#elif defined(__AVX2__)
  if constexpr (sizeof(T) == 8) return _mm256_sqrt_pd(a); else return _mm256_sqrt_ps(a);
#else
  EACH(i, int(sizeof a / sizeof(T))) a[i] = std::sqrt(a[i]);
  return a;
#endif
}

template <class T> INLINE Register<T> register_held(Register<T> a) {
#ifdef __AVX2__
  asm("" : "+v"(a));
#endif
  return a;
}

template <class T> INLINE int64_t register_nonzeros(Register<T> a) {
#if defined(__AVX512F__)
  if constexpr (sizeof(T) == 8) return _mm512_cmpneq_pd_mask(a, Register<T>{});
  else return _mm512_cmpneq_ps_mask(a, Register<T>{});
#elif defined(__AVX2__)
  if constexpr (sizeof(T) == 8) return _mm256_movemask_pd(Register<T>(a != 0));
  else return _mm256_movemask_ps(Register<T>(a != 0));
#else
  int64_t bits = 0;
  EACH(i, int(sizeof a / sizeof(T))) bits |= int64_t(a[i] != 0) << i;
  return bits;
#endif
}

// The first `count` numbers and then zeros. Memory beyond them is not touched.
template <class T> INLINE Register<T> register_load_first(const T *numbers, int64_t count) {
#if defined(__AVX512F__)
  unsigned mask = count <= 0 ? 0 : count >= 16 ? 0xffff : (1u << count) - 1;
  if constexpr (sizeof(T) == 8) return _mm512_maskz_loadu_pd(mask, numbers);
  else return _mm512_maskz_loadu_ps(mask, numbers);
#elif defined(__AVX2__)
  __m256i mask = _mm256_cmpgt_epi32(_mm256_set1_epi32(count * int(sizeof(T) / 4)),
                                    _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
  if constexpr (sizeof(T) == 8) return _mm256_maskload_pd(numbers, mask);
  else return _mm256_maskload_ps(numbers, mask);
#else
  Register<T> out = {};
  EACH(i, int(sizeof out / sizeof(T))) if (i < count) out[i] = numbers[i];
  return out;
#endif
}

// Registers side by side: gcc sends a vector that is wider than a register through memory.
template <class T, int Count> struct Vector {
  static constexpr int WIDTH = REGISTER_BYTES / sizeof(T), PARTS = Count / WIDTH;
  typedef typename Packed<T, REGISTER_BYTES>::Stored Stored;
  Register<T> part[PARTS];
  Vector() = default;
  // Copy part by part, or the whole struct goes through memory, even in the innermost loop.
  INLINE Vector(const Vector &other) { *this = other; }
  INLINE void operator=(const Vector &other) { EACH(i, PARTS) part[i] = other.part[i]; }
  INLINE Vector(T value) { EACH(i, PARTS) part[i] = value - Register<T>{}; }
  friend INLINE Vector operator+(Vector a, Vector b) MAP(a.part[i] + b.part[i])
  friend INLINE Vector operator-(Vector a, Vector b) MAP(a.part[i] - b.part[i])
  friend INLINE Vector operator*(Vector a, Vector b) MAP(a.part[i] * b.part[i])
  friend INLINE Vector operator/(Vector a, Vector b) MAP(a.part[i] / b.part[i])
  friend INLINE Vector fma(Vector a, Vector b, Vector c) MAP(register_fma<T>(a.part[i], b.part[i], c.part[i]))
  friend INLINE Vector root(Vector a) MAP(register_root<T>(a.part[i]))
  friend INLINE Vector where_less(Vector a, Vector b, Vector then, Vector otherwise)
      MAP(a.part[i] < b.part[i] ? then.part[i] : otherwise.part[i])
  friend INLINE Vector held(Vector a) MAP(register_held<T>(a.part[i]))
  friend INLINE Vector zero_like(Vector) { return T(0); }
  friend INLINE int64_t lanes(Vector) { return Count; }
  static INLINE Vector read(const T *numbers) MAP(((const Stored *)numbers)[i])
  static INLINE Vector read_first(const T *numbers, int64_t count)
      MAP(register_load_first(numbers + i * WIDTH, count - i * WIDTH))
  friend INLINE Vector load_like(Vector, T *numbers, int64_t offset) { return read(numbers + offset); }
  friend INLINE void store(T *numbers, int64_t offset, Vector value) {
    EACH(i, PARTS) ((Stored *)(numbers + offset))[i] = value.part[i];
  }
};
typedef Vector<Real, LANES> Line;
typedef Vector<Real, 2 * LANES> Pair;
typedef Vector<Real, 3 * LANES> Triple;
typedef Vector<Real, 4 * LANES> Quad;
typedef Vector<double, LANES> Wide;
typedef Register<std::conditional_t<DOUBLE, uint64_t, uint32_t>> Bits;
constexpr int MANTISSA = DOUBLE ? 52 : 23;

INLINE Line line_of(Real value) { return value; }
INLINE Pair pair_of(Real value) { return value; }
INLINE Triple triple_of(Real value) { return value; }
INLINE Quad quad_of(Real value) { return value; }
INLINE Wide wide_of(double value) { return value; }
INLINE Line load(Real *floats, int64_t offset) { return Line::read(floats + offset); }

INLINE Line lane_numbers() {
  static const Real numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return Line::read(numbers);
}

INLINE int64_t nonzero_lanes(Line x) {
  int64_t bits = 0;
  EACH(i, Line::PARTS) bits |= register_nonzeros<Real>(x.part[i]) << i * Line::WIDTH;
  return bits;
}

INLINE Line into_exponent(Line x) {
  EACH(i, Line::PARTS) x.part[i] = (Register<Real>)((Bits)x.part[i] << MANTISSA);
  return x;
}

INLINE Line exponent(Line x) {
  Line unit = Real(1LL << MANTISSA);  // its low bits count whole numbers
  EACH(i, Line::PARTS) x.part[i] = (Register<Real>)((Bits)x.part[i] >> MANTISSA | (Bits)unit.part[i]);
  return x - unit;
}

// The field goes into the mantissa of 2**52, since AVX2 cannot convert 64-bit integers.
INLINE Vector<double, 8> load_bits(int64_t *words, int64_t offset, int64_t shift, int64_t bits) {
  typedef Packed<uint64_t, REGISTER_BYTES> Words;
  uint64_t size = 1ULL << bits;
  Words::Value zero = (size >> 1 | 0x433ULL << 52) + Words::Value{};
  Vector<double, 8> out;
  EACH(i, out.PARTS) {
    Words::Value field = ((Words::Stored *)(words + offset))[i] >> shift & (size - 1);
    out.part[i] = (Register<double>)(field ^ zero) - (Register<double>)zero;
  }
  return out;
}

// Lanes `From` onwards of a, followed by b.
template <int From, class V, size_t... J> INLINE auto slice(V a, V b, std::index_sequence<J...>) {
  return __builtin_shufflevector(a, b, (From + J)...);
}

template <class V> INLINE double register_total(V x) {
  constexpr int half = sizeof(V) / sizeof(Real) / 2;
  std::make_index_sequence<half> picks;
  if constexpr (half == 1) return x[0] + x[1];
  else return register_total(slice<0>(x, x, picks) + slice<half>(x, x, picks));
}

INLINE void store_half(Real *numbers, int64_t offset, Line x) {
  constexpr int BYTES = REGISTER_BYTES < 32 ? REGISTER_BYTES : 32;
  EACH(i, 32 / BYTES) __builtin_memcpy(numbers + offset + i * Line::WIDTH, &x.part[i], BYTES);
}

INLINE double total(Line x) {
  if constexpr (Line::PARTS >= 4) EACH(i, 2) x.part[i] += x.part[(i + 2) % Line::PARTS];
  if constexpr (Line::PARTS >= 2) x.part[0] += x.part[1 % Line::PARTS];
  return register_total(x.part[0]);
}

typedef Packed<float, REGISTER_BYTES / 2> Half;  // the floats that widen into one register

INLINE Register<double> register_widen(Half::Value x) {
#if defined(__AVX512F__)  // gcc 12 would convert in quarters
  return _mm512_cvtps_pd(x);
#elif defined(__AVX2__)
  return _mm256_cvtps_pd(x);
#else
  return __builtin_convertvector(x, Register<double>);
#endif
}

template <int Which> INLINE Half::Value half_of(Register<float> x) {
  return slice<Which * Wide::WIDTH>(x, x, std::make_index_sequence<Wide::WIDTH>());
}

INLINE Wide widen(Wide x) { return x; }
INLINE Wide widen(Vector<float, 16> x) {
  Wide out;
  EACH(i, Wide::PARTS) out.part[i] = register_widen(i % 2 ? half_of<1>(x.part[i / 2]) : half_of<0>(x.part[i / 2]));
  return out;
}

INLINE Line narrow(Line x) { return x; }
INLINE Vector<float, 16> narrow(Vector<double, 16> x) {
  Vector<float, 16> out;
  EACH(i, out.PARTS) out.part[i] = slice<0>(
      __builtin_convertvector(x.part[2 * i], Half::Value), __builtin_convertvector(x.part[2 * i + 1], Half::Value),
      std::make_index_sequence<2 * Wide::WIDTH>());
  return out;
}

INLINE Wide load_first(double *numbers, int64_t offset, int64_t count) {
  return count >= LANES ? Wide::read(numbers + offset) : Wide::read_first(numbers + offset, count);
}
INLINE Wide load_first(float *numbers, int64_t offset, int64_t count) {
  if (count < LANES) return widen(Vector<float, 16>::read_first(numbers + offset, count));
  Wide out;
  EACH(i, Wide::PARTS) out.part[i] = register_widen(((Half::Stored *)(numbers + offset))[i]);
  return out;
}

template <class T> INLINE Line load_narrowed(T *numbers, int64_t offset, int64_t count) {
  if constexpr (!std::is_same_v<T, Real>) return narrow(load_first(numbers, offset, count));
  else return count >= LANES ? Line::read(numbers + offset) : Line::read_first(numbers + offset, count);
}

// Shuffles are quick only within a granule of 16 bytes, so loads do the rest of a transpose.
constexpr int GRANULE = 16 / sizeof(Real);

// Granules that lie `step` apart, side by side.
template <int Bytes> INLINE typename Packed<Real, Bytes>::Value granules(Real *first, int64_t step) {
  if constexpr (Bytes == 16) return *(Packed<Real, 16>::Stored *)first;
  else return slice<0>(granules<Bytes / 2>(first, step), granules<Bytes / 2>(first + Bytes / 32 * step, step),
                       std::make_index_sequence<Bytes / sizeof(Real)>());
}

template <int From, class V, size_t... J> INLINE V interleave(V a, V b, std::index_sequence<J...>) {
  return __builtin_shufflevector(a, b, (From + J - J % GRANULE + J % GRANULE / 2 + J % 2 * sizeof...(J))...);
}

// Each square of granules is turned by interleaving its upper and lower rows, again and again.
INLINE void transpose_square(Real *target, int64_t target_step, Real *source, int64_t source_step) {
  constexpr int n = GRANULE;
  std::make_index_sequence<Line::WIDTH> picks;
  for (int top = 0; top < LANES; top += Line::WIDTH)
    EACH(column, LANES / n) {
      Register<Real> rows[n], next[n];
      EACH(i, n) rows[i] = granules<REGISTER_BYTES>(source + (top + i) * source_step + column * n, n * source_step);
      EACH(round, __builtin_ctz(n)) {
        EACH(i, n) next[i] = i % 2 ? interleave<n / 2>(rows[i / 2], rows[(i + n) / 2], picks)
                                   : interleave<0>(rows[i / 2], rows[(i + n) / 2], picks);
        EACH(i, n) rows[i] = next[i];
      }
      EACH(i, n) *(Line::Stored *)(target + (column * n + i) * target_step + top) = rows[i];
    }
}

INLINE double nearest(Real x) { return x; }
INLINE void keep_rolled() { asm volatile(""); }
INLINE bool is_null(void *pointer) { return !pointer; }
INLINE double *null_doubles() { return nullptr; }
INLINE float *as_singles(void *pointer) { return (float *)pointer; }
INLINE double *as_doubles(void *pointer) { return (double *)pointer; }
INLINE int64_t *as_ints(void *pointer) { return (int64_t *)pointer; }
INLINE uint16_t *as_shorts(void *pointer) { return (uint16_t *)pointer; }
INLINE int64_t bits_of(double x) { return __builtin_bit_cast(int64_t, x); }
INLINE int64_t lowest_one(int64_t word) { return __builtin_ctzll(word); }
INLINE int64_t without_lowest_one(int64_t word) { return word & (uint64_t(word) - 1); }
INLINE int64_t count_ones(int64_t word) { return __builtin_popcountll(word); }
INLINE uint8_t *as_bytes(void *pointer) { return (uint8_t *)pointer; }
#define prefetch(pointer, offset) __builtin_prefetch((pointer) + (offset), 0, 3)
#define prefetch_to_write(pointer, offset) __builtin_prefetch((pointer) + (offset), 1, 3)

INLINE bool claim(int64_t *cell, int64_t expected, int64_t value) {
  return __atomic_compare_exchange_n(cell, &expected, value, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
}
INLINE void publish(int64_t *cell, int64_t value) { __atomic_store_n(cell, value, __ATOMIC_RELEASE); }
INLINE int64_t observe(int64_t *cell) { return __atomic_load_n(cell, __ATOMIC_ACQUIRE); }
INLINE void spin_pause() {
#ifdef __SSE2__
  _mm_pause();
#endif
}
