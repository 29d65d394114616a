//! Where in a row the value at each path of an event goes.

use foldhash::HashMap;

use super::schema::element_path;
use super::value::BAD_TIME;
use super::{Reason, Schema, Type};
use crate::config::Role;
use crate::time::Millis;

/// Where a value goes: the kind of input, and its first cell in the row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Number(u32),
    Category { cell: u32, dictionary: u32 },
    Text(u32),
    Items(u32),
    Vector { cell: u32, width: u32 },
    Time,
    Model,
    Skip,
}

impl Target {
    /// The cell of an input that has only one.
    pub(super) fn single_cell(&self) -> Option<usize> {
        match *self {
            Self::Number(cell) | Self::Category { cell, .. } | Self::Text(cell) | Self::Items(cell) => {
                Some(cell as usize)
            }
            Self::Vector { .. } | Self::Time | Self::Model | Self::Skip => None,
        }
    }
}

/// What stands at a dotted path.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub target: Target,
    /// Whether longer paths begin with this one.
    pub is_branch: bool,
    pub sign: Sign,
}

/// What a field says about the message that has it. The strongest sign decides.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sign {
    #[default]
    Nothing,
    Timestamp,
    Label,
    /// A feature or an output; or a label, where labels are read.
    Wanted,
}

impl Sign {
    /// The time of a message with this sign, or why it is no prediction.
    #[inline]
    pub fn vet(self, time: Millis) -> Result<Millis, Reason> {
        match (self, time) {
            (Self::Nothing, _) => Err(Reason::NotAnEvent),
            (Self::Label, _) => Err(Reason::Label),
            (_, BAD_TIME) => Err(Reason::BadTimestamp),
            _ => Ok(time),
        }
    }
}

pub type Places = HashMap<Box<[u8]>, Place>;

/// `targets` has one for each input of the schema.
pub fn places(schema: &Schema, targets: &[Target]) -> Places {
    let mut places = Places::default();
    let unused = Place { target: Target::Skip, is_branch: false, sign: Sign::Nothing };
    let mut add = |path: &str, target: Target, sign: Sign| {
        for (end, _) in path.match_indices('.') {
            places.entry(path.as_bytes()[..end].into()).or_insert(unused).is_branch = true;
        }
        let place = places.entry(path.as_bytes().into()).or_insert(unused);
        (place.target, place.sign) = (target, sign);
    };
    [schema.path_of(Role::Label), &schema.later_label_path]
        .into_iter()
        .for_each(|path| add(path, Target::Skip, Sign::Label));
    add(schema.path_of(Role::Timestamp), Target::Time, Sign::Timestamp);
    add(schema.path_of(Role::Model), Target::Model, Sign::Nothing);
    for (input, &target) in schema.inputs.iter().zip(targets) {
        let sign = match input.as_role() {
            Some(Role::Label) if schema.is_for_labels => Sign::Wanted,
            Some(Role::Label) => Sign::Label,
            _ if input.marks_a_prediction() && !schema.ignored.contains(&input.name) => Sign::Wanted,
            _ => Sign::Nothing,
        };
        for path in schema.paths(input) {
            add(&path, target, sign);
            if let (Type::Vector { keys, .. }, Target::Vector { cell, .. }) = (&input.kind, target) {
                for (key, cell) in keys.iter().zip(cell..) {
                    add(&element_path(&path, key), Target::Number(cell), sign);
                }
            }
        }
    }
    places
}
