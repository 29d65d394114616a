//! Protobuf's binary encoding.

mod schema;
mod wire;

use prost_types::field_descriptor_proto::Type;

pub use self::schema::Schema;
use self::schema::{Arity, Field, Kind};
use self::wire::{FIXED_64, Raw, SIZED, first_fields, tag, wire_type};
use super::bytes::{Budget, Bytes, Fault};
use super::{Key, Value, Visitor};
use crate::time::SECOND;

/// The counts of a message with no more fields than this need no allocation.
const FEW_FIELDS: usize = 32;

pub(super) fn walk<V: Visitor>(schema: &Schema, message: usize, bytes: &[u8], visitor: &mut V) -> Result<(), Fault> {
    Walk { schema, budget: Budget::of(bytes), visitor }.message(message, bytes, V::ROOT)
}

struct Walk<'a, V> {
    schema: &'a Schema,
    budget: Budget,
    visitor: &'a mut V,
}

impl Kind {
    fn wire_type(self) -> u64 {
        match self {
            Self::Scalar(scalar) => wire_type(scalar),
            Self::Enum(_) | Self::Null => wire_type(Type::Enum),
            _ => SIZED,
        }
    }
}

impl Field {
    /// Takes its tag and its value, if it is a single float and those come next.
    #[inline(always)]
    fn take_float(&self, bytes: &mut Bytes) -> Option<Value<'static>> {
        let (wanted, mut rest) = (self.float_tag?.get(), Bytes(bytes.0));
        rest.varint().ok().filter(|&tag| tag == wanted)?;
        let number = match wanted & 7 {
            FIXED_64 => Value::Double(f64::from_le_bytes(rest.array().ok()?)),
            _ => Value::Float(f32::from_le_bytes(rest.array().ok()?)),
        };
        *bytes = rest;
        Some(number)
    }
}

fn whole(raw: Option<Raw>) -> i64 {
    if let Some(Raw::Varint(number)) = raw { number as i64 } else { 0 }
}

impl<'a, V: Visitor> Walk<'a, V> {
    fn message(&mut self, message: usize, bytes: &[u8], at: V::Place) -> Result<(), Fault> {
        let (message, mut bytes) = (&self.schema.messages[message], Bytes(bytes));
        let fields = message.fields.as_slice();
        self.budget.descend()?;
        self.budget.spend(fields.len())?;
        if !message.is_wrapper {
            self.visitor.value(at, Value::Nested);
        }
        let place_of =
            |visitor: &mut V, field: &Field| if message.is_wrapper { at } else { visitor.field(at, field.name.key()) };
        // How many values each field has had.
        let (mut few, mut many) = ([0_u32; FEW_FIELDS], Vec::new());
        let counts = few.get_mut(..fields.len()).unwrap_or_else(|| {
            many.resize(fields.len(), 0);
            &mut many
        });
        let (mut next, mut single) = (0, 0);
        loop {
            // Floats in their order are most of a message, and a loop of their own keeps all in registers.
            for (field, count) in fields[next..].iter().zip(&mut counts[next..]).take_while(|_| !message.is_wrapper) {
                let Some(number) = field.take_float(&mut bytes) else { break };
                single += usize::from(std::mem::replace(count, 1) == 0);
                next += 1;
                let place = self.visitor.field(at, field.name.key());
                self.visitor.value(place, number);
            }
            if bytes.0.is_empty() {
                break;
            }
            let (number, wire_type) = tag(&mut bytes)?;
            // Fields are mostly written in order.
            let index = match fields.get(next) {
                Some(field) if field.number == number => next,
                _ => match fields.binary_search_by_key(&number, |field| field.number) {
                    Ok(index) => index,
                    Err(_) => {
                        Raw::read(wire_type, &mut bytes)?;
                        continue;
                    }
                },
            };
            let (field, count) = (&fields[index], &mut counts[index]);
            let place = place_of(self.visitor, field);
            next = index + 1;
            match field.arity {
                Arity::Optional | Arity::Implicit => {
                    single += usize::from(std::mem::replace(count, 1) == 0);
                    self.read_single(field.kind, wire_type, &mut bytes, place)?;
                }
                Arity::List => self.items(field.kind, Raw::read(wire_type, &mut bytes)?, place, count)?,
                Arity::Map => self.entry(field.kind, Raw::read(wire_type, &mut bytes)?, place)?,
            }
        }
        let unfinished = if single == fields.len() { &[] } else { fields };
        for (field, &count) in unfinished.iter().zip(&*counts) {
            match field.arity {
                Arity::Implicit if count == 0 => {
                    let (place, zero) = (place_of(self.visitor, field), Raw::zero(field.kind.wire_type()));
                    self.visitor.unset(place, self.plain(field.kind, zero)?);
                }
                Arity::List if count > 0 => {
                    let place = place_of(self.visitor, field);
                    self.visitor.end_list(place, count as usize);
                }
                _ => {}
            }
        }
        self.budget.ascend();
        Ok(())
    }

