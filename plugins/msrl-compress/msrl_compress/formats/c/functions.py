"""The C functions and macros that a header may need, each after those that it uses.

The usual activations are written out, so that they need no math library, and have no branch that would keep a loop
from being vectorised.
"""

import re

_DEFINITIONS = {
    "ALIGNED": """\
#ifdef __GNUC__
#define $ALIGNED __attribute__((aligned(32)))
#else
#define $ALIGNED
#endif""",
    "LANES": """\
#if defined(__GNUC__) && __GNUC__ >= 8 && !defined(__clang__)
#define $LANES(j, count) _Pragma("GCC unroll 4") for (int32_t j = 0; j < count; j++)
#else
#define $LANES(j, count) for (int32_t j = 0; j < count; j++)
#endif""",
    "fma": """\
static inline float $fma(float a, float b, float c) {
#if defined(__GNUC__) && defined(__FP_FAST_FMAF)
    return __builtin_fmaf(a, b, c);
#else
    return a * b + c;
#endif
}""",
    "bits": "static inline uint32_t $bits(float x) { union { float f; uint32_t u; } v; v.f = x; return v.u; }",
    "real": "static inline float $real(uint32_t x) { union { float f; uint32_t u; } v; v.u = x; return v.f; }",
    "select": """\
static inline float $select(bool which, float yes, float no) {
    const uint32_t all = 0u - (uint32_t)which;
    return $real(($bits(yes) & all) | ($bits(no) & ~all));
}""",
    "is_not_zero": "static inline int32_t $is_not_zero(float x) { return $bits(x) << 1 != 0; }",
    "is_below_infinity": """\
/* By its bits, since -ffast-math lets a compiler assume that it is. */
static inline bool $is_below_infinity(float x) {
    return (($bits(x) & 0x7fffffffu) < 0x7f800000u) | ($bits(x) == 0xff800000u);
}""",
    "whole": """\
/* Converting a number that does not fit is undefined in C. */
static inline int64_t $whole(double x) { return x > -9e18 && x < 9e18 ? (int64_t)x : 0; }""",
    "index": """\
static inline int32_t $index(int64_t i, int32_t size) {
    return (int32_t)(i >= size ? size - 1 : i >= 0 ? i : i >= -size ? i + size : 0);
}""",
    "tanh": """\
static inline float $tanh(float x) {
    const float s = x * x;
    const float above = $fma($fma($fma($fma(1.34198651e-8f, s, 2.06612939e-5f), s, 3.49899798e-3f), s, 0.133839819f), s, 1.0f);
    const float below = $fma($fma($fma($fma(7.80474709e-7f, s, 3.29104149e-4f), s, 0.0258902136f), s, 0.467173034f), s, 1.0f);
    return $select(s > 64.0f, $real(($bits(x) & 0x80000000u) | 0x3f800000u), x * above / below);
}""",  # noqa: E501
    "sigmoid": "static inline float $sigmoid(float x) { return $fma($tanh(0.5f * x), 0.5f, 0.5f); }",
    "exp": """\
static inline float $exp(float x) {
    const int32_t power = (int32_t)($select((x >= -87.0f) & (x <= 88.0f), x, 0.0f) * 1.44269504f + 127.5f);
    const float r = x - (float)(power - 127) * 0.693145752f - (float)(power - 127) * 1.42860682e-6f;
    const float tail = $fma($fma($fma(1.0f / 720, r, 1.0f / 120), r, 1.0f / 24), r, 1.0f / 6);
    const float y = $fma($fma($fma(tail, r, 0.5f), r, 1.0f), r, 1.0f) * $real((uint32_t)power << 23);
    return $select(x < -87.0f, 0.0f, $select(x > 88.0f, $real(0x7f800000u), y));
}""",
    "log": """\
static inline float $log(float x) {
    const uint32_t power = ($bits(x) + 0x004afb0du) >> 23; /* leaves between the roots of a half and of two */
    const float rest = $real($bits(x) - ((power - 127u) << 23)), r = (rest - 1.0f) / (rest + 1.0f), s = r * r;
    const float series = $fma($fma($fma($fma(2.0f / 9, s, 2.0f / 7), s, 2.0f / 5), s, 2.0f / 3), s, 2.0f);
    const float edge = $select(x < 0.0f, $real(0x7fc00000u), $select(x <= 0.0f, $real(0xff800000u), x));
    return $select((x > 0.0f) & $is_below_infinity(x), r * series + (float)((int32_t)power - 127) * 0.693147181f, edge);
}""",
    "abs": "static inline float $abs(float x) { return $real($bits(x) & 0x7fffffffu); }",
    "softplus": """\
static inline float $softplus(float x) { return $select(x < 0.0f, 0.0f, x) + $log(1.0f + $exp(-$abs(x))); }""",
    "erf": """\
/* Formula 7.1.26 of Abramowitz and Stegun. */
static inline float $erf(float x) {
    const float t = 1.0f / $fma($abs(x), 0.3275911f, 1.0f);
    const float tail = (((1.061405429f * t - 1.453152027f) * t + 1.421413741f) * t - 0.284496736f) * t + 0.254829592f;
    return $real($bits(1.0f - t * tail * $exp(-x * x)) ^ ($bits(x) & 0x80000000u));
}""",
    "sqrt": """\
static inline float $sqrt(float x) {
    float y = $real(($bits(x) >> 1) + 0x1fc00000u); /* halves the exponent, for Newton's method to start from */
    y = 0.5f * (y + x / y);
    y = 0.5f * (y + x / y);
    y = 0.5f * (y + x / y);
    return $select((x > 0.0f) & $is_below_infinity(x), y, $select(x < 0.0f, $real(0x7fc00000u), x));
}""",
}


def definitions_for(code: str) -> str:
    """Return the definitions that `code` uses, directly or not."""
    needed: list[str] = []
    used = set(re.findall(r"\$(\w+)", code))
    for name, definition in reversed(_DEFINITIONS.items()):
        if name in used:
            needed.append(definition)
            used.update(re.findall(r"\$(\w+)", definition))
    return "\n".join(reversed(needed))
