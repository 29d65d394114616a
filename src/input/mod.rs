//! Bytes and files to Arrow batches, with a schema that is known only at run time.

mod batch;
mod decoder;
mod dictionary;
pub mod file;
pub mod json;
pub mod message;
mod places;
mod refusal;
mod rows;
mod sample;
mod schema;
pub mod survey;
mod table;
pub mod typed;
pub mod value;

pub use batch::{Batch, Categories, Values};
pub use decoder::{Decoder, Event};
pub use refusal::{Reason, Refusal};
pub use sample::Sample;
pub use schema::{Input, Schema, Type};
