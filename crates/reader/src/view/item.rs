//! Converts stored values to the element types of a batch.

use crate::Value;
use crate::batch::Element;
use crate::value::{Id, any_width};

/// The type of a column's values in a batch.
pub(super) trait Item: Element {
    fn from_f64(number: f64) -> Self;
    fn to_f64(self) -> f64;
    /// Appends the numbers or bytes in `value`, whose type must fit this one.
    fn append(value: Value, out: &mut Vec<Self>);
}

#[inline(always)]
pub(super) fn widen<T: From<i32>>(ids: &[impl Id], out: &mut Vec<T>) {
    out.extend(ids.iter().map(|&id| T::from(id.into())));
}

impl Item for bool {
    fn from_f64(number: f64) -> Self {
        number != 0.0
    }

    fn to_f64(self) -> f64 {
        u8::from(self).into()
    }

    fn append(value: Value, out: &mut Vec<Self>) {
        if let Value::Int8s(items) = value {
            out.extend(items.iter().map(|&item| item != 0));
        }
    }
}

macro_rules! items {
    ($($ty:ty: |$out:ident| $($pattern:pat => $append:expr),+;)*) => {$(
        impl Item for $ty {
            fn from_f64(number: f64) -> Self {
                number as Self
            }

            fn to_f64(self) -> f64 {
                self as f64
            }

            #[inline]
            fn append(value: Value, $out: &mut Vec<Self>) {
                match value {
                    $($pattern => $append,)+
                    _ => {}
                }
            }
        }
    )*};
}

items! {
    u8: |out|
        Value::Bytes(bytes) => out.extend_from_slice(bytes),
        Value::Text(text) => out.extend_from_slice(text.as_bytes());
    i8: |out| Value::Int8s(items) => out.extend_from_slice(items);
    i32: |out|
        Value::Ids(ids) => any_width!(ids, ids => widen(ids, out)),
        Value::Int(number) => out.push(number as i32);
    i64: |out|
        Value::Ids(ids) => any_width!(ids, ids => widen(ids, out)),
        Value::Int64s(items) => out.extend_from_slice(items),
        Value::Int(number) => out.push(number);
    f32: |out|
        Value::Floats(items) => out.extend_from_slice(items),
        Value::Float(number) => out.push(number as f32);
    f64: |out|
        Value::Doubles(items) => out.extend_from_slice(items),
        Value::Float(number) => out.push(number);
}
