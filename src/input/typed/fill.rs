//! Puts a typed message's values straight into a row.

use foldhash::HashMap;

use super::{Key, Typed, Value, Visitor};
use crate::input::Refusal;
use crate::input::places::{Places, Sign, Target};
use crate::input::rows::Rows;
use crate::input::value::Scalar;
use crate::time;

const NO_BRANCH: u32 = 0;
const ROOT_BRANCH: u32 = 1;

const NO_CELL: u32 = u32::MAX;

/// Small enough for registers.
#[derive(Clone, Copy)]
struct Place<'a> {
    slot: &'a Slot,
    /// Where a number goes, if this is a place for one.
    cell: u32,
}

/// In place of a cell: it is an item of a list of names.
const ITEM: u32 = NO_CELL - 1;

impl Place<'_> {
    fn target(self) -> Target {
        if self.cell < ITEM { Target::Number(self.cell) } else { self.slot.target }
    }
}

/// A model's places, each by its parent and its name. Those are hashed already, so a hash map would only do it again.
pub struct Tree {
    /// Open addressing. There is a power of two of them, and most are vacant.
    slots: Vec<Slot>,
}

#[derive(Clone, Copy)]
struct Slot {
    edge: u64,
    target: Target,
    /// The cell of a target that is a number.
    cell: u32,
    /// Numbers the path, if longer ones begin with it.
    branch: u32,
    sign: Sign,
}

const VACANT: Slot = Slot { edge: 0, target: Target::Skip, cell: NO_CELL, branch: NO_BRANCH, sign: Sign::Nothing };
const SLOTS_PER_PLACE: usize = 8;

#[inline(always)]
fn edge(branch: u32, key: Key) -> u64 {
    key.hash.wrapping_add(branch.into())
}

impl Tree {
    pub fn of(places: &Places) -> Self {
        let branches: HashMap<&[u8], u32> = places
            .iter()
            .filter(|(_, place)| place.is_branch)
            .map(|(path, _)| &**path)
            .zip(ROOT_BRANCH + 1..)
            .collect();
        let mut edges = Vec::new();
        for (path, known) in places {
            let (target, sign) = (known.target, known.sign);
            let cell = if let Target::Number(cell) = target { cell } else { NO_CELL };
            let own = Slot { edge: 0, target, cell, branch: branches.get(&**path).copied().unwrap_or(NO_BRANCH), sign };
            // A map's key may hold dots of its own, so a path can be reached from any of its beginnings.
            let below = memchr::memchr_iter(b'.', path)
                .filter_map(|dot| Some((*branches.get(&path[..dot])?, &path[dot + 1..])));
            for (branch, name) in below.chain([(ROOT_BRANCH, &**path)]) {
                edges.push(Slot { edge: edge(branch, Key::of(name)), ..own });
            }
        }
        let mut slots = vec![VACANT; (SLOTS_PER_PLACE * edges.len()).next_power_of_two()];
        for slot in edges {
            let index = index(&slots, slot.edge);
            slots[index] = slot;
        }
        Self { slots }
    }
}

/// Of the edge's slot, or else of a vacant one.
#[inline(always)]
fn index(slots: &[Slot], edge: u64) -> usize {
    let mask = slots.len() - 1;
    let mut index = edge as usize & mask;
    while slots[index].edge != edge && slots[index].edge != VACANT.edge {
        index = (index + 1) & mask;
    }
    index
}

struct Filler<'a> {
    slots: &'a [Slot],
    rows: &'a mut Rows,
    sign: Sign,
}

impl Typed<'_> {
    /// Decodes the message into a new row.
    pub(in crate::input) fn fill(self, tree: &Tree, rows: &mut Rows) -> Result<Sign, Refusal> {
        rows.begin();
        let mut filler = Filler { slots: &tree.slots, rows, sign: Sign::Nothing };
        self.walk(&mut filler).map(|()| filler.sign)
    }
}

impl Filler<'_> {
    #[inline(never)]
    fn put_text(&mut self, place: Place, text: &[u8]) {
        match place.target() {
            Target::Items(cell) if place.cell == ITEM => self.rows.append_item(cell, text),
            target => self.rows.put(target, Scalar::Text(text)),
        }
    }

    #[inline(never)]
    fn put_rarer(&mut self, place: Place, value: Value) {
        match (place.target(), value) {
            (Target::Skip, _) => {}
            (_, Value::Nested) if place.slot.branch != NO_BRANCH || place.cell == ITEM => {}
            (target, Value::Nested) => self.rows.put(target, Scalar::Nested),
            (Target::Time, Value::Instant(time)) => self.rows.put_time(time::checked(time)),
            (Target::Time, Value::Integer(number)) => self.rows.put_time(time::from_epoch(number as f64)),
            (Target::Time, Value::Unsigned(number)) => self.rows.put_time(time::from_epoch(number as f64)),
            _ => self.put_text(place, &value.text()),
        }
    }
}

impl<'a> Visitor for Filler<'a> {
    type Place = Place<'a>;
    const ROOT: Place<'a> = Place { slot: &Slot { branch: ROOT_BRANCH, ..VACANT }, cell: NO_CELL };

    #[inline(always)]
    fn field(&mut self, parent: Place, key: Key) -> Place<'a> {
        let slot = &self.slots[index(self.slots, edge(parent.slot.branch, key))];
        if slot.sign as u8 > self.sign as u8 {
            self.sign = slot.sign;
        }
        Place { slot, cell: slot.cell }
    }

    #[inline(always)]
    fn item(&mut self, list: Place<'a>, index: usize) -> Place<'a> {
        match list.target() {
            Target::Vector { cell, width } if index < width as usize => {
                Place { slot: &VACANT, cell: cell + index as u32 }
            }
            Target::Items(_) if list.cell != ITEM => Place { cell: ITEM, ..list },
            _ => Place { slot: &VACANT, cell: NO_CELL },
        }
    }

    fn end_list(&mut self, list: Place, items: usize) {
        match list.target() {
            Target::Vector { cell, width } => self.rows.close_vector(cell, width, items),
            Target::Items(_) => {}
            target => self.rows.put(target, Scalar::Nested),
        }
    }

    #[inline(always)]
    fn value(&mut self, place: Place, value: Value) {
        match value {
            Value::Double(number) if place.cell < ITEM => self.rows.put_number(place.cell, number),
            Value::Float(number) if place.cell < ITEM => self.rows.put_number(place.cell, number.into()),
            Value::Integer(number) if place.cell < ITEM => self.rows.put_number(place.cell, number as f64),
            Value::Unsigned(number) if place.cell < ITEM => self.rows.put_number(place.cell, number as f64),
            Value::Text(text) => self.put_text(place, text),
            _ => self.put_rarer(place, value),
        }
    }

    #[inline(always)]
    fn wants(&self, place: Place) -> bool {
        place.slot.branch != NO_BRANCH || place.target() != Target::Skip
    }

    /// No event happened at the very start of 1970.
    #[inline]
    fn unset(&mut self, place: Place<'a>, zero: Value) {
        if place.target() != Target::Time {
            self.value(place, zero);
        }
    }
}
