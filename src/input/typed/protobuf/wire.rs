//! Protobuf's fields as they are on the wire.

use prost_types::field_descriptor_proto::Type;

use crate::input::typed::Value;
use crate::input::typed::bytes::{Bytes, Fault, zigzag};

const VARINT: u64 = 0;
pub const FIXED_64: u64 = 1;
pub const SIZED: u64 = 2;
const FIXED_32: u64 = 5;

#[derive(Clone, Copy)]
pub enum Raw<'a> {
    Varint(u64),
    Fixed64(u64),
    Sized(&'a [u8]),
    Fixed32(u32),
}

pub fn wire_type(scalar: Type) -> u64 {
    match scalar {
        Type::Double | Type::Fixed64 | Type::Sfixed64 => FIXED_64,
        Type::Float | Type::Fixed32 | Type::Sfixed32 => FIXED_32,
        Type::String | Type::Bytes | Type::Message | Type::Group => SIZED,
        _ => VARINT,
    }
}

impl<'a> Raw<'a> {
    #[inline(always)]
    pub fn read(wire_type: u64, bytes: &mut Bytes<'a>) -> Result<Self, Fault> {
        Ok(match wire_type {
            VARINT => Self::Varint(bytes.varint()?),
            FIXED_64 => Self::Fixed64(u64::from_le_bytes(bytes.array()?)),
            SIZED => Self::Sized(bytes.varint().and_then(|size| bytes.take(size))?),
            FIXED_32 => Self::Fixed32(u32::from_le_bytes(bytes.array()?)),
            _ => return Err(Fault::Group),
        })
    }

    pub fn zero(wire_type: u64) -> Self {
        Self::read(wire_type, &mut Bytes(&[0; 8])).unwrap_or(Self::Varint(0))
    }

    #[inline(always)]
    pub(super) fn value(self, scalar: Type) -> Value<'a> {
        match (scalar, self) {
            (Type::Double, Self::Fixed64(bits)) => Value::Double(f64::from_bits(bits)),
            (Type::Float, Self::Fixed32(bits)) => Value::Float(f32::from_bits(bits)),
            (Type::String, Self::Sized(text)) => Value::Text(text),
            (Type::Bytes, Self::Sized(bytes)) => Value::Bytes(bytes),
            (Type::Bool, Self::Varint(number)) => Value::Bool(number != 0),
            (Type::Int32, Self::Varint(number)) => Value::Integer((number as i32).into()),
            (Type::Int64, Self::Varint(number)) | (Type::Sfixed64, Self::Fixed64(number)) => {
                Value::Integer(number as i64)
            }
            (Type::Sint32 | Type::Sint64, Self::Varint(number)) => Value::Integer(zigzag(number)),
            (Type::Uint32 | Type::Uint64, Self::Varint(number)) | (Type::Fixed64, Self::Fixed64(number)) => {
                Value::Unsigned(number)
            }
            (Type::Fixed32, Self::Fixed32(number)) => Value::Integer(number.into()),
            (Type::Sfixed32, Self::Fixed32(number)) => Value::Integer((number as i32).into()),
            _ => Value::Nested,
        }
    }
}

/// The next field's number and wire type.
#[inline(always)]
pub fn tag(bytes: &mut Bytes) -> Result<(u64, u64), Fault> {
    match bytes.varint()? {
        0..8 => Err(Fault::OutOfRange),
        tag => Ok((tag >> 3, tag & 7)),
    }
}

/// The fields of a small message that are numbered 1 to `N`.
#[inline(always)]
pub fn first_fields<const N: usize>(message: &[u8]) -> Result<[Option<Raw<'_>>; N], Fault> {
    let (mut bytes, mut fields) = (Bytes(message), [None; N]);
    while !bytes.0.is_empty() {
        let (number, wire_type) = tag(&mut bytes)?;
        let raw = Raw::read(wire_type, &mut bytes)?;
        if let Some(field) = fields.get_mut(number as usize - 1) {
            *field = Some(raw);
        }
    }
    Ok(fields)
}
