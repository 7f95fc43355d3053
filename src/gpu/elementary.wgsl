// The functions of `math/elementary.rs`, from the same polynomials.
//
// WGSL promises its own `log`, `exp`, `sin` and `cos` to only a few digits, may flush subnormal
// numbers to zero, and has no dependable infinity. So nothing here uses any of those.

// fraction · 2^exponent, for a positive number that may be out of the range of f32.
struct Wide {
    fraction: f32,
    exponent: i32,
}

// Takes bits, so that a subnormal number survives.
fn widen(bits: u32) -> Wide {
    let biased = bits >> FRACTION_BITS;
    let fraction = bits & ((1u << FRACTION_BITS) - 1u);
    let whole = fraction | (min(biased, 1u) << FRACTION_BITS);
    return Wide(f32(whole), i32(max(biased, 1u)) - 127 - i32(FRACTION_BITS));
}

// The normal number nearest to x · factor, where x · factor.fraction is positive and normal.
fn times(x: f32, factor: Wide) -> f32 {
    let bits = bitcast<i32>(x * factor.fraction);
    let biased = (bits >> FRACTION_BITS) + factor.exponent;
    let shifted = bits + (factor.exponent << FRACTION_BITS);
    return bitcast<f32>(select(select(shifted, HUGE_BITS, biased > 254), TINY_BITS, biased < 1));
}

// A positive normal number, with its fraction in [√½, √2).
fn split_exponent(x: f32) -> Wide {
    let bits = bitcast<i32>(x);
    let exponent = (bits - ROOT_HALF_BITS) >> FRACTION_BITS;
    return Wide(bitcast<f32>(bits - (exponent << FRACTION_BITS)), exponent);
}

// exponent · ln 2 + ln(1 + f), for 1 + f in [√½, √2].
fn ln_reduced(exponent: i32, f: f32) -> f32 {
    let s = f / (f + 2.0);
    let s2 = s * s;
    return fma(f32(exponent), LN_2, fma(fma(s2, ln_series(s2), -f), s, f));
}

// The logarithm of a positive normal number.
fn ln(x: f32) -> f32 {
    let parts = split_exponent(x);
    return ln_reduced(parts.exponent, parts.fraction - 1.0);
}

// ln(1 + x) for x > −1.
fn ln_1p(x: f32) -> f32 {
    let parts = split_exponent(x + 1.0);
    return ln_reduced(parts.exponent, select(parts.fraction - 1.0, x, parts.exponent == 0));
}

fn wide_exp(x: f32) -> Wide {
    let n = round(x * LOG2_E);
    let r = fma(n, -LN_2_LOW, fma(n, -LN_2_HIGH, x));
    return Wide(fma(r * r, exp_series(r), r) + 1.0, i32(n));
}

// The sine and cosine of an angle of at most half a right angle, given in right angles.
fn sin_cos_right_angles(q: f32) -> vec2f {
    let square = q * q;
    let rest = q * fma(square, sin_series(square), FRAC_PI_2_LOW);
    return vec2f(fma(q, FRAC_PI_2, rest), fma(square, cos_series(square), 1.0));
}

struct Division {
    quotient: u32,
    remainder: u32,
}

// For n below 2²⁰. GPUs divide floats far quicker than integers, and the ½ keeps the quotient
// further from a whole number than the error of 2.5 ulp that WGSL allows it.
fn divide(n: u32, divisor: u32) -> Division {
    let quotient = u32((f32(n) + 0.5) / f32(divisor));
    return Division(quotient, n - quotient * divisor);
}
