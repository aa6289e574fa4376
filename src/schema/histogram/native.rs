//! Exponential buckets, as Prometheus's native histograms have them.

/// Each doubling has 2^3 buckets, so a bucket is 9% wider than the one before.
const SCHEMA: i32 = 3;
const PER_DOUBLING: i32 = 1 << SCHEMA;

/// Magnitudes up to 2^-20, about a microsecond, count as zero. Those over 2^40 count in the last
/// bucket. That leaves 480 buckets for each sign.
const LOWEST: i32 = -20 * PER_DOUBLING;
const HIGHEST: i32 = 40 * PER_DOUBLING;

/// 2^(k/8), for k from 0 to 7.
const STEPS: [f64; PER_DOUBLING as usize] = [
    1.0,
    1.090_507_732_665_257_7,
    1.189_207_115_002_721,
    1.296_839_554_651_009_6,
    std::f64::consts::SQRT_2,
    1.542_210_825_407_940_7,
    1.681_792_830_507_429,
    1.834_008_086_409_342_4,
];

/// The buckets that are in use, by increasing position. Position 0 is the zero bucket, and the
/// others count away from it, with the sign of their values.
#[derive(Clone, Debug, Default)]
pub(crate) struct Native(Vec<(i16, u64)>);

impl Native {
    /// The position of the bucket that `value` falls in, from the bits of its exponent and mantissa.
    pub(super) fn position(value: f64) -> i16 {
        const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
        let bits = value.abs().to_bits();
        let exponent = (bits >> FRACTION_BITS) as i32 - (f64::MAX_EXP - 1);
        let mantissa = f64::from_bits(bits & ((1 << FRACTION_BITS) - 1) | 1_f64.to_bits());
        let step = STEPS.iter().filter(|step| **step < mantissa).count() as i32;
        let distance = ((exponent * PER_DOUBLING + step).clamp(LOWEST, HIGHEST) - LOWEST) as i16;
        if value < 0.0 { -distance } else { distance }
    }

    pub(super) fn add(&mut self, position: i16, count: u64) {
        match self.0.binary_search_by_key(&position, |(position, _)| *position) {
            Ok(at) => self.0[at].1 += count,
            Err(at) => self.0.insert(at, (position, count)),
        }
    }

    pub(super) fn take_from(&mut self, other: &mut Self) {
        for (position, count) in other.0.drain(..) {
            self.add(position, count);
        }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.0.capacity() * size_of::<(i16, u64)>()
    }
}

#[cfg(feature = "protobuf")]
impl Native {
    pub(crate) const SCHEMA: i32 = SCHEMA;
    pub(crate) const ZERO_THRESHOLD: f64 = 1.0 / (1 << (-LOWEST / PER_DOUBLING)) as f64;

    pub(crate) fn zero_count(&self) -> u64 {
        self.0.iter().find(|(position, _)| *position == 0).map_or(0, |(_, count)| *count)
    }

    /// Prometheus's index and the count of each bucket of positive values, by increasing index.
    pub(crate) fn positive(&self) -> impl Iterator<Item = (i32, u64)> {
        self.0.iter().filter(|(position, _)| *position > 0).map(indexed)
    }

    /// The same for negative values.
    pub(crate) fn negative(&self) -> impl Iterator<Item = (i32, u64)> {
        self.0.iter().rev().filter(|(position, _)| *position < 0).map(indexed)
    }
}

#[cfg(feature = "protobuf")]
fn indexed(&(position, count): &(i16, u64)) -> (i32, u64) {
    (i32::from(position.abs()) + LOWEST, count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_lies_above_its_buckets_lower_bound_and_at_most_on_its_upper() {
        let mut rng = fastrand::Rng::with_seed(1);
        let powers = (-19..=40).map(|power| 2_f64.powi(power));
        for value in powers.chain((0..10_000).map(|_| (rng.f64() * 59.0 - 19.0).exp2())) {
            let index = i32::from(Native::position(value)) + LOWEST;
            let bound = |index| (f64::from(index) / 8.0).exp2();
            assert!(bound(index - 1) < value && value <= bound(index), "{value}");
            assert_eq!(Native::position(-value), -Native::position(value));
        }
    }

    #[test]
    fn the_range_is_closed_at_both_ends() {
        let values = [0.0, 5e-324, 2_f64.powi(-20), 1e-6, 2_f64.powi(40), f64::MAX, f64::MIN];
        assert_eq!(values.map(Native::position), [0, 0, 0, 1, 480, 480, -480]);
    }
}
