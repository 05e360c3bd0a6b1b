//! Kubernetes' quantities, such as `500m` and `16Gi`.

use std::cmp::Ordering;

/// Anything finer is rounded up.
const NANO: i32 = -9;
const DECIMAL: [(&str, i32); 10] =
    [("n", -9), ("u", -6), ("m", -3), ("", 0), ("k", 3), ("M", 6), ("G", 9), ("T", 12), ("P", 15), ("E", 18)];
const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// `digits` times ten to the power of `exponent`. It is exact, and has only one form: `digits` ends in no zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quantity {
    digits: i128,
    exponent: i32,
}

impl Quantity {
    fn new(mut digits: i128, mut exponent: i32) -> Self {
        while digits != 0 && digits % 10 == 0 {
            (digits, exponent) = (digits / 10, exponent.saturating_add(1));
        }
        Self { digits, exponent: if digits == 0 { 0 } else { exponent } }
    }

    /// `Err` if it is one, but has more digits than are supported.
    pub fn parse(text: &str) -> Result<Option<Self>, ()> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (number, suffix) =
            unsigned.split_at(unsigned.find(|c| !matches!(c, '0'..='9' | '.')).unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let binary =
            BINARY.iter().zip(1..).find(|(known, _)| **known == suffix).map(|(_, power)| 1_i128 << (10 * power));
        let decimal = DECIMAL.iter().find(|(known, _)| *known == suffix).map(|(_, exponent)| *exponent);
        let exponent = decimal.or(binary.map(|_| 0)).or_else(|| suffix.strip_prefix(['e', 'E'])?.parse().ok());
        let Some(exponent) = exponent.filter(|_| !text.is_empty() && !fraction.contains('.')) else { return Ok(None) };

        let fraction = fraction.trim_end_matches('0');
        let digits =
            format!("0{whole}{fraction}").parse::<i128>().ok().and_then(|it| it.checked_mul(binary.unwrap_or(1)));
        let exponent = i32::try_from(fraction.len()).ok().and_then(|places| exponent.checked_sub(places));
        let mut size = Self::new(digits.ok_or(())?, exponent.ok_or(())?);
        if size.exponent < NANO {
            let whole = 10_i128.checked_pow(size.exponent.abs_diff(NANO)).map_or(0, |divisor| size.digits / divisor);
            size = Self::new(whole + 1, NANO);
        }
        if binary.is_some() {
            size = size.min(i64::MAX.into());
        }
        Ok(Some(if text.starts_with('-') { size.negated() } else { size }))
    }

    pub fn negated(self) -> Self {
        Self { digits: self.digits.saturating_neg(), ..self }
    }

    /// In units of ten to the power of `exponent`, if it is a whole number of those, and that fits.
    fn scaled(self, exponent: i32) -> Option<i128> {
        if self.digits == 0 {
            return Some(0);
        }
        10_i128.checked_pow(self.exponent.checked_sub(exponent)?.try_into().ok()?)?.checked_mul(self.digits)
    }

    pub fn plus(self, other: Self) -> Option<Self> {
        let exponent = self.exponent.min(other.exponent);
        Some(Self::new(self.scaled(exponent)?.checked_add(other.scaled(exponent)?)?, exponent))
    }

    pub fn integer(self) -> Option<i64> {
        self.scaled(0)?.try_into().ok()
    }

    pub fn sign(self) -> Ordering {
        self.digits.cmp(&0)
    }

    pub fn approximate(self) -> f64 {
        format!("{}e{}", self.digits, self.exponent).parse().unwrap_or(f64::NAN)
    }
}

impl From<i64> for Quantity {
    fn from(integer: i64) -> Self {
        Self::new(integer.into(), 0)
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        let exponent = self.exponent.min(other.exponent);
        match (self.scaled(exponent), other.scaled(exponent)) {
            (Some(a), Some(b)) => a.cmp(&b),
            // The one that does not fit is further from zero.
            (None, _) => self.digits.cmp(&0),
            (_, None) => 0.cmp(&other.digits),
        }
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
