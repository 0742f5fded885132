//! Parses labels that are numbers, such as similarity scores.

/// The result of parsing a label as a number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ParsedNumber {
    /// An empty label, or NaN.
    Missing,
    Whole(f32),
    Fraction(f32),
    /// A label such as `3,8`, which may be a fraction or two classes.
    WithComma,
    /// A word, or a number too large for a float.
    Other,
}

impl ParsedNumber {
    pub fn parse(label: &str) -> Self {
        let is_digits =
            |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let has_comma = || {
            label
                .trim_start_matches('-')
                .split_once(',')
                .is_some_and(|(a, b)| is_digits(a) && is_digits(b))
        };
        match label.parse::<f64>() {
            _ if label.is_empty() => Self::Missing,
            Ok(value) if value.is_nan() => Self::Missing,
            Ok(value) if (value as f32).is_infinite() => Self::Other,
            Ok(value) if value.fract() == 0.0 => Self::Whole(value as f32),
            Ok(value) => Self::Fraction(value as f32),
            Err(_) if has_comma() => Self::WithComma,
            Err(_) => Self::Other,
        }
    }

    /// Returns whether a float column can hold the label.
    pub fn fits_float(self) -> bool {
        !matches!(self, Self::WithComma | Self::Other)
    }

    pub fn value(self) -> f32 {
        match self {
            Self::Whole(value) | Self::Fraction(value) => value,
            _ => f32::NAN,
        }
    }
}

/// Strips a zero fraction, so that `1.0` and `1.00` become `1`. Returns any other text unchanged.
pub(super) fn without_zero_fraction(text: &str) -> &str {
    match text.split_once('.') {
        Some((whole, zeros))
            if !zeros.is_empty()
                && zeros.bytes().all(|byte| byte == b'0')
                && whole.parse::<i64>().is_ok() =>
        {
            whole
        }
        _ => text,
    }
}
