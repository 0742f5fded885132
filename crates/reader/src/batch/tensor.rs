//! [`Tensor`], one column of a batch, and its element types.

/// One column of a [`Batch`](crate::Batch): values of one type, in row-major order.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    pub(super) name: String,
    pub(super) form: Form,
    pub(super) table: Option<String>,
    /// The size of a last axis that follows those of `form`, such as the features of each frame.
    pub(super) step_width: Option<usize>,
    /// Whether the values that are not negative are positions in their row, as heads are.
    pub(super) holds_positions: bool,
    shape: [usize; 3],
    pub(super) buffer: Buffer,
}

/// How a column's flat values are divided into rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// One value per row.
    Scalar,
    /// The given number of values per row, the same in every batch.
    Fixed(usize),
    /// `(width, pad value)`: rows are padded to a width that varies from batch to batch.
    Padded(usize, f64),
    /// `(lines, width)`: a matrix per row, of the same shape in every batch.
    Matrix(usize, usize),
    /// Variable-length rows. The next column holds their offsets.
    Ragged,
    /// The start of each row of the preceding ragged column, then the end of the last row.
    Offsets,
}

/// The values of a [`Tensor`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Data<'a> {
    /// A mask.
    Bool(&'a [bool]),
    /// Huffman codes, or a mask that an export stores.
    I8(&'a [i8]),
    /// Ids, paths, lengths, positions or segments.
    I32(&'a [i32]),
    /// An index, offsets, or a stored column of int64.
    I64(&'a [i64]),
    /// Features, or one-hot labels.
    F32(&'a [f32]),
    /// A stored column of doubles.
    F64(&'a [f64]),
    /// The bytes of records, or the UTF-8 of keys.
    U8(&'a [u8]),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Buffer {
    Bool(Vec<bool>),
    I8(Vec<i8>),
    I32(Vec<i32>),
    I64(Vec<i64>),
    F32(Vec<f32>),
    F64(Vec<f64>),
    U8(Vec<u8>),
}

impl Buffer {
    pub(super) const TYPES: usize = 7;

    /// Returns the index of the element type, which is below [`Self::TYPES`].
    #[inline]
    pub(super) fn type_number(&self) -> usize {
        match self {
            Self::Bool(_) => 0,
            Self::I8(_) => 1,
            Self::I32(_) => 2,
            Self::I64(_) => 3,
            Self::F32(_) => 4,
            Self::F64(_) => 5,
            Self::U8(_) => 6,
        }
    }
}

impl Tensor {
    pub(super) fn new<T: Element>(name: String, form: Form, values: Vec<T>) -> Self {
        let shape = [values.len(), 0, 0];
        Self {
            name,
            form,
            table: None,
            step_width: None,
            holds_positions: false,
            shape,
            buffer: T::into_buffer(values),
        }
    }

    pub(super) fn set_rows(&mut self, rows: usize) {
        let step = self.step();
        match self.form {
            Form::Fixed(width) | Form::Padded(width, _) => self.shape = [rows, width, step],
            Form::Matrix(lines, width) => self.shape = [rows, lines, width],
            Form::Ragged => self.shape = [self.shape[0] / step, step, 0],
            Form::Scalar | Form::Offsets => {}
        }
    }

    /// Returns the number of values in each step.
    pub(super) fn step(&self) -> usize {
        self.step_width.unwrap_or(1)
    }

    /// Returns the column's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns `[rows]`, `[rows, width]` or `[rows, lines, width]`. A variable-length column of the
    /// view `rows` is `[values]` or `[frames, features]`, and its offsets are `[rows + 1]`.
    pub fn shape(&self) -> &[usize] {
        let step_axes = usize::from(self.step_width.is_some());
        match self.form {
            Form::Matrix(..) => &self.shape,
            Form::Fixed(_) | Form::Padded(..) => &self.shape[..2 + step_axes],
            Form::Scalar | Form::Ragged | Form::Offsets => &self.shape[..1 + step_axes],
        }
    }

    /// Returns the values.
    pub fn data(&self) -> Data<'_> {
        match &self.buffer {
            Buffer::Bool(values) => Data::Bool(values),
            Buffer::I8(values) => Data::I8(values),
            Buffer::I32(values) => Data::I32(values),
            Buffer::I64(values) => Data::I64(values),
            Buffer::F32(values) => Data::F32(values),
            Buffer::F64(values) => Data::F64(values),
            Buffer::U8(values) => Data::U8(values),
        }
    }

    /// Returns the name of the [table](crate::Dataset::table) that the values are ids of, if any:
    /// `vocab` for words.
    #[doc(hidden)]
    pub fn table(&self) -> Option<&str> {
        self.table.as_deref()
    }

    #[doc(hidden)]
    pub fn form(&self) -> Form {
        self.form
    }

    /// Describes the name, type and form, omitting what varies between batches: `ids i32[longest]`.
    pub(crate) fn signature(&self) -> String {
        let width = match self.form {
            Form::Scalar | Form::Offsets => String::new(),
            Form::Fixed(width) => format!("[{width}]"),
            Form::Matrix(lines, width) => format!("[{lines}, {width}]"),
            Form::Padded(..) => "[longest]".into(),
            Form::Ragged => "[]".into(),
        };
        let step = self.step_width.map_or(String::new(), |step| format!("[{step}]"));
        format!("{} {}{width}{step}", self.name, self.buffer.type_name())
    }
}

/// The type of a tensor's values: `bool`, `u8`, `i8`, `i32`, `i64`, `f32` or `f64`.
pub trait Element: Copy + sealed::Sealed {}

pub(super) mod sealed {
    use super::Buffer;

    pub trait Sealed: Sized {
        fn slice(buffer: &Buffer) -> Option<&[Self]>;
        fn from_buffer(buffer: Buffer) -> Option<Vec<Self>>;
        fn into_buffer(values: Vec<Self>) -> Buffer;
    }
}

macro_rules! elements {
    ($($variant:ident: $ty:ty),*) => {
        impl Buffer {
            pub(super) fn type_name(&self) -> &'static str {
                match self { $(Self::$variant(_) => stringify!($ty)),* }
            }
        }
        $(
            impl Element for $ty {}

            impl sealed::Sealed for $ty {
                fn slice(buffer: &Buffer) -> Option<&[Self]> {
                    if let Buffer::$variant(values) = buffer { Some(values) } else { None }
                }

                fn from_buffer(buffer: Buffer) -> Option<Vec<Self>> {
                    if let Buffer::$variant(values) = buffer { Some(values) } else { None }
                }

                fn into_buffer(values: Vec<Self>) -> Buffer {
                    Buffer::$variant(values)
                }
            }
        )*
    };
}

elements!(Bool: bool, I8: i8, I32: i32, I64: i64, F32: f32, F64: f64, U8: u8);
