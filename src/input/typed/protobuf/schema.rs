//! A Protobuf schema, from its `.proto` files.
//!
//! Names are resolved here and not by a compiler, because a registry leaves out the files that its clients have built
//! in. A field whose type is in one of those is passed over.

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroU64;

use prost_types::field_descriptor_proto::{Label, Type};
use prost_types::{DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorProto};
use protox::file::{File, FileResolver, GoogleFileResolver};

use super::wire::wire_type;
use crate::config::nearest;
use crate::input::typed::Name;
use crate::input::typed::bytes::{Bytes, Fault};

const WELL_KNOWN: [&str; 3] =
    ["google/protobuf/struct.proto", "google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto"];
const BUILT_IN_PACKAGES: [&str; 3] = ["google.protobuf.", "google.type.", "confluent."];

pub struct Schema {
    pub(super) messages: Vec<Message>,
    pub(super) enums: Vec<BTreeMap<i32, String>>,
    /// The messages at the top of the schema's own file.
    top: Vec<usize>,
}

pub(super) struct Message {
    name: String,
    /// In the order of their numbers.
    pub fields: Vec<Field>,
    /// Whether its fields stand for the message itself, as those of `DoubleValue` and `Struct` do.
    pub is_wrapper: bool,
    is_map_entry: bool,
    nested: Vec<usize>,
}

pub(super) struct Field {
    pub number: u64,
    pub name: Name,
    pub kind: Kind,
    pub arity: Arity,
    /// How it begins on the wire, if it is a single float of either size.
    pub float_tag: Option<NonZeroU64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Arity {
    /// It is missing when it is left out.
    Optional,
    /// It is zero when it is left out.
    Implicit,
    List,
    Map,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Scalar(Type),
    Enum(usize),
    Message(usize),
    Null,
    Timestamp,
    Decimal,
    Opaque,
}

fn parse_file(text: &str) -> Result<FileDescriptorProto, String> {
    // The debug form has the line and the column.
    let file =
        File::from_source("schema", text).map_err(|error| format!("it is no proto2 or proto3 file: {error:?}"))?;
    Ok(file.file_descriptor_proto().clone())
}

fn within(scope: &str, name: &str) -> String {
    if scope.is_empty() { name.to_owned() } else { format!("{scope}.{name}") }
}

#[derive(Default)]
struct Builder<'a> {
    /// With whether each is of proto3.
    sources: Vec<(&'a DescriptorProto, bool)>,
    messages: Vec<Message>,
    enums: Vec<BTreeMap<i32, String>>,
    named: HashMap<String, Kind>,
}

impl<'a> Builder<'a> {
    fn declare(
        &mut self,
        scope: &str,
        messages: &'a [DescriptorProto],
        enums: &[EnumDescriptorProto],
        is_proto3: bool,
    ) -> Vec<usize> {
        for declared in enums {
            self.named.insert(within(scope, declared.name()), Kind::Enum(self.enums.len()));
            self.enums
                .push(declared.value.iter().rev().map(|value| (value.number(), value.name().to_owned())).collect());
        }
        let declare = |source: &'a DescriptorProto| {
            let name = within(scope, source.name());
            let nested = self.declare(&name, &source.nested_type, &source.enum_type, is_proto3);
            let is_wrapper = scope == "google.protobuf" && (name.ends_with("Value") || name.ends_with("Struct"));
            // A registry may spell a map's entry out, with this option.
            let is_map_entry = source.options.as_ref().is_some_and(|options| {
                let mut written = options.uninterpreted_option.iter().flat_map(|option| &option.name);
                options.map_entry() || written.any(|name| name.name_part == "map_entry")
            });
            self.named.insert(name.clone(), Kind::Message(self.messages.len()));
            self.sources.push((source, is_proto3));
            self.messages.push(Message { name, fields: Vec::new(), is_wrapper, is_map_entry, nested });
            self.messages.len() - 1
        };
        messages.iter().map(declare).collect()
    }