    /// Text is read in line, and calls the visitor itself, so that it need not ask for the type again.
    #[inline(always)]
    fn read_single(&mut self, kind: Kind, wire_type: u64, bytes: &mut Bytes, place: V::Place) -> Result<(), Fault> {
        match (kind, wire_type) {
            (Kind::Scalar(Type::String), SIZED) => {
                let size = bytes.varint()?;
                self.visitor.value(place, Value::Text(bytes.take(size)?));
            }
            _ => self.single(kind, Raw::read(wire_type, bytes)?, place)?,
        }
        Ok(())
    }

    #[inline]
    fn single(&mut self, kind: Kind, raw: Raw, place: V::Place) -> Result<(), Fault> {
        match (kind, raw) {
            (Kind::Scalar(scalar), _) => self.visitor.value(place, raw.value(scalar)),
            _ if !self.visitor.wants(place) => {}
            (Kind::Message(message), Raw::Sized(bytes)) => self.message(message, bytes, place)?,
            _ => self.visitor.value(place, self.plain(kind, raw)?),
        }
        Ok(())
    }

    /// A value that has no fields to show.
    fn plain<'b>(&self, kind: Kind, raw: Raw<'b>) -> Result<Value<'b>, Fault>
    where
        'a: 'b,
    {
        Ok(match (kind, raw) {
            (Kind::Scalar(scalar), _) => raw.value(scalar),
            (Kind::Null, _) => Value::Null,
            (Kind::Enum(names), Raw::Varint(number)) => {
                let name = self.schema.enums[names].get(&(number as i32));
                name.map_or(raw.value(Type::Int32), |name| Value::Text(name.as_bytes()))
            }
            (Kind::Timestamp, Raw::Sized(bytes)) => {
                let [seconds, nanos] = first_fields(bytes)?.map(whole);
                Value::Instant(seconds.saturating_mul(SECOND).saturating_add(nanos / 1_000_000))
            }
            (Kind::Decimal, Raw::Sized(bytes)) => match first_fields(bytes)? {
                [Some(Raw::Sized(unscaled)), _, scale] => Value::decimal(unscaled, whole(scale) as i32),
                _ => Value::Double(0.0),
            },
            _ => Value::Nested,
        })
    }

    /// One item of a list, or a packed run of them.
    fn items(&mut self, kind: Kind, raw: Raw, list: V::Place, count: &mut u32) -> Result<(), Fault> {
        let (wire_type, is_wanted) = (kind.wire_type(), self.visitor.wants(list));
        let mut item = |raw: Raw| {
            let place = self.visitor.item(list, *count as usize);
            *count += 1;
            self.single(kind, raw, place)
        };
        match raw {
            _ if !is_wanted => {}
            Raw::Sized(packed) if wire_type != SIZED => {
                let mut packed = Bytes(packed);
                while !packed.0.is_empty() {
                    item(Raw::read(wire_type, &mut packed)?)?;
                }
            }
            _ => item(raw)?,
        }
        Ok(())
    }

    fn entry(&mut self, kind: Kind, raw: Raw, map: V::Place) -> Result<(), Fault> {
        let (Kind::Message(entry), Raw::Sized(bytes)) = (kind, raw) else { return Ok(()) };
        let [keys, values] = self.schema.messages[entry].fields.as_slice() else { return Ok(()) };
        let [key, value] = first_fields(bytes)?;
        let or_zero = |raw: Option<_>, field: &Field| raw.unwrap_or_else(|| Raw::zero(field.kind.wire_type()));
        let place = match or_zero(key, keys) {
            Raw::Sized(text) => self.visitor.field(map, Key::of(text)),
            number => self.visitor.field(map, Key::of(&self.plain(keys.kind, number)?.text())),
        };
        self.single(values.kind, or_zero(value, values), place)
    }
}