    /// Looks for a type in the innermost scope first.
    fn resolve(&self, scope: &str, name: &str) -> Result<Kind, String> {
        let outer = scope.rmatch_indices('.').map(|(dot, _)| &scope[..dot]);
        let scopes = [scope].into_iter().chain(outer).filter(|_| !name.starts_with('.')).chain([""]);
        let name = name.trim_start_matches('.');
        let known = scopes.into_iter().find_map(|scope| self.named.get(&within(scope, name)).copied());
        let is_built_in = BUILT_IN_PACKAGES.iter().any(|package| name.starts_with(package));
        known
            .or(is_built_in.then_some(Kind::Opaque))
            .ok_or_else(|| format!("the type `{name}` is not defined; import its file"))
    }

    fn field(&self, scope: &str, source: &FieldDescriptorProto, is_proto3: bool) -> Result<Field, String> {
        let kind = match &source.type_name {
            Some(name) => self.resolve(scope, name)?,
            None => Kind::Scalar(source.r#type()),
        };
        let is_plain = is_proto3 && !source.proto3_optional() && source.oneof_index.is_none();
        let arity = match (source.label(), kind) {
            (Label::Repeated, Kind::Message(entry)) if self.messages[entry].is_map_entry => Arity::Map,
            (Label::Repeated, _) => Arity::List,
            (_, Kind::Scalar(_) | Kind::Enum(_)) if is_plain => Arity::Implicit,
            _ => Arity::Optional,
        };
        let number = source.number() as u64;
        let float_tag = match (kind, arity) {
            (Kind::Scalar(float @ (Type::Double | Type::Float)), Arity::Optional | Arity::Implicit)
                if source.number() > 0 =>
            {
                NonZeroU64::new(number << 3 | wire_type(float))
            }
            _ => None,
        };
        Ok(Field { number, name: Name::new(source.name()), kind, arity, float_tag })
    }
}

impl Schema {
    pub fn parse(text: &str, imports: &[String]) -> Result<Self, String> {
        let google = GoogleFileResolver::new();
        let well_known =
            WELL_KNOWN.iter().filter_map(|name| Some(google.open_file(name).ok()?.file_descriptor_proto().clone()));
        let own = imports.iter().map(String::as_str).chain([text]).map(parse_file);
        let files = well_known.map(Ok).chain(own).collect::<Result<Vec<_>, _>>()?;

        let (mut builder, mut top) = (Builder::default(), Vec::new());
        for file in &files {
            top = builder.declare(file.package(), &file.message_type, &file.enum_type, file.syntax() == "proto3");
        }
        let special = [
            ("google.protobuf.NullValue", Kind::Null),
            ("google.protobuf.Timestamp", Kind::Timestamp),
            ("confluent.type.Decimal", Kind::Decimal),
        ];
        builder.named.extend(special.map(|(name, kind)| (name.to_owned(), kind)));
        for index in 0..builder.messages.len() {
            let ((source, is_proto3), scope) = (builder.sources[index], &builder.messages[index].name);
            let mut fields = source
                .field
                .iter()
                .map(|field| builder.field(scope, field, is_proto3))
                .collect::<Result<Vec<_>, _>>()?;
            fields.sort_by_key(|field| field.number);
            builder.messages[index].fields = fields;
        }
        Ok(Self { messages: builder.messages, enums: builder.enums, top })
    }

    /// The message with this full or last name, or without one the file's first.
    pub fn message_named(&self, name: Option<&str>) -> Result<usize, String> {
        let Some(name) = name else {
            return self.top.first().copied().ok_or_else(|| "it defines no message".to_owned());
        };
        let is_it = |message: &Message| message.name == name || message.name.ends_with(&format!(".{name}"));
        self.messages.iter().rposition(is_it).ok_or_else(|| {
            let known = self.top.iter().map(|&message| self.messages[message].name.as_str());
            format!("it has no message `{name}`; {}", nearest(name, known))
        })
    }

    /// Reads Confluent's message indexes: a count and then each level's index, or one zero for the first message.
    #[inline]
    pub(in crate::input) fn message_at<'a>(
        &self,
        indexes: &'a [u8],
    ) -> Result<(usize, &'a [u8]), crate::input::Refusal> {
        let (mut bytes, mut choices) = (Bytes(indexes), &self.top);
        let mut message = self.top.first();
        for _ in 0..bytes.signed()? as u64 {
            message = choices.get(bytes.signed()? as usize);
            choices = &self.messages[*message.ok_or(Fault::UnknownMessage)?].nested;
        }
        Ok((*message.ok_or(Fault::UnknownMessage)?, bytes.0))
    }
}
